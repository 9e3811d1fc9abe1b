// A file that cannot be stored may have been moved from another path. The checkpoint then shows only a deletion, and
// applying that would leave the host with neither file. pawl cannot compare a file that it has not read, so it suspects
// every deletion that came with such a file.
import { isWithin } from '../../model/paths.ts'
import { originsOf } from '../../sources/index.ts'
import { dataDirectoryAround } from '../../tree/data-directories.ts'
import { compare, topDifferences } from '../../tree/diff.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { databaseOf } from '../../tree/sqlite/unit.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { Trees } from './uppers.ts'

/**
 * Returns the deleted keys from which a capture's `unstored` files may have been moved, directly or through an earlier
 * step's rename.
 */
export function possibleSources({ store }: Workspace, unstored: Key[], { base, before, after }: Trees): Key[] {
  if (unstored.length === 0) return []
  const deleted = topDifferences(before, after).flatMap(({ key, before: old, after: fresh }) =>
    old && old.type !== fresh?.type && !isInGit(key) ? key : [],
  )
  const stored = [...unstored, ...deleted].filter((key) => before.at(key))
  const origins = stored.length > 0 ? originsOf(base, before, { blobs: store, matters: () => true }) : undefined
  return [...deleted, ...stored.flatMap((key) => origins?.get(key) ?? [])]
}

/** The keys of `base` whose deletion an apply of `head` holds back. Naming a deleted path lets its deletion through. */
export function doubtfulDeletions({ workingState }: Workspace, base: Tree, head: Tree, named: Key[]): Key[] {
  const sources = (workingState.disk?.unstored && workingState.leftOut?.sources) || []
  if (sources.length === 0) return []
  const released = named.filter((key) => !head.at(key))
  const renamed = new Set(originsOf(base, head).values())
  // If a database stays, its old files must be deleted along with its other changes, or it would be corrupt.
  const isOfDatabase = (key: Key): boolean =>
    head.at(databaseOf(key))?.type === 'file' || dataDirectoryAround(head, key) !== undefined
  const found: Key[] = []
  compare(base, head, ({ key, before, after }) => {
    if (isInGit(`${key}/`) || released.some((top) => isWithin(key, top))) return false
    const isRenamedFile = before?.type !== 'dir' && renamed.has(key)
    // A directory is held back whole, with its links, empty directories and repositories, unless part of it is named.
    const isDeleted = before && !after && !isRenamedFile && !released.some((inner) => isWithin(inner, key))
    const isDoubtful = isDeleted && sources.some((top) => isWithin(key, top)) && !isOfDatabase(key)
    if (isDoubtful) found.push(key)
    return !isDoubtful
  })
  return found
}
