// What the routes for forwards, previews and triggers take and give.
import { z } from 'zod'
import { absolute, command, flag, port, seconds, text, variables } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

export const naming = z.strictObject({
  domain: text.toLowerCase().optional(),
  cert: absolute
    .optional()
    .describe("The domain's certificate on the host. It is remembered, as are `key` and `listen`."),
  key: absolute.optional(),
  listen: text.optional(),
})

export const exposureEndpoints = {
  'GET /workspaces/:workspace/forwards': { output: z.array(shapes.forward) },
  'POST /workspaces/:workspace/forwards': {
    input: z.strictObject({ port, hostPort: port.or(z.literal(0)).optional() }),
    output: shapes.forward,
  },
  'DELETE /workspaces/:workspace/forwards/:port': { output: z.array(shapes.forward) },
  'GET /workspaces/:workspace/previews': { output: z.array(shapes.preview) },
  'POST /workspaces/:workspace/previews': {
    input: naming.extend({ port, public: flag, ttlSeconds: seconds.optional() }),
    output: shapes.preview.extend({ notices: shapes.notices }),
  },
  'DELETE /workspaces/:workspace/previews/:port': { output: z.array(shapes.preview) },
  'GET /previews/authority': { output: z.object({ certificate: text.describe('In PEM.') }) },
  'GET /workspaces/:workspace/triggers': { output: z.array(shapes.trigger) },
  'POST /workspaces/:workspace/triggers': {
    input: naming
      .extend({
        command,
        cron: text.optional(),
        webhook: flag,
        cwd: text.optional(),
        timeoutSeconds: seconds.optional(),
        ambient: variables.optional(),
      })
      .refine(({ cron, webhook }) => (cron !== undefined) !== (webhook === true), 'give either `cron` or `webhook`'),
    output: shapes.trigger.extend({ notices: shapes.notices }),
  },
  'DELETE /workspaces/:workspace/triggers/:trigger': {},
  'POST /hooks/:trigger': { takesBytes: true, output: z.object({ step: z.int().nullable() }) },
} as const
