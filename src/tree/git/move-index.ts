// Moves an index from one commit to another, as `git checkout` does, and tells whether a file is what Git has stored.
import type { BytePath } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import type { Entry } from '../tree.ts'
import { unmarked } from './closed-entries.ts'
import { formatIndex, type Index, STAT } from './index-file.ts'
import { isSkipped, withSkip } from './sparse.ts'
import { readIndex } from './staging.ts'
import { blobId } from './stat-cache.ts'

/** What a commit has at a path. A `mode` of 0 means that it has nothing there. */
export interface BlobChange {
  path: BytePath
  mode: number
  id: string
}

/** Stages `changes`. A new path is hidden by a sparse checkout if it is hidden in `like`. */
export function moveIndex(
  blobs: Blobs,
  file: Entry | undefined,
  changes: BlobChange[],
  like?: Index,
): Entry | undefined {
  const index = readIndex(blobs, file)
  if (file?.type !== 'file' || !index || changes.length === 0) return file
  for (const { path, mode, id } of changes) {
    const [old] = index.paths.get(path) ?? like?.paths.get(path) ?? []
    const stat = Buffer.alloc(STAT.length)
    stat.writeUInt32BE(mode, STAT.mode)
    const entry = withSkip({ stat, id, flags: 0, extended: 0 }, old !== undefined && isSkipped(unmarked(old)))
    if (mode === 0) index.paths.delete(path)
    else index.paths.set(path, [entry])
  }
  // Keep the index's modification time, because Git uses it to decide which entries to distrust.
  return { ...file, stamp: '', ...blobs.write(formatIndex(index)) }
}

/** Whether a file or symlink has exactly the bytes of a blob. */
export function hasBlob(blobs: Blobs, entry: Entry | undefined, id: string): boolean {
  return blobId(blobs, id.length === 40 ? 'sha1' : 'sha256', entry) === id
}
