// Handles sparse checkouts. Which files a checkout shows is its own setting, so changing that inside a workspace must
// not count as adding or deleting files.
import { lstatSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs'
import { posix } from 'node:path'
import { Beneath } from '../../linux/beneath.ts'
import { PawlError } from '../../model/errors.ts'
import { NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { nowNs } from '../../model/metadata.ts'
import { type BytePath, child, isWithin, nameOf, native, parentOf, toText } from '../../model/paths.ts'
import { count } from '../../model/units.ts'
import type { Notice } from '../../protocol/api.ts'
import type { Store } from '../../store/index.ts'
import { Draft } from '../../tree/draft.ts'
import { isOwnCheckout } from '../../tree/git/checkouts.ts'
import { parseConfig } from '../../tree/git/config.ts'
import { changedGitDirs, commonDirOf, newFile, readText } from '../../tree/git/directory.ts'
import { formatIndex, type Index, SKIP_WORKTREE, STAT } from '../../tree/git/index-file.ts'
import { type Checkout, hiddenIn, mayHideFiles, realign, sameSparseSettings, withSkip } from '../../tree/git/sparse.ts'
import { readIndex, staged } from '../../tree/git/staging.ts'
import { type Layout, PROJECT, pathOf } from '../../tree/layout.ts'
import { directory, type Entry, type Key, type Tree, treeOf } from '../../tree/tree.ts'
import { gitIn, linesOf } from '../git.ts'
import { objectsBeyond } from '../objects.ts'
import { type ScratchRepository, withScratchRepository } from './scratch-repository.ts'

export interface Sides {
  store: Store
  layout: Layout
  base: Tree
  head: Tree
  env: NodeJS.ProcessEnv
}

/** The base's and the head's checkout of a Git directory. Undefined if neither can have files that Git hides. */
export async function sparseCheckouts(
  sides: Sides,
  gitDir: Key,
): Promise<[base: Checkout, head: Checkout] | undefined> {
  const { store, base, head } = sides
  const workTree = workTreeOf(sides, gitDir)
  if (!workTree || ![base, head].some((tree) => mayHideFiles(store, tree.subtree(gitDir)))) return undefined
  const read = async (root: Tree): Promise<Checkout> => ({
    files: root.subtree(workTree),
    index: await wholeIndex(sides, gitDir, root),
  })
  return [await read(base), await read(head)]
}

/** The project's files that the head hides and the base has. They look deleted, but they are not. */
export async function newlyHidden(sides: Sides): Promise<Key[]> {
  const [base, head] = (await sparseCheckouts(sides, sides.layout.gitDir)) ?? []
  return base && head
    ? [...hiddenIn(head).keys()].flatMap((path) => (base.files.at(path) ? child(PROJECT, path) : []))
    : []
}

/**
 * Returns `head` with the files and the index that it would have if it had kept the host's sparse checkout, or lack of
 * one.
 */
export async function withHostCheckout(sides: Sides): Promise<{ head: Tree; notices: Notice[] }> {
  const { store, layout, base } = sides
  let { head } = sides
  let files = 0
  for (const { key, before, after } of changedGitDirs(base, head)) {
    const [old, fresh] = [treeOf(before), treeOf(after)]
    const workTree = before && after && isOwnCheckout(layout, key) && workTreeOf(sides, key)
    const top = workTree && head.at(workTree)
    const checkouts = top && (await sparseCheckouts({ ...sides, head }, key))
    if (!checkouts || top.type !== 'dir') continue
    const isReconfigured = !sameSparseSettings(old, fresh)
    if (!isReconfigured && hiddenIn(checkouts[0]).size > 0) continue
    const realigned = realign(store, ...checkouts, isReconfigured)
    if (realigned.count === 0 && !isReconfigured) continue
    const tree = new Draft(realigned.files, checkouts[0].files)
    for (const [path, entry] of await checkOut(sides, key, realigned.index, realigned.toCheckOut))
      tree.set(path, likeBefore(entry, checkouts[0].files.at(path)))
    const index = stagesTheSame(checkouts[0].index, realigned.index)
      ? old.at('index')
      : { ...newFile(store, formatIndex(realigned.index), fresh.at('index')), mtime: fresh.at('index')?.mtime ?? '0' }
    head = new Draft(head)
      .set(workTree, { ...top, tree: tree.finish() })
      .set(child(key, 'index'), index)
      .finish()
    files += realigned.count
  }
  const message = `the sparse checkout stays in the workspace; hiding or showing ${count(files, 'file')} there is not applied`
  return { head, notices: files > 0 ? [{ code: 'left-out', message }] : [] }
}

/** Finds the work tree of a Git directory. A submodule's config says where its files are. */
function workTreeOf({ store, layout, base }: Sides, gitDir: Key): Key | undefined {
  if (gitDir === layout.gitDir) return PROJECT
  if (nameOf(gitDir) === '.git') return parentOf(gitDir)
  const settings = ['config', 'config.worktree'].flatMap((name) =>
    parseConfig(readText(store, base.at(child(gitDir, name)))),
  )
  const relative = settings.find(({ section, name }) => section === '[core]' && name === 'worktree')?.value
  const key = relative && posix.join(gitDir, relative)
  return key && isWithin(key, PROJECT) ? key : undefined
}

/**
 * Reads an index with an entry for each file. Git has to expand a sparse index, which lists whole directories, or a
 * split one.
 */
async function wholeIndex(sides: Sides, gitDir: Key, root: Tree): Promise<Index> {
  const { entries } = root.subtree(gitDir)
  const parsed = readIndex(sides.store, entries.get('index'))
  if (parsed && !parsed.sparse) return parsed
  const parts = [...entries].filter(([name]) => name === 'index' || name.startsWith('sharedindex.'))
  const listing = await withObjects(sides, gitDir, parts, ({ git }) => git(['ls-files', '--stage', '-t', '-z']))
  const index: Index = { hashBytes: parsed?.hashBytes ?? 20, sparse: false, paths: new Map() }
  for (const line of linesOf(listing, '\0')) {
    const [, tag, mode = '', id = '', stage, path = ''] = /^(.) (\d+) (\w+) (\d)\t(.*)$/s.exec(line) ?? []
    const stat = Buffer.alloc(STAT.length)
    stat.writeUInt32BE(Number.parseInt(mode, 8), STAT.mode)
    const entry = { stat, id, flags: Number(stage) << 12, extended: tag === 'S' ? SKIP_WORKTREE : 0 }
    index.paths.set(path, parsed?.paths.get(path) ?? [...(index.paths.get(path) ?? []), entry])
    index.hashBytes = id.length / 2
  }
  return index
}

/** Has Git write out some files of an index, with the host's settings for line ends and filters. */
async function checkOut(sides: Sides, gitDir: Key, index: Index, paths: BytePath[]): Promise<[BytePath, Entry][]> {
  if (paths.length === 0) return []
  const { store, layout, env } = sides
  const shown = [...index.paths].map(([path, entries]) => [path, entries.map((each) => withSkip(each, false))] as const)
  return withObjects(sides, gitDir, [], async (scratch) => {
    writeFileSync(native(child(scratch.gitDir, 'index')), formatIndex({ ...index, paths: new Map(shown) }))
    const git = gitIn(
      toText(scratch.workTree),
      env,
      {
        GIT_DIR: toText(pathOf(layout, gitDir)),
        GIT_WORK_TREE: toText(scratch.workTree),
        GIT_INDEX_FILE: toText(child(scratch.gitDir, 'index')),
        GIT_OBJECT_DIRECTORY: toText(child(scratch.gitDir, 'objects')),
        GIT_NO_LAZY_FETCH: '1',
      },
      toText(layout.project),
    )
    await git(['checkout-index', '-z', '--stdin'], { input: paths.map((path) => `${path}\0`).join('') })
    return Beneath.with(scratch.workTree, (files) => paths.map((path) => [path, entryAt(store, files.at(path))]))
  })
}

/** Runs `use` in a scratch repository that has the workspace's objects, and the host's as an alternate. */
async function withObjects<T>(
  { store, layout, base, head, env }: Sides,
  gitDir: Key,
  parts: [string, Entry][],
  use: (scratch: ScratchRepository) => Promise<T>,
): Promise<T> {
  const common = commonDirOf(gitDir)
  const repository = base.subtree(common)
  const alternates = newFile(store, `${pathOf(layout, child(common, 'objects'))}\n`)
  const own = new Draft(objectsBeyond(repository, head.subtree(common)))
  const objects = directory(own.set('info/alternates', alternates).finish())
  try {
    return await withScratchRepository({ store, env, repository, parts: [...parts, ['objects', objects]] }, use)
  } catch (cause) {
    if (!(cause instanceof PawlError && cause.code === 'refused')) throw cause
    throw new PawlError(
      'refused',
      prose`cannot read what the sparse checkout hides: ${cause.message}.${NOTHING_CHANGED}`,
      {
        hint: 'run `git sparse-checkout disable` in the workspace, and try again',
        cause,
      },
    )
  }
}

function entryAt(store: Store, path: BytePath): Entry {
  const stats = lstatSync(native(path))
  if (stats.isSymbolicLink())
    return { type: 'link', mode: 0o777, mtime: nowNs(), target: readlinkSync(native(path), 'latin1') }
  return { ...newFile(store, readFileSync(native(path))), mode: stats.mode & 0o100 ? 0o755 : 0o644 }
}

/** Git knows only whether a file is executable, so the rest of its mode and its owner stay as they were. */
function likeBefore(entry: Entry, old: Entry | undefined): Entry {
  if (old?.type !== 'file' || entry.type !== 'file') return entry
  const executable = entry.mode & 0o100 ? (old.mode & 0o444) >> 2 : 0
  const mode = (entry.mode ^ old.mode) & 0o100 ? (old.mode & ~0o111) | executable : old.mode
  return { ...entry, mode, owner: old.owner }
}

function stagesTheSame(a: Index, b: Index): boolean {
  return (
    a.paths.size === b.paths.size &&
    [...a.paths].every(([path, entries]) => staged(entries) === staged(b.paths.get(path)))
  )
}
