// Conflict markers that pawl wrote must not leave the workspace unnoticed.

import { cliIn, prose } from '../model/hints.ts'
import { below, child, isWithin } from '../model/paths.ts'
import { MiB } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import { listed } from '../runtime/index.ts'
import type { Store } from '../store/index.ts'
import { listChanges } from '../tree/changes.ts'
import { readText } from '../tree/git/directory.ts'
import { readIndex } from '../tree/git/staging.ts'
import { ignoredIn } from '../tree/ignore.ts'
import { PROJECT } from '../tree/layout.ts'
import { hasConflictMarkers } from '../tree/merge-text.ts'
import type { Conflict } from '../tree/merge-types.ts'
import { type Entry, type Key, same, type Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'
import { conflictError } from './merging.ts'

/** Markers make a file larger than the two that were merged. */
const MOST_READ = 64 * MiB
const RESOLVE = 'resolve them in the workspace'

/** Lists the files of `offered` that still have conflict markers. Every changed file is searched, since markers can be copied. */
export function markedFiles(workspace: Workspace, verb: 'apply' | 'commit', base: Tree, offered: Tree): Conflict[] {
  const { store, layout, workingState } = workspace
  const marked = new Set(workingState.marked)
  if (marked.size === 0) return []
  const isIgnored = ignoredIn(store, layout, offered)
  const isSource = (key: Key): boolean => isWithin(key, PROJECT) && !isIgnored(below(key, PROJECT), false)
  return listChanges(base, offered)
    .filter(({ key }) =>
      marked.has(key)
        ? (verb === 'apply' || isSource(key)) && hasMarkers(store, offered.at(key))
        : isSource(key) && hasMarkers(store, offered.at(key)) && !hasMarkers(store, base.at(key)),
    )
    .map(({ key }) => ({ key }))
}

/** Refuses if `offered` still has conflict markers. */
export function checkNoMarkers(workspace: Workspace, verb: 'apply' | 'commit', base: Tree, offered: Tree): void {
  const { subject } = workspace
  const conflicts = markedFiles(workspace, verb, base, offered)
  if (verb === 'commit') conflicts.push(...markedByGit(workspace, offered))
  if (conflicts.length === 0) return
  const force = verb === 'apply' ? prose`, or take them as they are with ${cliIn(subject)`apply --force`}` : ''
  throw conflictError(workspace, verb, conflicts, 'left with conflict markers', prose`${RESOLVE}${force}`)
}

export function markerNotices(workspace: Workspace): Notice[] {
  const { store, state, workingState } = workspace
  const keys = (workingState.marked ?? []).filter(
    (key) => !same(state.head.at(key), state.base.at(key)) && hasMarkers(store, state.head.at(key)),
  )
  return keys.length > 0
    ? [
        worded({
          code: 'unresolved-conflict',
          message: `conflicts are marked in ${listed(workspace, keys)}`,
          hint: RESOLVE,
        }),
      ]
    : []
}

/** The unmerged files that still have Git's own markers, as after a stash that did not apply. */
function markedByGit({ store, layout }: Workspace, tree: Tree): Conflict[] {
  const paths = [...(readIndex(store, tree.at(child(layout.gitDir, 'index')))?.paths ?? [])]
  const isMarked = (file: Entry | undefined): boolean =>
    file?.type === 'file' && file.size <= MOST_READ && /^<{7} /m.test(readText(store, file))
  const unmerged = paths.flatMap(([path, entries]) => (entries.length > 1 ? child(PROJECT, path) : []))
  return unmerged.filter((key) => isMarked(tree.at(key))).map((key) => ({ key }))
}

function hasMarkers(store: Store, file: Entry | undefined): boolean {
  return file?.type === 'file' && file.size <= MOST_READ && hasConflictMarkers(store.read(file))
}
