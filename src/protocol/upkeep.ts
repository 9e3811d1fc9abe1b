// What `gc` and `fsck` answer.
import type { Notice } from './api.ts'

export interface Collected {
  expired: number
  freed: number
  /** What it left alone because the store is damaged. */
  notices: Notice[]
}

export interface Checked {
  objects: number
  events: number
  /** After a repair, what it could not mend. */
  problems: string[]
  /** What a repair mended, and from where. */
  repaired: string[]
  /** After a repair, they include the way forward for each workspace that is still damaged. */
  notices: Notice[]
}
