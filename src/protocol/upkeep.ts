// The results of `gc` and `fsck`.
import type { Notice } from './api.ts'

export interface Collected {
  expired: number
  freed: number
  /** Notices about what the collection skipped because the store is damaged. */
  notices: Notice[]
}

export interface Checked {
  objects: number
  events: number
  /** After a repair, only the problems that it could not mend. */
  problems: string[]
  /** What a repair mended, and from where. */
  repaired: string[]
  /** After a repair, these include what to do about each workspace that is still damaged. */
  notices: Notice[]
}
