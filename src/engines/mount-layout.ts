// Which directories a workspace sees through an overlay.
import { z } from 'zod'
import type { BytePath } from '../model/paths.ts'

const rootSchema = z.object({
  key: z.string(),
  target: z.string(),
  /** Whether the overlay lies over the host's own directory or a guest's image, and not over a snapshot. */
  live: z.boolean(),
  optional: z.boolean(),
})
export type Root = z.infer<typeof rootSchema>

export const mountLayoutSchema = z.object({
  /** Parents first. */
  roots: z.array(rootSchema),
  system: z.array(z.string()).optional(),
  blank: z.array(z.string()).optional(),
  node: z.string().optional(),
  hostname: z.string().optional(),
  submounted: z.array(z.string()).optional(),
  rebound: z.array(z.string()),
  masked: z.array(z.string()),
  hidden: z.array(z.string()),
  /** The home directory, where that is built from the entries that are shown. */
  builtHome: z.string().optional(),
  recordReads: z.boolean(),
})
/** The mounts that a workspace needs. The fields that `MountPlan` also has are explained there. */
export type MountLayout = z.infer<typeof mountLayoutSchema>

/** What the policy asks of the mounts. */
export interface MountOptions {
  /** Whether the user's files on the host may be shown, and not only the system's. */
  showsHost: boolean
  recordReads: boolean
  hidden: BytePath[]
  /** The home directory. With `isOpen`, all of it is shown except what is `hidden`. */
  home?: { path: BytePath; isOpen: boolean } | undefined
  /** Further places to write, which get overlays if they have none. */
  writable: BytePath[]
}
