// Finds the Git repositories among a template's files, and leaves each with only its committed history.
import { shown } from '../evidence/index.ts'
import { prune } from '../git/index.ts'
import { PawlError } from '../model/errors.ts'
import { below, child, isWithin, nameOf, parentOf } from '../model/paths.ts'
import { inSlices, SLICE_ITEMS, type Sliced } from '../model/slices.ts'
import { withoutCredentials } from '../policy/settings-files.ts'
import type { Store } from '../store/index.ts'
import { walk } from '../tree/diff.ts'
import { Draft } from '../tree/draft.ts'
import { editGitDir, newFile, readText } from '../tree/git/directory.ts'
import { readJoinedIndex } from '../tree/git/split-index.ts'
import { gitDirNamedBy } from '../tree/git/work-trees.ts'
import { type Key, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

const HEAD = /^(ref: refs\/|[0-9a-f]{40})/

/** Prunes every repository in `tree`. `base` is an earlier version of it that was pruned. */
export async function withPrunedRepositories(workspace: Workspace, tree: Tree, base = Tree.empty): Promise<Tree> {
  const { store, layout } = workspace
  const { gitDirs, unwanted } = await inSlices(survey(workspace, tree))
  const draft = new Draft(tree)
  for (const key of unwanted) draft.set(key, undefined)
  let result = draft.finish()
  for (const key of gitDirs) {
    result = editGitDir(result, key, (gitDir) => withoutLogins(store, gitDir))
    // A linked worktree is pruned with its repository.
    if (!result.at(child(key, 'objects'))) continue
    const pruned = await prune(store, result.subtree(key), base.subtree(key)).catch((cause) => {
      if (!(cause instanceof PawlError)) throw cause
      throw new PawlError(cause.code, `cannot save the repository ${shown(layout, key)}: ${cause.message}`, {
        hint: 'delete that directory in the workspace, or replace it with a new clone',
        cause,
      })
    })
    result = editGitDir(result, key, () => pruned)
  }
  return result
}

/**
 * Finds the Git directories to prune, and the directories to leave out. Those are what Git keeps of a submodule or a
 * worktree that is not checked out in `tree`, and Jujutsu's record of every state that the files have been in.
 */
function* survey(workspace: Workspace, tree: Tree): Sliced<{ gitDirs: Key[]; unwanted: Key[] }> {
  const { store, layout } = workspace
  const found: Key[] = []
  const unwanted: Key[] = []
  const checkedOut = new Set<Key | undefined>()
  let seen = 0
  for (const [key, entry] of walk(tree)) {
    if (++seen % SLICE_ITEMS === 0) yield
    if (entry.type === 'file' && nameOf(key) === '.git') checkedOut.add(gitDirNamedBy(store, layout, tree, key))
    if (entry.type !== 'dir') continue
    if (nameOf(key) === '.jj') unwanted.push(key)
    else if (isGitDir(store, key, entry.tree) && !isTracked(workspace, tree, key)) found.push(key)
  }
  const all = new Set(found)
  const isNested = (key: Key): boolean => key !== '' && (all.has(parentOf(key)) || isNested(parentOf(key)))
  unwanted.push(...found.filter((key) => isNested(key) && !checkedOut.has(key)))
  const isInside = (key: Key): boolean => unwanted.some((each) => each !== key && isWithin(key, each))
  return { gitDirs: found, unwanted: unwanted.filter((key) => !isInside(key)) }
}

/** Like Git, this goes by what a directory holds, because a bare repository can have any name. */
function isGitDir(store: Store, key: Key, { entries }: Tree): boolean {
  if (!entries.has('objects') && !entries.has('commondir')) return false
  return nameOf(key) === '.git' || HEAD.test(readText(store, entries.get('HEAD')))
}

/** Whether a Git directory's files belong to the project around it, as a test's fixture does. They must stay the same. */
function isTracked({ store, layout }: Workspace, tree: Tree, gitDir: Key): boolean {
  let top = parentOf(gitDir)
  while (top !== '' && !tree.at(child(top, '.git'))) top = parentOf(top)
  const dotGit = child(top, '.git')
  if (isWithin(gitDir, dotGit)) return false
  const index = readJoinedIndex(store, tree.subtree(gitDirNamedBy(store, layout, tree, dotGit) ?? dotGit))
  return index?.paths.has(child(below(gitDir, top), 'HEAD')) === true
}

function withoutLogins(store: Store, gitDir: Tree): Tree {
  const draft = new Draft(gitDir)
  for (const name of ['config', 'config.worktree']) {
    const text = readText(store, gitDir.at(name))
    const cleaned = withoutCredentials(text, '.git/config')
    if (cleaned !== text) draft.set(name, newFile(store, cleaned, gitDir.at(name)))
  }
  return draft.finish()
}
