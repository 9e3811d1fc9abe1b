// Turns a difference between trees into actions on a real directory.
import type { Metadata } from '../model/metadata.ts'
import { type BytePath, child } from '../model/paths.ts'
import type { Edit } from '../model/scan-result.ts'
import { type Entry, type FileEntry, namesIn, same, sameAccess, substance, treeOf } from './tree.ts'

/** An edit, or a file whose content has yet to be turned into `write`s. */
export type Planned = Edit | { op: 'file'; path: BytePath; entry: FileEntry }

export interface EditStyle {
  /**
   * True to build an overlay layer: the target directory is empty, and will be mounted over one that holds `before`.
   * False if the target directory holds `before` itself.
   */
  layer: boolean
  /** Whether a new time alone is worth an edit. */
  times: boolean
}

export function* editsBetween(
  path: BytePath,
  before: Entry | undefined,
  after: Entry | undefined,
  style: EditStyle,
): Generator<Planned> {
  if (same(before, after) && (!style.times || sameTimes(before, after))) return
  if (before && before.type !== after?.type) {
    if (!style.layer && (!after || before.type === 'dir' || after.type === 'dir')) yield* removal(path, before)
    if (style.layer && !after) yield { op: 'whiteout', path }
  }
  if (!after) return
  const existed = !style.layer && before?.type === after.type
  if (after.type === 'dir') {
    if (!existed) yield { op: 'mkdir', path }
    const old = treeOf(before)
    for (const name of namesIn(old, after.tree)) {
      yield* editsBetween(child(path, name), old.entries.get(name), after.tree.entries.get(name), style)
    }
    if (!existed || !sameAccess(before, after)) yield { op: 'settle', path, metadata: metadataOf(after) }
  } else if (existed && after.type === 'file' && substance(before) === substance(after)) {
    yield { op: 'settle', path, metadata: metadataOf(after) }
  } else {
    yield after.type === 'file' ? { op: 'file', path, entry: after } : { op: 'place', path, metadata: after }
  }
}

function sameTimes(before: Entry | undefined, after: Entry | undefined): boolean {
  if (before?.type !== 'dir' || after?.type !== 'dir') return before?.mtime === after?.mtime
  if (before.tree === after.tree || before.tree.id === after.tree.id) return true
  return [...after.tree.entries].every(([name, entry]) => sameTimes(before.tree.entries.get(name), entry))
}

/** Removes an entry one file at a time, so that anything the tree does not record, such as a socket, survives. */
function* removal(path: BytePath, entry: Entry): Generator<Edit> {
  for (const [name, inner] of treeOf(entry).entries) yield* removal(child(path, name), inner)
  yield { op: entry.type === 'dir' ? 'rmdir' : 'unlink', path }
}

function metadataOf(entry: Entry): Metadata {
  return entry.type === 'dir' ? { type: 'dir', mode: entry.mode, mtime: entry.mtime, owner: entry.owner } : entry
}
