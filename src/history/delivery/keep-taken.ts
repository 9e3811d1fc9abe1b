// Keeps the workspace's Git from losing what was taken in from a pushed branch, although its HEAD lacks those commits.
// Their changes are staged, so `git clean` and `git restore` spare them. After a `git reset` they are taken in again.
import { blobChanges, type Git, packOf } from '../../git/index.ts'
import { child } from '../../model/paths.ts'
import { walk } from '../../tree/diff.ts'
import { Draft } from '../../tree/draft.ts'
import { commonDirOf } from '../../tree/git/directory.ts'
import { GITLINK } from '../../tree/git/index-file.ts'
import { hasBlob, moveIndex } from '../../tree/git/move-index.ts'
import { positionOf, readReflog } from '../../tree/git/refs.ts'
import { joinedIndex } from '../../tree/git/split-index.ts'
import { PROJECT } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** Stages in `head` what the commits after `from`, up to `to`, have changed at `keys`. */
export async function withStaged(
  { store, layout }: Workspace,
  git: Git,
  head: Tree,
  { from, to }: { from?: string | undefined; to: string },
  keys: Key[],
): Promise<Tree> {
  const taken = new Set(keys)
  const changes = (await blobChanges(git, from, to)).filter(({ path, mode }) => {
    const key = child(PROJECT, path)
    return taken.has(key) && mode !== GITLINK && (mode === 0 || head.at(key)?.type !== 'dir')
  })
  if (changes.length === 0) return head
  const index = moveIndex(store, joinedIndex(store, head.subtree(layout.gitDir)), changes)
  const draft = new Draft(head).set(child(layout.gitDir, 'index'), index)
  const objects = await packOf(store, git, changes.map(({ mode, id }) => (mode === 0 ? '' : `${id}\n`)).join(''))
  for (const [key, entry] of walk(objects, child(commonDirOf(layout.gitDir), 'objects')))
    if (entry.type === 'file' && !head.at(key)) draft.set(key, entry)
  return draft.finish()
}

/** Counts the resets in the reflog of the workspace's HEAD. `git stash` makes one too. */
export function countResets({ store, layout, state }: Workspace): number {
  const lines = readReflog(store, state.head.subtree(layout.gitDir), 'HEAD')
  return lines.filter((line) => line.includes('\treset: ')).length
}

/** Those of `keys` at which the workspace's file is not what its HEAD has. */
export async function editedAmong({ store, layout, state }: Workspace, git: Git, keys: Key[]): Promise<Key[]> {
  const { commit } = positionOf(store, state.head, layout.gitDir)
  const files = commit && keys.length > 0 ? await blobChanges(git, undefined, commit) : []
  const committed = new Map(files.map(({ path, id }) => [child(PROJECT, path), id]))
  return keys.filter((key) => {
    const [id, file] = [committed.get(key), state.head.at(key)]
    return id ? !hasBlob(store, file, id) : file !== undefined
  })
}
