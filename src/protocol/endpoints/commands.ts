// What the routes for commands and terminals take and give.
import { z } from 'zod'
import { agentLaunchFields, command, countInQuery, flag, launching, seconds, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const [rows, columns] = [z.int().min(1).max(1000), z.int().min(2).max(1000)]
const attaching = z.strictObject({
  offset: countInQuery.optional().describe("Without it, a terminal's screen comes first."),
})

export const commandEndpoints = {
  'GET /workspaces/:workspace/run': { raw: 'upgrade' },
  'GET /workspaces/:workspace/ssh': { raw: 'upgrade' },
  'POST /workspaces/:workspace/steps': {
    input: z.strictObject({
      ...agentLaunchFields,
      ...launching,
      timeoutSeconds: seconds.optional(),
      apply: flag,
      restart: z.literal('on-failure').optional(),
      stdin: flag.describe('Keep its input open, for attached clients to write to.'),
    }),
    output: shapes.started,
  },
  'GET /workspaces/:workspace/steps/:step/wait': { output: shapes.step },
  'GET /workspaces/:workspace/steps/:step/attach': { input: attaching, raw: 'upgrade' },
  'POST /workspaces/:workspace/steps/:step/kill': {},
  'GET /workspaces/:workspace/processes': { output: z.array(shapes.process) },
  'GET /workspaces/:workspace/services/:name': {
    output: z.object({ step: z.int(), outputBytes: z.int().describe('How much it has printed so far.') }),
  },
  'GET /workspaces/:workspace/terminals': { output: z.array(shapes.terminal) },
  'POST /workspaces/:workspace/terminals': {
    input: z.strictObject({
      name: text,
      command: command.optional(),
      ...launching,
      rows: rows.optional(),
      columns: columns.optional(),
    }),
    output: shapes.openedTerminal,
  },
  'GET /workspaces/:workspace/terminals/:name/screen': { output: shapes.screen },
  'GET /workspaces/:workspace/terminals/:name/attach': { input: attaching, raw: 'upgrade' },
  'POST /workspaces/:workspace/terminals/:name/input': { input: z.strictObject({ text: z.string().min(1) }) },
  'POST /workspaces/:workspace/terminals/:name/resize': { input: z.strictObject({ rows, columns }) },
  'DELETE /workspaces/:workspace/terminals/:name': {},
} as const
