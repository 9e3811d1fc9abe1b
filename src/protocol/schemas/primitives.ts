// The building blocks of responses. Requests use the stricter ones in fields.ts.
import { z } from 'zod'

export const text = z.string()
export const int = z.int()
export const bool = z.boolean()

/** An object that the OpenAPI document lists under `id`, and refers to wherever it is used. */
export function named<Shape extends z.ZodRawShape>(id: string, shape: Shape): z.ZodObject<Shape> {
  return z.object(shape).meta({ id })
}
