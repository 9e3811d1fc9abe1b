// The daemon itself: its version, its upkeep, its identities and its errors.
import { z } from 'zod'
import type { ErrorJson } from '../../model/errors.ts'
import { ROLES } from '../../model/roles.ts'
import { notices } from './changes.ts'
import { int, named, text } from './primitives.ts'

export const failure = named('Failure', {
  error: z.object({
    code: text,
    message: text,
    hint: text.optional(),
    paths: z.array(text).optional(),
    errno: text.optional().describe('`EISDIR` if a file operation met a directory.'),
  } satisfies Record<keyof ErrorJson, z.ZodType>),
})

export const daemonInfo = z.object({
  pid: int,
  api: int,
  version: text,
})
export type DaemonInfo = z.infer<typeof daemonInfo>

export const activity = z.object({
  label: text,
  done: int,
  total: int.optional(),
})
/** The progress of a long-running operation in the daemon. */
export type Activity = z.infer<typeof activity>

export const finding = z.object({
  check: text,
  status: z.enum(['ok', 'warning', 'failed']),
  detail: text,
  remedy: text.optional(),
})
export type Finding = z.infer<typeof finding>

export const collected = z.object({
  expired: int,
  freed: int,
  notices: notices.describe('Notices about what the collection skipped because the store is damaged.'),
})
export type Collected = z.infer<typeof collected>

export const checked = z.object({
  objects: int,
  events: int,
  problems: z.array(text).describe('After a repair, only the problems that it could not mend.'),
  repaired: z.array(text).describe('What a repair mended, and from where.'),
  notices: notices.describe('After a repair, these include what to do about each workspace that is still damaged.'),
})
export type Checked = z.infer<typeof checked>

export const token = named('Token', {
  id: int,
  name: text,
  tenant: text,
  role: z.enum(ROLES),
  workspaces: z
    .array(int)
    .nullable()
    .describe('The ids of the workspaces that the token was given. Null means all that its tenant has.'),
  createdAt: text,
  expiresAt: text.nullable(),
  parent: int.nullable().describe('The token that created this one. When the parent ends, so does this token.'),
})
export type TokenInfo = z.infer<typeof token>

export const identityInfo = z.object({ actor: text, tenant: text, role: z.enum(ROLES) })
export type IdentityInfo = z.infer<typeof identityInfo>

export const redeemedTicket = z.object({ token: text })
export type RedeemedTicket = z.infer<typeof redeemedTicket>

export const relinked = z.object({ from: text, to: text })
export type Relinked = z.infer<typeof relinked>

export const initialized = z.object({ written: z.array(text) })
export type Initialized = z.infer<typeof initialized>

export const onlyNotices = z.object({ notices })
export type Notices = z.infer<typeof onlyNotices>
