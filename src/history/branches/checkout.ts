// Checks out another commit in a stored tree. No real file is touched.
import { sparingClosed } from '../../access/index.ts'
import { nowNs } from '../../model/metadata.ts'
import { type BytePath, child, parentOf } from '../../model/paths.ts'
import { unlessGone } from '../../tree/content.ts'
import { Draft } from '../../tree/draft.ts'
import { unmarked } from '../../tree/git/closed-entries.ts'
import { newFile } from '../../tree/git/directory.ts'
import { GITLINK, type Index } from '../../tree/git/index-file.ts'
import { type BlobChange, hasBlob, moveIndex } from '../../tree/git/move-index.ts'
import { type Position, positionOf } from '../../tree/git/refs.ts'
import { isSkipped } from '../../tree/git/sparse.ts'
import { isUnmodified, readIndex } from '../../tree/git/staging.ts'
import { keyOf, PROJECT, pathOf } from '../../tree/layout.ts'
import type { Entry, Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { type Sides, withCommits, withPosition } from './sides.ts'

const [LINK, EXECUTABLE] = [0o120000, 0o100755]

/** Returns `tree` with `position` checked out. Uncommitted edits stay, except at the paths where the commits differ. */
export async function checkOut(workspace: Workspace, sides: Sides, tree: Tree, position: Position): Promise<Tree> {
  const { commit: from } = positionOf(workspace.store, tree, workspace.layout.gitDir)
  const { commit: to } = position
  const moved = withPosition(workspace, tree, position)
  if (!from || !to || from === to) return moved
  return withCommits(workspace, sides, [from, to], async (git) =>
    withVersions(workspace, sides, moved, await git.changes(from, to), (ids) => git.blobs(ids)),
  )
}

/** Puts committed versions into the index and the files of `tree`. */
export async function withVersions(
  workspace: Workspace,
  sides: Sides,
  tree: Tree,
  changes: BlobChange[],
  readBlobs: (ids: string[]) => Promise<Map<string, Buffer>>,
): Promise<Tree> {
  const { store, layout } = workspace
  const indexKey = child(layout.gitDir, 'index')
  const index = moveIndex(store, tree.at(indexKey), changes, indexIn(workspace, sides.ours))
  const staged = readIndex(store, index)?.paths
  const files = changes.filter(({ path, mode }) => {
    const [entry] = staged?.get(path) ?? []
    const key = child(PROJECT, path)
    const isShown = !(entry && isSkipped(unmarked(entry))) && keyOf(layout, pathOf(layout, key)) === key
    // A commit can name any path, and Git itself refuses these.
    return isShown && mode !== GITLINK && !/(^|\/)(\.\.?|\.git|)(\/|$)/i.test(path)
  })
  // A file that Git has checked out is preferred to the blob, because it has been through the user's filters.
  const finders = [sides.theirs, sides.ours, sides.base].map((side) => committedFileIn(workspace, side))
  const known = files.map(
    (change) => change.mode && finders.reduce<Entry | undefined>((found, find) => found ?? find(change), undefined),
  )
  const blobs = await readBlobs(files.flatMap(({ id, mode }, at) => (mode && !known[at] ? id : [])))

  const deleted = files.flatMap(({ path, mode }) =>
    mode || tree.at(child(PROJECT, path))?.type === 'dir' ? [] : child(PROJECT, path),
  )
  const draft = new Draft(withoutFiles(tree, deleted), sides.ours).set(indexKey, index)
  for (const [at, change] of files.entries()) {
    const [key, bytes] = [child(PROJECT, change.path), blobs.get(change.id)]
    const entry = known[at] || (bytes && entryFor(workspace, change, bytes, tree.at(key)))
    if (entry) draft.set(key, entry)
  }
  return sparingClosed(workspace, tree, draft.finish())
}

/** The files that the host has changed since `base` and has committed, or at least staged, just as they are. */
export function committedOnHost(workspace: Workspace, base: Tree, host: Tree): Key[] {
  const [before, after] = [base, host].map((tree) => indexIn(workspace, tree)?.paths)
  const find = committedFileIn(workspace, host)
  const isCommitted = (path: BytePath): boolean => {
    const [entry] = after?.get(path) ?? []
    if (entry?.id === before?.get(path)?.[0]?.id) return false
    return entry ? find({ path, id: entry.id }) !== undefined : !host.at(child(PROJECT, path))
  }
  return [...new Set([...(before?.keys() ?? []), ...(after?.keys() ?? [])])]
    .filter(isCommitted)
    .map((path) => child(PROJECT, path))
}

export function indexIn({ store, layout }: Workspace, tree: Tree): Index | undefined {
  return readIndex(store, tree.at(child(layout.gitDir, 'index')))
}

/** Returns a function that gives the tree's file at a path, if that file is the committed version. */
export function committedFileIn(
  workspace: Workspace,
  tree: Tree,
): (version: Pick<BlobChange, 'path' | 'id'> & { mode?: number }) => Entry | undefined {
  const { store, layout } = workspace
  const index = indexIn(workspace, tree)
  return ({ path, id, mode }) => {
    const file = tree.at(child(PROJECT, path))
    const [entry] = index?.paths.get(path) ?? []
    if (!file || entry?.id !== id) return undefined
    if (mode && !hasMode(file, mode)) return undefined
    const isSame = isUnmodified(entry, file, tree.at(child(layout.gitDir, 'index')))
    return isSame || unlessGone(() => hasBlob(store, file, id)) ? file : undefined
  }
}

/** Whether a file is just as a commit has it, or is missing from both. */
export function isVersion({ store }: Workspace, file: Entry | undefined, { mode, id }: BlobChange): boolean {
  if (!file || !mode) return !file && !mode
  return hasMode(file, mode) && unlessGone(() => hasBlob(store, file, id)) === true
}

function hasMode(file: Entry, mode: number): boolean {
  return mode === LINK
    ? file.type === 'link'
    : file.type === 'file' && (mode === EXECUTABLE) === Boolean(file.mode & 0o100)
}

function entryFor({ store }: Workspace, { mode }: BlobChange, bytes: Buffer, like: Entry | undefined): Entry {
  if (mode === LINK) return { type: 'link', mode: 0o777, mtime: nowNs(), target: bytes.toString('latin1') }
  const file = newFile(store, bytes, like)
  const plain = file.mode & ~0o111
  return { ...file, mode: mode === EXECUTABLE ? plain | ((plain & 0o444) >> 2) : plain }
}

/** Deletes files, and like Git the directories that this leaves empty. */
function withoutFiles(tree: Tree, keys: Key[]): Tree {
  const draft = new Draft(tree)
  for (const key of keys) draft.set(key, undefined)
  let result = draft.finish()
  for (const parent of new Set(keys.map(parentOf)))
    for (
      let at = parent;
      at !== PROJECT && result.at(at)?.type === 'dir' && result.subtree(at).entries.size === 0;
      at = parentOf(at)
    )
      result = new Draft(result).set(at, undefined).finish()
  return result
}
