// Which directories a workspace sees through an overlay.
import type { BytePath } from '../model/paths.ts'
import type { Key } from '../tree/tree.ts'

export interface Root {
  key: Key
  target: BytePath
  /** Whether the overlay lies over the host's own directory or a guest's image, and not over a snapshot. */
  live: boolean
  optional: boolean
}

/** The mounts that a workspace needs. The fields that `MountPlan` also has are explained there. */
export interface World {
  /** Parents first. */
  roots: Root[]
  system?: BytePath[]
  rebound: BytePath[]
  masked: BytePath[]
  hidden: BytePath[]
  /** The home directory, where that is built from the entries that are shown. */
  builtHome?: BytePath | undefined
  recordReads: boolean
}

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
