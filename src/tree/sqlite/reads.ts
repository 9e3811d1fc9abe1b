// Tells reads of a SQLite database from writes, since reading one also changes its files. A checkpoint must record the
// files as they are, because a running program continues from them. So reads are filtered out later, when changes are
// listed or applied.
import { child } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { graft } from '../draft.ts'
import { type Key, same, type Tree } from '../tree.ts'
import { sameData, sameFiles } from './pages.ts'
import { databasesIn, isDatabase, partsOf, unitAt } from './unit.ts'

/** `after`, but with the files that `before` has for each database whose data is the same in both. */
export function withoutReads(blobs: Blobs, before: Tree, after: Tree): Tree {
  return graft(after, before, onlyRead(blobs, before, after, ''))
}

function* onlyRead(blobs: Blobs, before: Tree, after: Tree, at: Key): Generator<Key> {
  if (before === after) return
  for (const database of databasesIn([before, after])) {
    const [old, fresh] = [unitAt(before, database), unitAt(after, database)]
    if (sameFiles(old, fresh) || !isDatabase(blobs, [old, fresh])) continue
    if (sameData(blobs, old, fresh)) yield* partsOf(child(at, database))
  }
  for (const [name, fresh] of after.entries) {
    const old = fresh.type === 'dir' ? before.entries.get(name) : undefined
    if (old?.type !== 'dir' || fresh.type !== 'dir' || same(old, fresh)) continue
    yield* onlyRead(blobs, old.tree, fresh.tree, child(at, name))
  }
}
