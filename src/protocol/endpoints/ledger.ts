// What the routes for the ledger of side effects take and give.
import { z } from 'zod'
import { SETTLEMENTS } from '../handoff.ts'
import { flag, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

export const ledgerEndpoints = {
  'GET /workspaces/:workspace/ledger': { output: z.array(shapes.ledgerEntry) },
  'POST /workspaces/:workspace/ledger/take': {
    input: z.strictObject({
      key: text,
      earlier: shapes.turn.optional().describe('What the caller knows from a ledger of its own.'),
      forCommand: flag.describe(
        'A command that pawl runs will use the turn, so until that starts nothing has happened.',
      ),
    }),
    raw: 'lines',
    output: shapes.turn,
  },
  'POST /workspaces/:workspace/ledger/report': {
    input: z.strictObject({
      key: text,
      attempt: text,
      status: z.enum(['done', 'failed', 'unsettled']),
      value: z.unknown().optional(),
    }),
  },
  'POST /workspaces/:workspace/ledger/settle': {
    input: z.strictObject({
      key: text,
      as: z.enum(SETTLEMENTS),
      attempt: text.optional().describe('Only if that is still its last try.'),
    }),
  },
} as const
