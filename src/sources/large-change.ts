import { MiB } from '../model/units.ts'
import type { Unread } from '../tree/absorb.ts'

const LARGE_CHANGE = { files: 2000, bytes: 128 * MiB }

/** Whether a change to a source gets a new layer. A layer can hard-link files that the packs would have to copy. */
export function isLargeChange(unread: Unread[]): boolean {
  const resized = unread.filter(({ metadata, known }) => metadata.size !== known?.size)
  // Only growth counts. Otherwise a large database would be copied into a new layer whenever it gains a page.
  const growth = resized.reduce((sum, { metadata, known }) => sum + Math.max(0, metadata.size - (known?.size ?? 0)), 0)
  return resized.length > LARGE_CHANGE.files || growth > LARGE_CHANGE.bytes
}
