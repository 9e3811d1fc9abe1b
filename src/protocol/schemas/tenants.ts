// A tenant owns workspaces, artifacts and tokens, and has names, limits and usage of its own.
import { z } from 'zod'
import { int, named, text } from './primitives.ts'

export const limits = named('Limits', {
  workspaces: int.nullable(),
  awake: int.nullable().describe('Workspaces that are neither paused nor stopped.'),
  disk: int.nullable().describe('Bytes.'),
  cpus: z.number().nullable(),
  memory: int.nullable().describe('Bytes.'),
  processes: int.nullable().describe('Processes and threads.'),
  requests: int.nullable().describe('For each second.'),
  ttlSeconds: z.number().nullable().describe('How long after its creation a workspace is removed at the latest.'),
  engine: z.literal('vm').nullable().describe('The only engine that new workspaces may have.'),
})
/** What a tenant's workspaces may use together. Null means no limit. */
export type Limits = z.infer<typeof limits>

export const tenant = named('Tenant', {
  name: text,
  createdAt: text,
  limits,
  isClosed: z.literal(true).optional().describe('It is being removed.'),
  gitHosts: z.array(text).optional().describe('The private Git servers that it may reach.'),
  hostKeys: z
    .record(text, text)
    .optional()
    .describe('The fingerprints of the SSH servers that it trusts, by `HOST:PORT`.'),
})
export type TenantInfo = z.infer<typeof tenant>

export const usage = named('Usage', {
  tenant: text,
  tenantCreatedAt: text.describe('Tells a removed tenant apart from a later one of the same name.'),
  since: text,
  until: text,
  awakeSeconds: z.number().describe('Summed over its workspaces.'),
  cpuSeconds: z.number(),
  memoryByteSeconds: z.number(),
  diskByteSeconds: z.number(),
  bytesIn: z.number().describe('Into its workspaces over their network connections, and in its requests to the API.'),
  bytesOut: z.number(),
})
/** What a tenant has used between two times. */
export type Usage = z.infer<typeof usage>
