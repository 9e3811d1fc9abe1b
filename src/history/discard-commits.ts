// A change that was staged or committed lives in Git as well as in its file. `discard PATH` takes it out of both, or
// the next apply would deliver it.

import { type Git, linesOf, type Reversal, type Rewritten, withoutChangesTo } from '../git/index.ts'
import { toPawlError } from '../model/errors.ts'
import { type BytePath, below, child, readable, toText } from '../model/paths.ts'
import { abridge, count } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import { withNewObjects } from '../review/index.ts'
import { listed } from '../runtime/index.ts'
import { commonDirOf, editGitDir, isInGit } from '../tree/git/directory.ts'
import { operationInProgress } from '../tree/git/operations.ts'
import { findReflog, positionOf, readRefs, writeRefs } from '../tree/git/refs.ts'
import { pointersAround } from '../tree/git/submodules.ts'
import { checkoutFinder, checkoutOf } from '../tree/git/work-trees.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'
import { discardFromIndex, withObjects } from './discard-staged.ts'
import { stashNotices } from './discarded-stashes.ts'

const BRANCH_OR_TAG = /^refs\/(heads|tags)\//

/**
 * Returns `tree`, with the changes at `keys` taken out of the index and the new commits of their repositories. A key
 * that is in `reversals` loses only that part of its changes.
 */
export async function discardFromGit(
  workspace: Workspace,
  tree: Tree,
  keys: Key[],
  reversals = new Map<Key, Reversal>(),
): Promise<{ tree: Tree; notices: Notice[] }> {
  const { store, layout } = workspace
  const checkoutAround = checkoutFinder(store, layout, tree)
  const files = keys.filter((key) => !isInGit(`${key}/`))
  const notices: Notice[] = []
  let result = tree
  for (const gitDir of new Set(files.map(checkoutAround))) {
    if (!gitDir || !tree.at(child(gitDir, 'HEAD'))) continue
    const own = files.filter((key) => checkoutAround(key) === gitDir)
    const top = checkoutOf(store, layout, tree, gitDir)
    const paths = own.map((key) => below(key, top))
    const parts = new Map([...reversals].flatMap(([key, part]) => (own.includes(key) ? [[below(key, top), part]] : [])))
    const unstaged = await discardFromIndex(workspace, result, gitDir, paths, parts)
    result = unstaged.tree
    notices.push(...unstaged.notices)
    // The files must be discarded even if the repository is damaged.
    const rewritten = await rewrite(workspace, result, gitDir, paths, parts).catch(
      (error) => `they could not be read (${toPawlError(error).message})`,
    )
    if (rewritten && typeof rewritten !== 'string' && rewritten.commits.size > 0)
      result = withCommits(workspace, result, gitDir, rewritten)
    const what = `${parts.size > 0 ? 'the discarded hunks of ' : ''}${listed(workspace, own)}`
    if (rewritten) notices.push(...noticesOf(rewritten, what))
    notices.push(...(await stashNotices(workspace, result, gitDir, own)))
  }
  return { tree: result, notices }
}

function noticesOf(rewritten: Rewrite | string, files: string): Notice[] {
  const failure = (reason: string): Notice => ({
    code: 'partly-discarded',
    message: `could not take ${files} out of the workspace's commits, because ${reason}`,
    hint: 'commit the reversal there, which is staged',
  })
  if (typeof rewritten === 'string') return [failure(rewritten)]
  const { commits, hasChangesLeft, isTangled, left } = rewritten
  const names = left.map((name) => readable(name.replace(BRANCH_OR_TAG, '')))
  const notices: Notice[] = []
  if (commits.size > 0)
    notices.push({ code: 'commits-rewritten', message: `rewrote ${count(commits.size, 'commit')} without ${files}` })
  if (hasChangesLeft) notices.push(failure('some are pushed, merged or yours'))
  if (isTangled)
    notices.push({
      code: 'partly-discarded',
      message: `a commit of the workspace keeps ${files}, because it changed those lines together with others`,
    })
  if (names.length > 0) {
    notices.push({
      code: 'partly-discarded',
      message: `the change to ${files} is still in ${abridge(names, 3)}`,
      hint: 'move or delete that branch or tag in the workspace, or apply will bring the change with it',
    })
  }
  return notices
}

interface Rewrite extends Rewritten {
  /** The branches and tags that go on leading to a commit that was rewritten. */
  left: string[]
}

/**
 * Rewrites the checked-out commits that only this workspace has, and the branches built on them. If they change `paths`
 * but must not be rewritten, it returns the reason.
 */
async function rewrite(
  workspace: Workspace,
  tree: Tree,
  gitDir: Key,
  paths: BytePath[],
  parts: Map<BytePath, Reversal>,
): Promise<Rewrite | string | undefined> {
  const { store, layout, state } = workspace
  const common = commonDirOf(gitDir)
  const { branch, commit } = positionOf(store, tree, gitDir)
  const since = positionOf(store, state.base, gitDir).commit
  if (!commit || commit === since) return undefined
  const [before, now] = [readRefs(store, state.base.subtree(common)), readRefs(store, tree.subtree(common))]
  const remote = [...now].flatMap(([name, id]) => (name.startsWith('refs/remotes/') ? id : []))
  const kept = [...before.values(), since ?? [], ...remote].flat().filter((id) => !id.startsWith('ref: '))
  const others = [...now].filter(
    ([name, id]) => BRANCH_OR_TAG.test(name) && name !== branch && !id.startsWith('ref: ') && !kept.includes(id),
  )
  const checkedOut = checkedOutBranches(workspace, tree, common)
  return withNewObjects(workspace, gitDir, async (git) => {
    const tips: [string, ...string[]] = [commit]
    for (const [name, id] of others) {
      const isFree = name.startsWith('refs/heads/') && !checkedOut.includes(name)
      if (isFree && (await newCommits(git, id, [commit, ...kept], paths)).length === 0) tips.push(id)
    }
    const rewritten = await withoutChangesTo(git, paths, { tips, kept, since }, parts)
    if (rewritten.commits.size === 0) return { ...rewritten, left: [] }
    if (operationInProgress(store, tree.subtree(gitDir))) return 'Git is in the middle of an operation'
    const pointers = gitDir === layout.gitDir ? [] : pointersAround(store, layout, tree, gitDir)
    if (pointers.some((id) => rewritten.commits.has(id))) return 'a submodule points to one of them'
    const old = branch && before.get(branch)
    if (old && !(await leadsTo(git, old, commit))) return 'they replace commits of yours'
    const left: string[] = []
    for (const [name, id] of others) {
      if (rewritten.commits.has(id) && !checkedOut.includes(name)) continue
      if ((await newCommits(git, id, kept)).some((each) => rewritten.commits.has(each))) left.push(name)
    }
    return { ...rewritten, left }
  })
}

/** The branches that the work trees of a repository have checked out. */
function checkedOutBranches({ store }: Workspace, tree: Tree, common: Key): string[] {
  const linked = [...tree.subtree(child(common, 'worktrees')).entries.keys()]
  return [common, ...linked.map((name) => child(common, `worktrees/${name}`))].flatMap(
    (gitDir) => positionOf(store, tree, gitDir).branch ?? [],
  )
}

/** The commits that lead to `tip` but to none of `known`. Given `paths`, only those that change one of them. */
async function newCommits(git: Git, tip: string, known: string[], paths: BytePath[] = []): Promise<string[]> {
  const input = `${[tip, ...known.map((id) => `^${id}`)].join('\n')}\n`
  const pathspecs = paths.map((path) => `:(literal)${toText(path)}`)
  return linesOf(
    await git(['rev-list', '--full-history', '--ignore-missing', '--stdin', '--', ...pathspecs], { input }),
  )
}

async function leadsTo(git: Git, ancestor: string, commit: string): Promise<boolean> {
  return (await git(['rev-list', '-1', ancestor, `^${commit}`])) === ''
}

/** Adds the new commits to the repository, and puts them in the place of the old ones in its refs and reflogs. */
function withCommits(workspace: Workspace, tree: Tree, gitDir: Key, { commits, files, left }: Rewrite): Tree {
  const { store } = workspace
  const common = commonDirOf(gitDir)
  const moved = [...readRefs(store, tree.subtree(common))].flatMap(([name, id]) =>
    BRANCH_OR_TAG.test(name) && commits.has(id) && !left.includes(name) ? name : [],
  )
  const replace = (text: string): string => text.replace(/\b[0-9a-f]{40,64}\b/g, (id) => commits.get(id) ?? id)
  const replaceIn = (names: string[]) => (own: Tree) =>
    writeRefs(store, own, {
      refs: new Map(names.map((name) => [name, replace(readRefs(store, own).get(name) ?? '')])),
      logs: new Map(names.map((name) => [name, findReflog(store, own, name)?.map(replace)])),
    })
  const result = editGitDir(withObjects(workspace, tree, gitDir, files), gitDir, replaceIn(['HEAD']))
  return editGitDir(result, common, replaceIn(moved))
}
