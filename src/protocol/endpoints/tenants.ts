// What the routes for tenants take and give.
import { z } from 'zod'
import { text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'
import { limitChanges } from './limits.ts'

export const tenantEndpoints = {
  'POST /tenants': { input: z.strictObject({ name: text, limits: limitChanges.optional() }), output: shapes.tenant },
  'GET /tenants': { output: z.array(shapes.tenant) },
} as const
