// What the routes for tenants take and give.
import { z } from 'zod'
import { flag, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'
import { limitChanges } from './limits.ts'

export const tenantEndpoints = {
  'POST /tenants': { input: z.strictObject({ name: text, limits: limitChanges.optional() }), output: shapes.tenant },
  'GET /tenants': { output: z.array(shapes.tenant) },
  'PATCH /git-hosts': {
    input: z.strictObject({ tenant: text, hosts: z.array(text).max(100), remove: flag }),
    output: z.array(text),
  },
  'DELETE /tenants/:tenant': {},
} as const
