// A three-way merge of whole states, for `merge` and for a setup that is reused.
//
// Inside the project a tree is complete. Outside it, and behind a placeholder, a state knows a path only once it has
// used it, and its base then has what the host had there. So before the merge each side learns what the other knows.
// That is nobody's change.

import { isPlaceholder } from '../access/index.ts'
import type { State } from '../graph/index.ts'
import { graft } from '../tree/draft.ts'
import { isOutside, OUTSIDE } from '../tree/layout.ts'
import { type Merged, mergeTrees } from '../tree/merge.ts'
import type { MergeOptions, Three } from '../tree/merge-types.ts'
import { takeChanges } from '../tree/partial.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'

export interface MergedStates extends Merged {
  /** Our state, once it knows what the host had at the outside paths that are about to change. */
  before: State
  /** Inside the project its base is still ours. */
  after: State
}

/** Carries the change from `base.head` to `theirs.head` onto ours. `base` is what `learnFrom(base, theirs)` gave. */
export function mergeStates({ base, ours, theirs }: Three<State>, options: MergeOptions): MergedStates {
  const before = learnOutside(ours, theirs.base)
  const heads = { base: base.head, ours: before.head, theirs: learnOutside(theirs, base.base).head }
  const merged = mergeTrees(heads, options)

  // Where we now have their file, we also take their idea of the host's, which moves when they apply it.
  const outsideOf = (state: State): Tree => graft(before.base, state.base, [OUTSIDE])
  const bases = { base: outsideOf(base), ours: before.base, theirs: outsideOf(theirs) }
  const moved = mergeTrees(bases, { blobs: options.blobs, objects: 'keep' }).tree
  const isTheirs = (key: Key): boolean => {
    const [own, other] = [merged.tree.at(key), theirs.head.at(key)]
    return same(own, other) || (own?.type === 'dir' && other?.type === 'dir')
  }
  return { ...merged, before, after: { base: takeChanges(before.base, moved, isTheirs), head: merged.tree } }
}

/** A common ancestor, with the host's files that a descendant has come to know since. */
export function learnFrom(ancestor: State, { base }: State): State {
  const learned = learnOutside(ancestor, base)
  const isOpened = (key: Key): boolean => isPlaceholder(learned.head.at(key)) && base.at(key) !== undefined
  return { ...learned, head: takeChanges(learned.head, base, isOpened) }
}

/** `state`, with what `host` has at the outside paths that it does not know. */
function learnOutside(state: State, host: Tree): State {
  const isUnknown = (key: Key): boolean => isOutside(key) && !state.base.at(key) && !state.head.at(key)
  const learn = (tree: Tree): Tree => takeChanges(tree, graft(tree, host, [OUTSIDE]), isUnknown)
  return { base: learn(state.base), head: learn(state.head) }
}
