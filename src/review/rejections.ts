// Whether the changes that a reviewer rejected are still there.

import type { State } from '../graph/index.ts'
import { below, isWithin } from '../model/paths.ts'
import { inAgentDirectory } from '../tree/agent-files.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { ignoredIn, ignoredInReview } from '../tree/ignore.ts'
import { PROJECT } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import { type Entry, type Key, substance, type Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

/** The states before and after a step that can change a file without anybody editing it: a discard or a sync. */
export type Trimming = [before: State, after: State]

/**
 * Whether some of the changes that were pending in `rejected` are still pending in `state`, with none of them edited.
 * With `whole`, all of them must still be there.
 */
export function hasRejectedChanges(workspace: Workspace, rejected: State, state: State, whole = false): boolean {
  const { all, source } = reviewedKeys(workspace, rejected)
  const isAsItWas = unedited(workspace, rejected, state, all)
  const isGone = (key: Key): boolean => isAlike(state.base, state.head, key)
  return (
    source.every((key) => isAsItWas(key) || (!whole && isGone(key))) &&
    all.some((key) => isAsItWas(key) && !isGone(key))
  )
}

/**
 * Returns `reviewed`, and what was left of it after each of `trimmings`. Dropping a hunk or resolving a conflict is no
 * answer to a rejection, so it must not count as an edit of the file.
 */
export function leftBy(workspace: Workspace, reviewed: State, trimmings: Trimming[]): State[] {
  const states = [reviewed]
  const keys = trimmings.length > 0 ? reviewedKeys(workspace, reviewed).all : []
  for (const [before, after] of trimmings) {
    if (keys.every((key) => isAlike(before.head, after.head, key))) continue
    const last = states.findLast((state) => hasRejectedChanges(workspace, state, before))
    if (!last || hasRejectedChanges(workspace, last, after)) continue
    states.push({ base: after.base, head: graft(after.base, after.head, reviewedKeys(workspace, last).all) })
  }
  return states
}

/** Whether `approved` has all that is still pending in the files of `rejected`. `trimmings` are those since the approval. */
export function isApprovedSince(
  workspace: Workspace,
  rejected: State,
  approved: State,
  trimmings: Trimming[],
): boolean {
  const { state } = workspace
  const { all, source } = reviewedKeys(workspace, rejected)
  const asRejected = all.filter((key) => isAlike(rejected.head, state.head, key))
  const pending = [...source, ...asRejected].filter((key) => !isAlike(state.base, state.head, key))
  const part = { base: approved.base, head: graft(approved.base, approved.head, all) }
  return leftBy(workspace, part, trimmings).some((each) => pending.every(unedited(workspace, each, state, all)))
}

/** Returns a test of whether one of `keys` has the same change in `state` as in `then`. */
function unedited({ store }: Workspace, then: State, state: State, keys: Key[]): (key: Key) => boolean {
  // A sync may have merged the user's edits into a file, which leaves the change as it was.
  const rebased = mergeTrees(
    { base: then.base, ours: state.base, theirs: graft(then.base, then.head, keys) },
    { blobs: store, objects: 'keep', prefer: 'theirs' },
  ).tree
  return (key) => isAlike(then.head, state.head, key) || isAlike(rebased, state.head, key)
}

function isAlike(one: Tree, other: Tree, key: Key): boolean {
  return versionOf(one.at(key)) === versionOf(other.at(key))
}

/** Equal for two entries with the same type, mode and content. All directories are alike. */
export function versionOf(entry: Entry | undefined): string | undefined {
  return entry?.type === 'dir' ? 'dir' : entry && `${entry.mode} ${substance(entry)}`
}

/**
 * Returns `all` the changed keys that a verdict is about. Build output and an agent's notes change all the time, so they
 * count only if nothing else was pending. `source` also leaves out what only a pending rule ignores, which a build may
 * write again.
 */
function reviewedKeys(workspace: Workspace, { base, head }: State): { all: Key[]; source: Key[] } {
  const { store, layout, scratch } = workspace
  const [isIgnored, ignoredRootOf] = [ignoredIn(store, layout, head), ignoredInReview(store, layout, [base, head])]
  const keys = listChanges(base, withoutReads(store, base, scratch.leaveOut(base, head))).flatMap(keysOf)
  const shown = keys.filter(
    (key) => isWithin(key, PROJECT) && !ignoredRootOf(key) && inAgentDirectory(key) === undefined,
  )
  const all = shown.length > 0 ? shown : keys
  const source = shown.filter((key) => !isIgnored(below(key, PROJECT)))
  return { all, source: source.length > 0 ? source : all }
}
