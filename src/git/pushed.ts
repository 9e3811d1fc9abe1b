// Works with a branch that was pushed. Others may have it, so a new commit goes on top and replaces nothing.
import { randomUUID } from 'node:crypto'
import { lstatSync, mkdirSync, readFileSync, readlinkSync } from 'node:fs'
import { Beneath } from '../linux/beneath.ts'
import { removeTree } from '../linux/directories.ts'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, native, toText } from '../model/paths.ts'
import type { Store } from '../store/index.ts'
import { Draft } from '../tree/draft.ts'
import type { BlobChange } from '../tree/git/move-index.ts'
import { type Layout, PROJECT, pathOf } from '../tree/layout.ts'
import { type Entry, type Key, Tree } from '../tree/tree.ts'
import { type Git, gitIn, linesOf } from './git.ts'

const [ABSENT, GITLINK] = ['000000', '160000']

/** A path that differs between two commits, with its modes and objects in both. */
export interface Difference {
  path: BytePath
  modes: [string, string]
  ids: [string, string]
}

/** False also if the repository lacks `commit`. */
export async function isAncestor(git: Git, commit: string, of: string): Promise<boolean> {
  return (await mergeBase(git, commit, of)) === commit
}

export async function mergeBase(git: Git, a: string, b: string): Promise<string | undefined> {
  return linesOf(await git(['merge-base', a, b], { accept: [1, 128] }))[0]
}

/** Without `from`, every path of `to` differs. */
export async function differences(git: Git, from: string | undefined, to: string): Promise<Difference[]> {
  const start = from ?? (await git(['mktree'])).trim()
  const listing = await git(['diff-tree', '-r', '-z', '--no-renames', '--ignore-submodules=none', start, to])
  return [...listing.matchAll(/:(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]+)\0/g)].map(
    ([, before = '', after = '', old = '', id = '', path = '']) => ({ path, modes: [before, after], ids: [old, id] }),
  )
}

/** What `to` has at each path at which it differs from `from`. */
export async function blobChanges(git: Git, from: string | undefined, to: string): Promise<BlobChange[]> {
  const changed = await differences(git, from, to)
  return changed.map(({ path, modes, ids }) => ({ path, id: ids[1], mode: Number.parseInt(modes[1], 8) }))
}

/**
 * Stages the pushed branch's changes that a workspace's files cannot carry into a commit: submodules, and files that
 * are left out, as those that Git ignores are. The new commit would otherwise revert them. Only the changes that the
 * commit `since` lacks are looked at.
 */
export async function keepFromBranch(
  git: Git,
  since: string | undefined,
  tip: string,
  isKept: (change: Difference) => boolean,
): Promise<void> {
  const kept = (await differences(git, since && (await mergeBase(git, since, tip)), tip)).filter(isKept)
  const input = kept.map(({ path, modes, ids }) => `${modes[1]} ${ids[1]}\t${path}\0`).join('')
  if (input) await git(['update-index', '-z', '--index-info'], { input })
}

export function isSubmodule({ modes }: Difference): boolean {
  return modes.includes(GITLINK)
}

/** The parents of a commit on top of `tip`, for a workspace that is at `parent`. Neither is an ancestor of the other. */
export async function parentsOn(git: Git, tip: string, parent: string | undefined): Promise<string[]> {
  const shared = parent && (await mergeBase(git, parent, tip))
  if (!parent || shared === parent) return [tip]
  return shared === tip ? [parent] : [tip, parent]
}

export interface Checkouts {
  store: Store
  /** Where the repository is on this machine. */
  layout: Layout
  env: NodeJS.ProcessEnv
  /** The workspace's files, from which an entry takes what Git does not record, such as its owner. */
  like: Tree
}

/** Stores the files that differ between two commits, as Git checks them out. Returns both versions. */
export async function changedFiles(request: Checkouts, from: string | undefined, to: string): Promise<[Tree, Tree]> {
  const { store, layout, env, like } = request
  const scratch = store.path('tmp', randomUUID())
  const [project, GIT_DIR] = [toText(layout.project), toText(pathOf(layout, layout.gitDir))]
  const changed = await differences(gitIn(project, env, { GIT_DIR }), from, to)
  const side = async (commit: string | undefined, at: 0 | 1): Promise<Tree> => {
    const paths = changed.flatMap(({ path, modes }) => ([ABSENT, GITLINK].includes(modes[at]) ? [] : path))
    if (!commit || paths.length === 0) return Tree.empty
    const workTree = child(scratch, String(at))
    mkdirSync(native(workTree), { recursive: true })
    const location = { GIT_DIR, GIT_INDEX_FILE: `${toText(workTree)}.index` }
    await gitIn(project, env, location)(['read-tree', commit])
    const git = gitIn(toText(workTree), env, { ...location, GIT_WORK_TREE: toText(workTree) }, project)
    await git(['checkout-index', '-z', '--stdin'], { input: paths.map((path) => `${path}\0`).join('') })
    const draft = new Draft(Tree.empty)
    Beneath.with(workTree, (files) => {
      for (const path of paths) {
        const key: Key = child(PROJECT, path)
        draft.set(key, checkedOut(store, files.at(path), like.at(key)))
      }
    })
    return draft.finish()
  }
  try {
    return [await side(from, 0), await side(to, 1)]
  } finally {
    await removeTree(scratch)
  }
}

/** Stores a file that Git checked out. Git knows only whether it is executable, so the rest of its mode is `like`'s. */
export function checkedOut(store: Store, path: BytePath, like: Entry | undefined): Entry | undefined {
  const stats = tolerate(VANISHED, () => lstatSync(native(path)))
  if (!stats || stats.isDirectory()) return like?.type === 'dir' ? like : undefined
  const common = { mtime: '0', owner: like?.owner }
  if (stats.isSymbolicLink())
    return { type: 'link', mode: 0o777, ...common, target: readlinkSync(native(path), 'latin1') }
  const mode = like?.type === 'file' && (like.mode & 0o100) === (stats.mode & 0o100) ? like.mode : stats.mode & 0o777
  return { type: 'file', mode, ...common, stamp: '', ...store.write(readFileSync(native(path))) }
}
