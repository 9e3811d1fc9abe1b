// What an operator's tools give: the audit log and backups.
import { z } from 'zod'
import { notices } from './changes.ts'
import { int, named, text } from './primitives.ts'

export const auditEntry = named('AuditEntry', {
  id: int.describe('A later entry has a higher id.'),
  at: text,
  tenant: text.nullable().describe("The tenant that was acted on, or else the caller's. Null if neither is known."),
  actor: text.nullable().describe('Null if the caller was not identified.'),
  address: text.optional().describe('The address that a request on TCP came from.'),
  action: text.describe(
    "The method and the route's pattern. `lost` and `other refusals` stand for entries that are missing.",
  ),
  workspace: int.optional(),
  subject: z.record(text, text.or(int)).optional().describe('The names and ids of what was made or changed.'),
  outcome: text.nullable().describe("`ok`, or the error's code. Null while it lasts, or if the daemon ended first."),
  count: int.optional().describe('How many requests the entry stands for. It can grow until the hour ends.'),
})
export type AuditEntry = z.infer<typeof auditEntry>

export const backedUp = z.object({
  directory: text,
  copied: int.describe('The bytes that this backup wrote.'),
  notices: notices.describe('What the backup lacks.'),
})
export type BackedUp = z.infer<typeof backedUp>
