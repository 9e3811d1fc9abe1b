// Reconstructs a workspace's base as it was before its applies. Applied work is no longer pending, but commits and
// reports must still count it as the workspace's work, and not as the user's edits.
import { isApplied } from '../evidence/index.ts'
import { positionOf } from '../tree/git/refs.ts'
import { mergeTrees } from '../tree/merge.ts'
import type { Tree } from '../tree/tree.ts'
import type { Workspace } from './workspace.ts'

/** Returns the base without the applied changes that no Git commit has yet. The next `pawl commit` starts from it. */
export function beforeUncommittedWork(workspace: Workspace): Tree {
  return withoutApplies(workspace, false)
}

/**
 * Returns the base without anything that was applied since the user last committed, including the workspace's own Git
 * commits.
 */
export function beforeOwnWork(workspace: Workspace): Tree {
  return withoutApplies(workspace, true)
}

function withoutApplies({ store, layout, log, state }: Workspace, withCommits: boolean): Tree {
  const expired = log.expired()
  const commitOf = (tree: Tree): string | undefined => positionOf(store, tree, layout.gitDir).commit
  let [ours, commit] = [state.base, commitOf(state.base)]
  const applies = [...log.ofType('changed').filter(isApplied), ...log.ofType('applied-elsewhere')]
  for (const event of applies.sort((a, b) => b.seq - a.seq)) {
    if (expired.has(event.step) || event.step <= log.lastImported) break
    const [before, after] = event.base?.map((id) => store.tree(id)) ?? []
    if (!before || !after || commitOf(after) !== commit || (!withCommits && commitOf(before) !== commit)) break
    ours = mergeTrees({ base: after, ours, theirs: before }, { blobs: store, objects: 'keep' }).tree
    commit = commitOf(before)
  }
  return ours
}
