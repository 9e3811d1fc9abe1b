import { child } from '../model/paths.ts'
import { type Entry, type Key, namesApart, same, sameAccess, type Tree, treeOf } from './tree.ts'

export interface Difference {
  key: Key
  before: Entry | undefined
  after: Entry | undefined
}

/**
 * Visits each key at which the trees differ, parents first, and descends into it if `visit` returns true. Equal
 * subtrees are never opened, so the cost depends on the size of the change.
 */
export function compare(before: Tree, after: Tree, visit: (difference: Difference) => boolean, at: Key = ''): void {
  if (before === after) return
  for (const name of namesApart(before, after)) {
    const [a, b] = [before.entries.get(name), after.entries.get(name)]
    if (same(a, b)) continue
    const key = child(at, name)
    if (visit({ key, before: a, after: b })) compare(treeOf(a), treeOf(b), visit, key)
  }
}

export function bothDirectories({ before, after }: Difference): boolean {
  return before?.type === 'dir' && after?.type === 'dir'
}

/** Whether the entry itself differs, and not only something below it. */
export function differsItself(difference: Difference): boolean {
  const { before, after } = difference
  return !(before && after && bothDirectories(difference) && sameAccess(before, after))
}

/** The highest keys that were added, deleted or replaced, and the directories whose mode changed. */
export function topDifferences(before: Tree, after: Tree): Difference[] {
  const found: Difference[] = []
  compare(before, after, (difference) => {
    if (differsItself(difference)) found.push(difference)
    return bothDirectories(difference)
  })
  return found
}

/** Every entry below a tree, parents first. */
export function* walk(tree: Tree, at: Key = ''): Generator<[Key, Entry]> {
  for (const [name, entry] of tree.entries) {
    yield [child(at, name), entry]
    if (entry.type === 'dir') yield* walk(entry.tree, child(at, name))
  }
}
