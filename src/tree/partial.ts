import { child } from '../model/paths.ts'
import { directory, type Key, namesApart, same, Tree, treeOf } from './tree.ts'

/** Returns `before`, with only those changes from `after` whose keys `chosen` accepts. */
export function takeChanges(before: Tree, after: Tree, chosen: (key: Key) => boolean, at: Key = ''): Tree {
  const entries = new Map(before.entries)
  for (const name of namesApart(before, after)) {
    const [old, fresh] = [before.entries.get(name), after.entries.get(name)]
    if (same(old, fresh)) continue
    const key = child(at, name)
    let entry = chosen(key) ? fresh : old
    const like = entry ?? old ?? fresh
    if (like?.type === 'dir' && [old, fresh].every((side) => !side || side.type === 'dir')) {
      // Keep a directory as long as it has any entries.
      const tree = takeChanges(treeOf(old), treeOf(fresh), chosen, key)
      if (entry || tree.entries.size > 0) entry = directory(tree, like)
    }
    if (entry) entries.set(name, entry)
    else entries.delete(name)
  }
  return new Tree(entries)
}

/** Whether a file at `key` became a directory, or the reverse. `takeChanges` takes such a change whole or not at all. */
export function swapsDirectory(before: Tree, after: Tree, key: Key): boolean {
  const [old, fresh] = [before.at(key), after.at(key)]
  return old !== undefined && fresh !== undefined && (old.type === 'dir') !== (fresh.type === 'dir')
}
