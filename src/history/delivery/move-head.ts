// Gives the workspace's Git the commits of a pushed branch, as `git pull` would. Their changes are then part of HEAD, so
// `git reset`, `git restore` and the like keep them.
import { blobChanges, type Git, PAWL_IDENTITY, packOf } from '../../git/index.ts'
import { child, parentOf } from '../../model/paths.ts'
import type { Notice } from '../../protocol/api.ts'
import { commitAndCheckOut, whileHeld } from '../../runtime/index.ts'
import { walk } from '../../tree/diff.ts'
import { Draft } from '../../tree/draft.ts'
import { commonDirOf, editGitDir, newFile } from '../../tree/git/directory.ts'
import { formatIndex, GITLINK } from '../../tree/git/index-file.ts'
import { moveIndex } from '../../tree/git/move-index.ts'
import { operationInProgress } from '../../tree/git/operations.ts'
import { positionOf, readReflog, writeRefs } from '../../tree/git/refs.ts'
import { joinedIndex } from '../../tree/git/split-index.ts'
import { PROJECT } from '../../tree/layout.ts'
import { directory, type Key, Tree } from '../../tree/tree.ts'
import { type Caller, type Locked, Transaction, type Workspace } from '../../workspace/index.ts'
import { withPosition } from '../branches/sides.ts'

/** Moves HEAD to a commit that the workspace has just pushed, as a step. No file changes. */
export function followPush(workspace: Locked, caller: Caller, git: Git, commit: string): Promise<Notice[]> {
  const { store, layout } = workspace
  const before = positionOf(store, workspace.state.head, layout.gitDir)
  return whileHeld(workspace, async () => {
    const { head } = workspace.state
    const now = positionOf(store, head, layout.gitDir)
    // A command may have used Git during the push.
    if (now.commit !== before.commit || now.branch !== before.branch) return []
    if (operationInProgress(store, head.subtree(layout.gitDir))) return []
    const moved = await withHeadAt(workspace, git, head, commit)
    const transaction = new Transaction(workspace)
    const step = transaction.start('sync', caller)
    transaction.change(step, { head: moved })
    transaction.add(step, { type: 'followed-push', commit })
    transaction.end(step)
    return commitAndCheckOut(workspace, transaction)
  })
}

/** Moves HEAD and the index in `head` forward to a commit that `git` has. The files must have its changes already. */
export async function withHeadAt(workspace: Workspace, git: Git, head: Tree, commit: string): Promise<Tree> {
  const { store, layout } = workspace
  const { branch, commit: from } = positionOf(store, head, layout.gitDir)
  const common = commonDirOf(layout.gitDir)
  const draft = new Draft(withPosition(workspace, head, { branch, commit }))

  const objects = await packOf(store, git, await git(['rev-list', '--objects', commit, ...(from ? [`^${from}`] : [])]))
  for (const [key, entry] of walk(objects, child(common, 'objects')))
    if (entry.type === 'file' && !head.at(key)) draft.set(key, entry)

  const changes = await blobChanges(git, from, commit)
  const empty = { hashBytes: commit.length / 2, sparse: false, paths: new Map() }
  const index = joinedIndex(store, head.subtree(layout.gitDir)) ?? newFile(store, formatIndex(empty))
  draft.set(child(layout.gitDir, 'index'), moveIndex(store, index, changes))
  // Git takes a submodule without its directory for one that was deleted.
  const isFree = (key: Key): boolean =>
    !head.at(key) && (head.at(parentOf(key))?.type === 'dir' || isFree(parentOf(key)))
  for (const key of changes.flatMap(({ path, mode }) => (mode === GITLINK ? child(PROJECT, path) : [])))
    if (isFree(key)) draft.set(key, directory(Tree.empty))

  const stamp = `${PAWL_IDENTITY.name} <${PAWL_IDENTITY.email}> ${Math.floor(Date.now() / 1000)} +0000`
  const line = `${from ?? '0'.repeat(commit.length)} ${commit} ${stamp}\tpawl: take in pushed commits`
  const logged = (tree: Tree, gitDir: Key, ref: string): Tree =>
    editGitDir(tree, gitDir, (own) =>
      writeRefs(store, own, { logs: new Map([[ref, [...readReflog(store, own, ref), line]]]) }),
    )
  const moved = logged(draft.finish(), layout.gitDir, 'HEAD')
  return branch ? logged(moved, common, branch) : moved
}
