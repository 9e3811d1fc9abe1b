// What the routes for a tenant's secrets take and give.
import { z } from 'zod'
import { text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

export const secretEndpoints = {
  'PUT /secrets/:name': { input: z.strictObject({ value: text, hosts: z.array(text) }), output: shapes.secret },
  'GET /secrets': { output: z.array(shapes.secret) },
  'DELETE /secrets/:name': { output: shapes.secret },
} as const
