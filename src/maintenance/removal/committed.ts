// Asks the host's repository which of a workspace's pending changes `pawl commit` has put there.

import { linesOf } from '../../git/index.ts'
import { below } from '../../model/paths.ts'
import { awaitingReview } from '../../review/index.ts'
import { keysOf, type TreeChange } from '../../tree/changes.ts'
import { isOutside, PROJECT } from '../../tree/layout.ts'
import { type Key, same } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/**
 * Returns a function that says whether a change is in the workspace's last commit. Ignored files and later edits are
 * not.
 */
export async function committedTest(workspace: Workspace): Promise<(change: TreeChange) => boolean> {
  const { store, log, state } = workspace
  const ended = log.ofType('ended').findLast(({ commit }) => commit)
  if (!ended?.commit || log.expired().has(ended.step) || !(await isOnHostRef(workspace, ended.commit.id)))
    return () => false
  const listing = await askGit(workspace, ['ls-tree', '-r', '-z', '--name-only', ended.commit.id])
  if (listing === undefined) return () => false
  const paths = new Set(linesOf(listing, '\0'))
  const leftOut = new Set(awaitingReview(workspace).map(({ key }) => key))
  const committed = store.tree(ended.head)
  const isCommitted = (key: Key): boolean => {
    const entry = state.head.at(key)
    if (isOutside(key) || leftOut.has(key) || !same(entry, committed.at(key))) return false
    // Git holds no empty directories.
    return paths.has(below(key, PROJECT)) === (entry !== undefined && entry.type !== 'dir')
  }
  return (change) => keysOf(change).every(isCommitted)
}

/** Whether a branch, a tag or another ref of the host's repository leads to this commit. */
export async function isOnHostRef(workspace: Workspace, commit: string): Promise<boolean> {
  if (!/^[0-9a-f]{40,64}$/.test(commit)) return false
  return Boolean(await askGit(workspace, ['for-each-ref', '--count=1', '--contains', commit]))
}

/**
 * Runs Git in the host's project. Undefined if it fails, as it does for an unknown commit or a project that is gone.
 */
async function askGit({ project }: Workspace, args: string[]): Promise<string | undefined> {
  return project.source.repository
    ?.git(process.env)(args)
    .catch(() => undefined)
}
