// Validates a request, and offers routes the fields that requests share.
import type { z } from 'zod'
import { PawlError } from '../model/errors.ts'

export * from '../protocol/schemas/fields.ts'

export function parse<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value)
  if (result.success) return result.data
  const problems = result.error.issues
    .slice(0, 10)
    .map(({ path, message }) => (path.length > 0 ? `${path.join('.')}: ${message}` : message))
  throw new PawlError('invalid', `bad request: ${problems.join('; ')}`)
}
