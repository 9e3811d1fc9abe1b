// What the routes for tokens take and give.
import { z } from 'zod'
import { ROLES } from '../../model/roles.ts'
import { seconds, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

export const tokenEndpoints = {
  'POST /tokens': {
    input: z.strictObject({
      name: text.optional(),
      tenant: text.optional().describe("By default the caller's. Only the operator may name another."),
      role: z.enum(ROLES).optional(),
      workspaces: z
        .array(z.int())
        .max(10_000)
        .optional()
        .describe('Ids. With none, it reaches only those that it makes, and from the operator it gets a new tenant.'),
      ttlSeconds: seconds.nullable().optional().describe('By default 30 days. Null: as long as can be.'),
    }),
    output: shapes.token.extend({ token: text }),
  },
  'GET /tokens': { output: z.array(shapes.token) },
  'DELETE /tokens/:token': { output: z.array(shapes.token) },
} as const
