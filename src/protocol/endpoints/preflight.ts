// What the routes that prepare an apply take and give.
import { z } from 'zod'
import { text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const path = text.min(1).describe('As the preflight lists it.')

export const preflightEndpoints = {
  'GET /workspaces/:workspace/preflight': { output: shapes.preflight },
  'GET /workspaces/:workspace/git': {
    input: z.strictObject({ step: text.min(1).optional() }),
    output: z.array(shapes.gitReview),
  },
  'GET /workspaces/:workspace/conflict': { input: z.strictObject({ path }), output: shapes.conflict },
  'POST /workspaces/:workspace/conflict/resolve': {
    input: z.strictObject({
      path,
      version: text.describe('Refuse unless the conflict still has this `version`.'),
      resolution: shapes.resolution.describe(
        "The side that wins, or what to put in the place of each clash. `both` puts the host's lines first.",
      ),
    }),
    output: shapes.moved,
  },
} as const
