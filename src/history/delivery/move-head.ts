// Gives the workspace's Git the commits that were taken in from a pushed branch, as `git pull` would. Their changes are
// then part of HEAD, so `git reset`, `git restore` and the like keep them.
import { blobChanges, type Git, PAWL_IDENTITY, packOf } from '../../git/index.ts'
import { child, parentOf } from '../../model/paths.ts'
import { walk } from '../../tree/diff.ts'
import { Draft } from '../../tree/draft.ts'
import { commonDirOf, editGitDir, newFile } from '../../tree/git/directory.ts'
import { formatIndex, GITLINK } from '../../tree/git/index-file.ts'
import { moveIndex } from '../../tree/git/move-index.ts'
import { positionOf, readReflog, writeRefs } from '../../tree/git/refs.ts'
import { joinedIndex } from '../../tree/git/split-index.ts'
import { PROJECT } from '../../tree/layout.ts'
import { directory, type Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { withPosition } from '../branches/sides.ts'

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
