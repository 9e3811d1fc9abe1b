// Finds the work that exists only in one workspace, and that removing the workspace would lose.

import { describeGit } from '../../evidence/index.ts'
import { unsharedWork } from '../../history/index.ts'
import { type BytePath, isWithin, nameOf } from '../../model/paths.ts'
import { TEMPORARY_DIRECTORIES } from '../../policy/scratch.ts'
import { listChanges, type TreeChange } from '../../tree/changes.ts'
import { isOutside, pathOf } from '../../tree/layout.ts'
import { withoutReads } from '../../tree/sqlite/reads.ts'
import type { Tree } from '../../tree/tree.ts'
import type { Locked, Workspace } from '../../workspace/index.ts'
import { committedTest, isOnHostRef } from './committed.ts'

export interface Unsaved {
  changes: TreeChange[]
  /** The names of Git refs whose commits the host's repository lacks. */
  refs: string[]
}

/**
 * Returns the work that only this workspace has, and that `others` did not fork or merge. Call after a full capture.
 */
export async function unsavedWork(workspace: Locked, others: Workspace[]): Promise<Unsaved> {
  const [before, after] = unsharedWork(workspace, others)
  workspace.project.rulebook.reloadIfValid()
  const shown = workspace.scratch.leaveOut(before, after)
  const pending = listChanges(before, withoutReads(workspace.store, before, shown))
  const moved = shown === after ? [] : listChanges(shown, after).filter(movedTest(workspace))
  const work = [...pending.filter((change) => !isEmptyDirectoryOutside(change)), ...moved]
  const isCommitted = work.length > 0 ? await committedTest(workspace) : () => false
  return { changes: work.filter((change) => !isCommitted(change)), refs: await unsavedRefs(workspace, before, shown) }
}

/**
 * Whether a change only adds a directory outside the project. Programs make these for settings that they never write.
 */
function isEmptyDirectoryOutside({ key, before, after }: TreeChange): boolean {
  return isOutside(key) && !before && after?.type === 'dir'
}

/**
 * Returns a function that says whether a file in scratch came out of the project, as after `mv notes /tmp`. Once the
 * deletion is applied or committed, that file is the only copy.
 */
function movedTest({ store, log, layout, state }: Workspace): (change: TreeChange) => boolean {
  const expired = log.expired()
  const applied = log
    .ofType('changed')
    .flatMap(({ step, host }) =>
      host && !expired.has(step) ? listChanges(store.tree(host[0]), store.tree(host[1])) : [],
    )
  const names = new Set<BytePath>()
  const contents = new Set<string>()
  const versions = new Set<string>()
  for (const { key, kind, before } of [...applied, ...listChanges(state.base, state.head)]) {
    if (kind !== 'deleted' || before?.type !== 'file' || before.size === 0 || isOutside(key) || state.head.at(key))
      continue
    names.add(nameOf(key))
    contents.add(before.content)
    versions.add(`${before.content} ${before.mtime}`)
  }
  return ({ key, after }) => {
    if (after?.type !== 'file') return false
    const path = pathOf(layout, key)
    // A package store has copies of the project's files for its own reasons, so there the time must match as well.
    if (!TEMPORARY_DIRECTORIES.some((directory) => isWithin(path, directory)) || path.includes('/.'))
      return versions.has(`${after.content} ${after.mtime}`)
    return contents.has(after.content) || names.has(nameOf(key))
  }
}

async function unsavedRefs(workspace: Workspace, before: Tree, after: Tree): Promise<string[]> {
  const unsaved: string[] = []
  for (const { refs } of describeGit(workspace.store, workspace.layout, before, after)) {
    for (const { name, to } of refs) {
      const holdsCommits = to !== undefined && !to.startsWith('ref:') && !name.startsWith('refs/remotes/')
      if (holdsCommits && !(await isOnHostRef(workspace, to))) unsaved.push(name)
    }
  }
  return unsaved
}
