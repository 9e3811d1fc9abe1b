// A host file outside the project is stamped `CONTESTED` in the base if the host changed it after the workspace wrote
// over it. The stamp must last exactly as long as that write is pending.
import { CONTESTED } from '../model/metadata.ts'
import { walk } from './diff.ts'
import { Draft } from './draft.ts'
import { OUTSIDE } from './layout.ts'
import { type Key, same, type Tree } from './tree.ts'

/** Returns `base` without the stamp on the files that `head` no longer changes, so that a new write is no conflict. */
export function withoutStaleContests(base: Tree, head: Tree): Tree {
  const settled = contestedKeys(base).filter((key) => same(base.at(key), head.at(key)))
  return stamped(base, settled, '')
}

/** Returns `base` with the stamps that `earlier` had, on the files that `head` changes. */
export function withContestsOf(earlier: Tree, base: Tree, head: Tree): Tree {
  const pending = contestedKeys(earlier).filter((key) => !same(base.at(key), head.at(key)))
  return stamped(base, pending, CONTESTED)
}

function contestedKeys(base: Tree): Key[] {
  const keys: Key[] = []
  for (const [key, entry] of walk(base.subtree(OUTSIDE), OUTSIDE))
    if (entry.type === 'file' && entry.stamp === CONTESTED) keys.push(key)
  return keys
}

function stamped(tree: Tree, keys: Key[], stamp: string): Tree {
  const draft = new Draft(tree)
  for (const key of keys) {
    const entry = tree.at(key)
    if (entry?.type === 'file') draft.set(key, { ...entry, stamp })
  }
  return draft.finish()
}
