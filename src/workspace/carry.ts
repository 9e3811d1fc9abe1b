// What the change from one state to another comes to in a workspace, for a merge and for a setup that is reused.
import { describeGit } from '../evidence/describe.ts'
import { graft } from '../tree/draft.ts'
import { isInGit } from '../tree/git/directory.ts'
import { isOutside, OUTSIDE } from '../tree/layout.ts'
import { type Merged, mergeTrees } from '../tree/merge.ts'
import type { MergeOptions } from '../tree/merge-types.ts'
import { takeChanges } from '../tree/partial.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'
import { freshenIfMoved } from './merging.ts'
import { isPlaceholder, sparingClosed } from './rules/closed.ts'
import type { State, Workspace } from './workspace.ts'

export interface Carried extends Merged {
  /** The present state, once it knows what the host had at the outside paths that are about to change. */
  before: State
  after: State
}

/** `from.head`, with the host's files that `to` came to know on the way. Those are nobody's change. */
export function ancestorFor(from: State, to: State): Tree {
  const isLearned = (key: Key): boolean => isPlaceholder(from.head.at(key)) || isUnknown(from, key)
  return takeChanges(from.head, to.base, (key) => isLearned(key) && to.base.at(key) !== undefined)
}

/** It changes nothing. `from.head` is what `ancestorFor` gave. */
export function carry(workspace: Workspace, from: State, to: State, options: Partial<MergeOptions> = {}): Carried {
  const { store, layout, state } = workspace
  const quietly: MergeOptions = { blobs: store, objects: 'union' }
  const base = takeChanges(state.base, graft(state.base, to.base, [OUTSIDE]), (key) => isUnknown(state, key))
  const before = { base, head: mergeTrees({ base: state.base, ours: state.head, theirs: base }, quietly).tree }

  // Where both took something from the host, the other's may be the older. Only a sync can tell.
  const isStale = (key: Key): boolean =>
    !isInGit(key) &&
    !isOutside(key) &&
    same(to.base.at(key), to.head.at(key)) &&
    !same(from.base.at(key), to.base.at(key)) &&
    !same(from.base.at(key), base.at(key))
  const theirs = takeChanges(
    to.head,
    from.head,
    (key) => isStale(key) && ![from.head, to.head].every((tree) => tree.at(key)?.type === 'dir'),
  )
  const merged = mergeTrees(
    { base: from.head, ours: before.head, theirs },
    { ...quietly, freshen: freshenIfMoved(from.head, state.head), ...options },
  )

  // What the other synced or applied is not pending here either, but only where this head now has the same. Anywhere
  // else a newer base would make a pending revert.
  const isGitAlike = describeGit(store, layout, to.head, merged.tree).length === 0
  const moved = mergeTrees({ base: from.base, ours: base, theirs: to.base }, quietly).tree
  const isAlike = (key: Key): boolean => {
    const [own, other] = [merged.tree.at(key), to.head.at(key)]
    return same(own, other) || (own?.type === 'dir' && other?.type === 'dir')
  }
  const nextBase = takeChanges(base, moved, (key) => (isInGit(key) ? isGitAlike : isAlike(key)))
  return { ...merged, before, after: { base: sparingClosed(workspace, base, nextBase), head: merged.tree } }
}

/** Outside the project, a state knows only the paths that it has written. */
function isUnknown({ base, head }: State, key: Key): boolean {
  return isOutside(key) && !base.at(key) && !head.at(key)
}
