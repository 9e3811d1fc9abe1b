// What the routes for tenants take and give.
import { z } from 'zod'
import { text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

export const tenantEndpoints = {
  'POST /tenants': { input: z.strictObject({ name: text }), output: shapes.tenant },
  'GET /tenants': { output: z.array(shapes.tenant) },
} as const
