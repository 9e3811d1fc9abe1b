// Whether the changes that a reviewer rejected are still there.

import type { State } from '../graph/index.ts'
import { below, isWithin } from '../model/paths.ts'
import { inAgentDirectory } from '../tree/agent-files.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { ignoredIn } from '../tree/ignore.ts'
import { PROJECT } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import { type Entry, type Key, substance } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

/**
 * Whether some of the changes that were pending in `rejected` are still pending in `state`, with none of them edited.
 * With `whole`, all of them must still be there.
 */
export function hasRejectedChanges(workspace: Workspace, rejected: State, state: State, whole = false): boolean {
  const keys = reviewedKeys(workspace, rejected)
  // A sync may have merged the user's edits into a rejected file, which leaves the rejected change as it was.
  const rebased = mergeTrees(
    { base: rejected.base, ours: state.base, theirs: graft(rejected.base, rejected.head, keys) },
    { blobs: workspace.store, objects: 'keep', prefer: 'theirs' },
  ).tree
  const now = (key: Key): string | undefined => versionOf(state.head.at(key))
  return (
    keys.every((key) =>
      [rejected.head, rebased, ...(whole ? [] : [state.base])].some((tree) => versionOf(tree.at(key)) === now(key)),
    ) && keys.some((key) => versionOf(state.base.at(key)) !== now(key))
  )
}

/**
 * Returns `rejected`, and what was left of it after each of `discards`, which are the states around those steps. Dropping
 * a hunk is no answer to a rejection, so it must not count as an edit of the file.
 */
export function leftByDiscards(workspace: Workspace, rejected: State, discards: [State, State][]): State[] {
  const states = [rejected]
  for (const [before, after] of discards) {
    const last = states.findLast((state) => hasRejectedChanges(workspace, state, before))
    if (!last || hasRejectedChanges(workspace, last, after)) continue
    states.push({ base: after.base, head: graft(after.base, after.head, reviewedKeys(workspace, last)) })
  }
  return states
}

/** Equal for two entries with the same type, mode and content. All directories are alike. */
export function versionOf(entry: Entry | undefined): string | undefined {
  return entry?.type === 'dir' ? 'dir' : entry && `${entry.mode} ${substance(entry)}`
}

/**
 * Returns the changed keys that a verdict is about. Build output and an agent's notes change all the time, so they
 * count only if nothing else was pending.
 */
function reviewedKeys(workspace: Workspace, { base, head }: State): Key[] {
  const { store, layout, scratch } = workspace
  const isIgnored = ignoredIn(store, layout, head)
  const keys = listChanges(base, withoutReads(store, base, scratch.leaveOut(base, head))).flatMap(keysOf)
  const source = keys.filter(
    (key) => isWithin(key, PROJECT) && !isIgnored(below(key, PROJECT)) && inAgentDirectory(key) === undefined,
  )
  return source.length > 0 ? source : keys
}
