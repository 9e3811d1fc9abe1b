import { z } from 'zod'
import { ENGINES } from '../../protocol/api.ts'
import { image, resources } from '../../protocol/schemas/workspaces.ts'

export const config = z.object({
  /** Absent if the workspace is native by default, and nobody chose an engine. */
  engine: z.enum(ENGINES).optional(),
  image: image.pick({ id: true, name: true, packages: true }).optional(),
  follow: z.boolean(),
  /** The workspace has stopped following the host, because a sync was undone. */
  followSuspended: z.boolean().optional(),
  /** The Git branch, or `HEAD` if detached, on which the workspace stays while the host is on another. */
  ownBranch: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
  /** Variables that every command gets. */
  env: z.record(z.string(), z.string()).optional(),
  /** The variables whose secrets commands do not get, and about which the user has already had a notice. */
  withheld: z.array(z.string()).optional(),
  /** The PATH of the last command from outside, for commands that start with no caller, such as triggers. */
  path: z.string().optional(),
  /** Resource limits that `resize` has set. They override the policy's. */
  resources: resources.optional(),
  /** The metadata that E2B's SDK has attached to files of the head, by their keys. */
  fileMetadata: z.record(z.string(), z.record(z.string(), z.string())).optional(),
  /** The lists with which E2B's SDK has narrowed what the network rules allow. */
  egress: z.object({ allow: z.array(z.string()), deny: z.array(z.string()) }).optional(),
  /** The agent in pawl.yaml that the workspace was forked for, and a digest of that agent's rules. */
  forAgent: z.object({ name: z.string(), rules: z.string() }).optional(),
})
/** How a workspace runs its commands, and whether it follows the host. */
export type Config = z.infer<typeof config>
