// What the API tells of a tenant's secret. Its value is never part of an answer.
import { z } from 'zod'
import { named, text } from './primitives.ts'

export const secret = named('Secret', { name: text, hosts: z.array(text), updatedAt: text })
export type SecretInfo = z.infer<typeof secret>
