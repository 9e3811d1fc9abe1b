// A tenant owns workspaces, artifacts and tokens, and has names of its own.
import type { z } from 'zod'
import { named, text } from './primitives.ts'

export const tenant = named('Tenant', { name: text, createdAt: text })
export type TenantInfo = z.infer<typeof tenant>
