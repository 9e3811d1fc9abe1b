// Marks closed files in a workspace's Git index, so that Git leaves them alone. A closed file is replaced by an empty
// placeholder, which Git would otherwise take for a change and fail to read.
import type { BytePath } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import type { Entry } from '../tree.ts'
import { formatIndex, type IndexEntry, parseIndex, SKIP_WORKTREE, STAT } from './index-file.ts'

const ASSUME_VALID = 0x8000

/**
 * A mark sets the assume-valid and skip-worktree bits. Users set those too, so pawl also writes this signature into the
 * entry's device number, which Git ignores. Its lowest bit records whether the user had set assume-valid.
 */
const SIGNATURE = 0x7061776c

export function isMarked({ flags, extended, stat }: IndexEntry): boolean {
  return Boolean(flags & ASSUME_VALID && extended & SKIP_WORKTREE) && (stat.readInt32BE(STAT.device) & ~1) === SIGNATURE
}

/** Returns the entry without pawl's mark. Marks must not affect a merge, or reach the host. */
export function unmarked(entry: IndexEntry): IndexEntry {
  if (!isMarked(entry)) return entry
  const own = entry.stat.readInt32BE(STAT.device) & 1 ? ASSUME_VALID : 0
  return {
    ...withDevice(entry, 0),
    flags: (entry.flags & ~ASSUME_VALID) | own,
    extended: entry.extended & ~SKIP_WORKTREE,
  }
}

function marked(entry: IndexEntry): IndexEntry {
  return { ...withDevice(entry, SIGNATURE | Number(entry.flags !== 0)), flags: ASSUME_VALID, extended: SKIP_WORKTREE }
}

function withDevice(entry: IndexEntry, device: number): IndexEntry {
  const stat = Buffer.from(entry.stat)
  stat.writeInt32BE(device, STAT.device)
  return { ...entry, stat }
}

/** Returns the index file with exactly the closed paths marked. Returns `file` itself if nothing has to change. */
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
    const wanted = (plain.flags & ~ASSUME_VALID) === 0 && plain.extended === 0 && isClosed(path)
    if (wanted === (plain !== entry)) continue
    index.paths.set(path, [wanted ? marked(entry) : plain])
    changed = true
  }
  // Keep the index's modification time, because Git uses it to decide which entries to distrust.
  return changed ? { ...file, stamp: '', ...blobs.write(formatIndex(index)) } : file
}
