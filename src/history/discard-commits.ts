// A change that was staged or committed lives in Git as well as in its file. `discard PATH` takes it out of both, or
// the next apply would deliver it.
import { type Git, type Rewritten, withoutChangesTo } from '../git/index.ts'
import { toPawlError } from '../model/errors.ts'
import { type BytePath, below, child, isWithin } from '../model/paths.ts'
import { count } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import { withNewObjects } from '../review/index.ts'
import { listed } from '../runtime/index.ts'
import { Draft } from '../tree/draft.ts'
import { commonDirOf, isInGit, newFile, operationInProgress, readText } from '../tree/git/directory.ts'
import { formatIndex } from '../tree/git/index-file.ts'
import { positionOf, readRefs, writeRefs } from '../tree/git/refs.ts'
import { usesReftable } from '../tree/git/reftable.ts'
import { readIndex, sameIndex, staged, withoutCache } from '../tree/git/staging.ts'
import { pointersAround } from '../tree/git/submodules.ts'
import { checkoutFinder, checkoutOf } from '../tree/git/work-trees.ts'
import { directory, type Key, type Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

/** Returns `tree`, with the changes at `keys` taken out of the index and the new commits of their repositories. */
export async function discardFromGit(
  workspace: Workspace,
  tree: Tree,
  keys: Key[],
): Promise<{ tree: Tree; notices: Notice[] }> {
  const { store, layout } = workspace
  const checkoutAround = checkoutFinder(store, layout, tree)
  const files = keys.filter((key) => !isInGit(`${key}/`))
  const notices: Notice[] = []
  let result = tree
  for (const gitDir of new Set(files.map(checkoutAround))) {
    if (!gitDir || !tree.at(child(gitDir, 'HEAD'))) continue
    const own = files.filter((key) => checkoutAround(key) === gitDir)
    const paths = own.map((key) => below(key, checkoutOf(store, layout, tree, gitDir)))
    result = unstage(workspace, result, gitDir, paths)
    // The files must be discarded even if the repository is damaged.
    const rewritten = await rewrite(workspace, result, gitDir, paths).catch(
      (error) => `they could not be read (${toPawlError(error).message})`,
    )
    if (typeof rewritten === 'string') {
      notices.push({
        message: `could not take ${listed(workspace, own)} out of the workspace's commits, because ${rewritten}`,
        hint: 'commit the reversal there, which is staged',
      })
    } else if (rewritten && rewritten.commits.size > 0) {
      result = withCommits(workspace, result, gitDir, rewritten)
      notices.push({ message: `rewrote ${count(rewritten.commits.size, 'commit')} without ${listed(workspace, own)}` })
    }
  }
  return { tree: result, notices }
}

/** Whether the head's index has this file, which the working files may no longer have. */
export function isStaged({ store, layout, state: { head } }: Workspace, key: Key): boolean {
  const gitDir = checkoutFinder(store, layout, head)(key)
  const index = gitDir ? readIndex(store, head.at(child(gitDir, 'index'))) : undefined
  return Boolean(gitDir && index?.paths.has(below(key, checkoutOf(store, layout, head, gitDir))))
}

/** Stages at `paths` what the base has staged there. */
function unstage({ store, state }: Workspace, tree: Tree, gitDir: Key, paths: BytePath[]): Tree {
  const key = child(gitDir, 'index')
  const [original, file] = [state.base.at(key), tree.at(key)]
  if (file?.type !== 'file' || sameIndex(store, original, file)) return tree
  const [base, index] = [readIndex(store, original), readIndex(store, file)]
  if (!base || !index) return tree
  const changed = [...new Set([...base.paths.keys(), ...index.paths.keys()])].filter(
    (path) =>
      paths.some((each) => isWithin(path, each)) && staged(base.paths.get(path)) !== staged(index.paths.get(path)),
  )
  // A sparse index lists a hidden directory as one entry, and cannot have entries below that.
  const collapsed = [...base.paths.keys(), ...index.paths.keys()].filter((path) => path.endsWith('/'))
  const shown = changed.filter((path) => !collapsed.some((each) => path.startsWith(each)))
  if (shown.length === 0) return tree
  for (const path of shown) {
    const entries = base.paths.get(path)
    if (entries) index.paths.set(path, entries.map(withoutCache))
    else index.paths.delete(path)
  }
  // Keep the index's modification time, because Git uses it to decide which entries to distrust.
  return new Draft(tree).set(key, { ...file, stamp: '', ...store.write(formatIndex(index)) }).finish()
}

/**
 * Rewrites the checked-out commits that only this workspace has. If they change `paths` but must not be rewritten, it
 * returns the reason.
 */
async function rewrite(
  workspace: Workspace,
  tree: Tree,
  gitDir: Key,
  paths: BytePath[],
): Promise<Rewritten | string | undefined> {
  const { store, layout, state } = workspace
  const common = commonDirOf(gitDir)
  const { branch, commit } = positionOf(store, tree, gitDir)
  const [before, now] = [readRefs(store, state.base.subtree(common)), readRefs(store, tree.subtree(common))]
  const remote = [...now].flatMap(([name, id]) => (name.startsWith('refs/remotes/') ? id : []))
  const kept = [...before.values(), positionOf(store, state.base, gitDir).commit ?? [], ...remote]
    .flat()
    .filter((id) => !id.startsWith('ref: '))
  if (!commit || kept.includes(commit)) return undefined
  return withNewObjects(workspace, gitDir, async (git) => {
    const rewritten = await withoutChangesTo(git, paths, commit, kept)
    if (rewritten.commits.size === 0) return undefined
    if (operationInProgress(tree.subtree(gitDir))) return 'Git is in the middle of an operation'
    if (usesReftable(tree.subtree(common))) return 'pawl cannot write refs in the reftable format'
    const pointers = gitDir === layout.gitDir ? [] : pointersAround(store, layout, tree, gitDir)
    if (pointers.some((id) => rewritten.commits.has(id))) return 'a submodule points to one of them'
    const old = branch && before.get(branch)
    return old && !(await leadsTo(git, old, commit)) ? 'they replace commits of yours' : rewritten
  })
}

async function leadsTo(git: Git, ancestor: string, commit: string): Promise<boolean> {
  return (await git(['rev-list', '-1', ancestor, `^${commit}`])) === ''
}

/** Adds the new commits to the repository, and puts them in the place of the old ones in its refs and reflogs. */
function withCommits({ store }: Workspace, tree: Tree, gitDir: Key, { commits, files }: Rewritten): Tree {
  const common = commonDirOf(gitDir)
  const draft = new Draft(tree)
  for (const [path, bytes] of files) {
    const key = child(common, `objects/${path}`)
    if (!tree.at(key)) draft.set(key, { ...newFile(store, bytes, tree.at(child(common, 'HEAD'))), mode: 0o444 })
  }
  const moved = [...readRefs(store, tree.subtree(common))].flatMap(([name, id]) =>
    /^refs\/(heads|tags)\//.test(name) && commits.has(id) ? [[name, commits.get(id)] as const] : [],
  )
  const logs = [child(gitDir, 'logs/HEAD'), ...moved.map(([name]) => child(common, `logs/${name}`))]
  for (const key of [child(gitDir, 'HEAD'), ...logs]) {
    const text = readText(store, tree.at(key))
    const replaced = text.replace(/\b[0-9a-f]{40,64}\b/g, (id) => commits.get(id) ?? id)
    if (replaced !== text) draft.set(key, newFile(store, replaced, tree.at(key)))
  }
  const result = draft.finish()
  const repository = result.at(common)
  if (repository?.type !== 'dir') return tree
  return new Draft(result)
    .set(common, directory(writeRefs(store, repository.tree, new Map(moved)), repository))
    .finish()
}
