import { z } from 'zod'
import { source } from '../../protocol/schemas/steps.ts'

const sandboxRecord = z.object({
  template: z.string(),
  timeoutSeconds: z.number(),
  /** The ids of the tokens that were given access to the sandbox. */
  tokens: z.array(z.number()),
  /** A command or a request to one of its ports resumes the paused sandbox. */
  autoResume: z.boolean().optional(),
  /** Requests to the sandbox's ports need the traffic token. */
  isPrivate: z.boolean().optional(),
  /** The `Host` header that requests to its ports get. */
  maskRequestHost: z.string().optional(),
  /** The ports on which its servers speak TLS. */
  httpsPorts: z.array(z.number()).optional(),
})
/** What E2B's protocol knows of a sandbox, beyond what any workspace has. */
export type SandboxRecord = z.infer<typeof sandboxRecord>

const snapshotRecord = z.object({
  name: z.string().optional(),
  /** Every identity that can access the snapshot can find it by its name, and not only the one that made it. */
  isShared: z.boolean(),
})
/**
 * Marks a workspace that exists only to keep a checkpoint of an E2B sandbox, so that the checkpoint outlasts the
 * sandbox.
 */
export type SnapshotRecord = z.infer<typeof snapshotRecord>

export const ownership = z.object({
  /** The identities that can access the workspace because one of them created it. */
  owners: z.array(z.string()).optional(),
  /** The id of the first workspace in this one's chain of forks. */
  family: z.number().optional(),
  forkedFrom: source.optional(),
  expiresAt: z.string().optional(),
  /** It is a fork that got `expiresAt` from its parent, and has been given none of its own since. */
  inheritsExpiry: z.boolean().optional(),
  /** What happens to the workspace at `expiresAt`. By default it is removed. */
  onExpiry: z.enum(['pause', 'stop']).optional(),
  /** When the tenant's time to live removes the workspace, whatever `expiresAt` and `onExpiry` say. */
  endsAt: z.string().optional(),
  sandbox: sandboxRecord.optional(),
  snapshot: snapshotRecord.optional(),
})
/** Whose a workspace is, where it came from, and how long it lives. */
export type Ownership = z.infer<typeof ownership>
