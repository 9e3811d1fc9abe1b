// Git would take a placeholder for a change, and fail on it. So a workspace's index tells Git to leave those alone.
import type { BytePath } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import type { Entry } from '../tree.ts'
import { formatIndex, type IndexEntry, parseIndex } from './index-file.ts'

const ASSUME_VALID = 0x8000
const SKIP_WORKTREE = 0x4000

/** Either bit alone is the user's. Both together are pawl's, mean nothing in a merge, and never reach the host. */
export function unmarked(entry: IndexEntry): IndexEntry {
  const isMarked = entry.flags & ASSUME_VALID && entry.extended & SKIP_WORKTREE
  return isMarked ? { ...entry, flags: entry.flags & ~ASSUME_VALID, extended: entry.extended & ~SKIP_WORKTREE } : entry
}

/** The index, with the closed paths marked and no others. The very same entry if it is so already. */
export function markClosed(
  blobs: Blobs,
  file: Entry | undefined,
  isClosed: (path: BytePath) => boolean,
): Entry | undefined {
  const index = file?.type === 'file' ? parseIndex(blobs.read(file)) : undefined
  if (file?.type !== 'file' || !index) return file
  let changed = false
  for (const [path, [entry, ...conflicting]] of index.paths) {
    if (!entry || conflicting.length > 0) continue
    const plain = unmarked(entry)
    const wanted = plain.flags === 0 && plain.extended === 0 && isClosed(path)
    if (wanted === (plain !== entry)) continue
    index.paths.set(path, [wanted ? { ...entry, flags: ASSUME_VALID, extended: SKIP_WORKTREE } : plain])
    changed = true
  }
  // It keeps its time, by which Git judges which entries to distrust.
  return changed ? { ...file, stamp: '', ...blobs.write(formatIndex(index)) } : file
}
