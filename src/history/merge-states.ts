// A three-way merge of whole states (base and head), for `merge` and for reusing the result of `setup:`.
//
// Inside the project a tree is complete. Outside it, and behind a closed file's placeholder, a state has a path only
// once the workspace has used it, and its base then has the host's version. So before the merge, each side is given the
// host's files that only the other has. That does not count as a change by either side.

import { isPlaceholder } from '../access/index.ts'
import type { State } from '../graph/index.ts'
import { graft } from '../tree/draft.ts'
import { isOutside, OUTSIDE } from '../tree/layout.ts'
import { type Merged, mergeTrees } from '../tree/merge.ts'
import type { MergeOptions, Three } from '../tree/merge-types.ts'
import { takeChanges } from '../tree/partial.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'

export interface MergedStates extends Merged {
  /** Our state before the merge, plus the host's versions of the outside paths that are about to change. */
  before: State
  /** The merged state. Inside the project, its base is still ours. */
  after: State
}

/**
 * Carries the change from `base.head` to `theirs.head` onto ours. Pass `base` through `learnFrom(base, theirs)` first.
 */
export function mergeStates({ base, ours, theirs }: Three<State>, options: MergeOptions): MergedStates {
  const before = learnOutside(ours, theirs.base)
  const heads = { base: base.head, ours: before.head, theirs: learnOutside(theirs, base.base).head }
  const merged = mergeTrees(heads, options)

  // Where the result has their file, it also takes their base for that path, which moves when they apply the file.
  const outsideOf = (state: State): Tree => graft(before.base, state.base, [OUTSIDE])
  const bases = { base: outsideOf(base), ours: before.base, theirs: outsideOf(theirs) }
  const moved = mergeTrees(bases, { blobs: options.blobs, objects: 'keep' }).tree
  const isTheirs = (key: Key): boolean => {
    const [own, other] = [merged.tree.at(key), theirs.head.at(key)]
    return same(own, other) || (own?.type === 'dir' && other?.type === 'dir')
  }
  return { ...merged, before, after: { base: takeChanges(before.base, moved, isTheirs), head: merged.tree } }
}

/** Returns `ancestor` plus the host's files that a descendant has used or opened since, taken from that one's base. */
export function learnFrom(ancestor: State, { base }: State): State {
  const learned = learnOutside(ancestor, base)
  const isOpened = (key: Key): boolean => isPlaceholder(learned.head.at(key)) && base.at(key) !== undefined
  return { ...learned, head: takeChanges(learned.head, base, isOpened) }
}

/** Returns `state` plus the versions in `host` of the outside paths that `state` does not have. */
function learnOutside(state: State, host: Tree): State {
  const isUnknown = (key: Key): boolean => isOutside(key) && !state.base.at(key) && !state.head.at(key)
  const learn = (tree: Tree): Tree => takeChanges(tree, graft(tree, host, [OUTSIDE]), isUnknown)
  return { base: learn(state.base), head: learn(state.head) }
}
