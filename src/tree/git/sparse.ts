// Handles sparse checkouts, which leave tracked files out of the work tree and mark them skip-worktree in the index.
import { createHash } from 'node:crypto'
import { AGENT_DIRECTORY } from '../../model/agent-files.ts'
import { type BytePath, child, isWithin, parentOf } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { topDifferences, walk } from '../diff.ts'
import { Draft } from '../draft.ts'
import { type Entry, type Key, same, type Tree, treeOf } from '../tree.ts'
import { unmarked } from './closed-entries.ts'
import { GITLINK, type Index, type IndexEntry, modeOf, SKIP_WORKTREE } from './index-file.ts'

/** Paths that Git itself would never track. They are filtered out, since a workspace can write any index. */
const BAD_PATH = /(^|\/)(\.{0,2}|\.git)(\/|$)/i
const SETTINGS = ['info/sparse-checkout', 'config.worktree']

/** The files of a work tree, with its whole index. */
export interface Checkout {
  files: Tree
  index: Index
}

/** Every save asks, and an index can have megabytes. */
const indexVersions = new WeakMap<Entry, number>()

/**
 * A quick test of whether a checkout could have skip-worktree entries. Only an index of version 3 or later can hold
 * that bit. A split index keeps its entries in another file, so a sparse-checkout file counts too.
 */
export function mayHideFiles(blobs: Blobs, gitDir: Tree): boolean {
  const index = gitDir.at('index')
  if (index?.type !== 'file') return false
  if (gitDir.at('info/sparse-checkout')) return true
  const version = indexVersions.get(index) ?? blobs.read(index)[7] ?? 0
  indexVersions.set(index, version)
  return version > 2
}

export function sameSparseSettings(a: Tree, b: Tree): boolean {
  return SETTINGS.every((name) => same(a.at(name), b.at(name)))
}

/** The index entries of hidden files: those that are missing and skip-worktree, so Git reports no deletion. */
export function hiddenIn({ files, index }: Checkout): Map<BytePath, IndexEntry> {
  const hidden = new Map<BytePath, IndexEntry>()
  for (const [path, [entry]] of index.paths)
    if (entry && isSkipped(entry) && !files.at(path) && !BAD_PATH.test(path)) hidden.set(path, entry)
  return hidden
}

/** Whether a path is in `.agent/`. Those files are reviewed, so they must not be taken straight from Git's objects. */
export function needsReview(path: BytePath): boolean {
  return isWithin(path.toLowerCase(), AGENT_DIRECTORY)
}

export function sameBlob(a: IndexEntry | undefined, b: IndexEntry): boolean {
  return a?.id === b.id && modeOf(a) === modeOf(b)
}

export interface Realigned extends Checkout {
  /** Hidden files whose content is only in Git's objects. They must be added to `files`. */
  toCheckOut: BytePath[]
  /** How many files the two checkouts disagreed about. */
  count: number
}

/**
 * Returns `head` with the same files hidden and shown as in `base`, undoing any widening or narrowing of the sparse
 * checkout. Changes to content stay.
 */
export function realign(blobs: Blobs, base: Checkout, head: Checkout, isReconfigured: boolean): Realigned {
  const [wasHidden, isHidden] = [hiddenIn(base), hiddenIn(head)]
  const files = new Draft(head.files, base.files)
  const paths = new Map(head.index.paths)
  const [toCheckOut, narrowed, widened]: [BytePath[], BytePath[], BytePath[]] = [[], [], []]
  for (const [path, [entry, ...conflicting]] of head.index.paths) {
    if (!entry || conflicting.length > 0) continue
    const old = base.index.paths.get(path)?.[0]
    const isUnchanged = sameBlob(old, entry)
    const markAsBefore = (): unknown => paths.set(path, [withSkip(entry, old !== undefined && isSkipped(old))])
    if (wasHidden.has(path)) {
      if (isHidden.has(path) || !isUnchanged || !holdsBlob(blobs, head.files.at(path), entry)) continue
      widened.push(path)
      files.set(path, undefined)
      markAsBefore()
    } else if (isHidden.has(path)) {
      narrowed.push(path)
      if (isUnchanged || modeOf(entry) === GITLINK || needsReview(path)) files.set(path, base.files.at(path))
      else toCheckOut.push(path)
      markAsBefore()
    } else if (isReconfigured && isSkipped(entry)) markAsBefore()
  }
  for (const [path, entry] of sweptAway(base, head, narrowed)) files.set(path, entry)
  return {
    files: withoutEmptied(files.finish(), base.files, widened),
    index: { ...head.index, paths },
    toCheckOut,
    count: narrowed.length + widened.length,
  }
}

/**
 * Yields the untracked files that narrowing the checkout removed. When a directory leaves the sparse cone, Git also
 * deletes the ignored files in it.
 */
function* sweptAway(base: Checkout, head: Checkout, narrowed: BytePath[]): Generator<[Key, Entry]> {
  const left = new Set<BytePath>()
  for (const path of narrowed) for (let at = parentOf(path); at !== ''; at = parentOf(at)) left.add(at)
  for (const { key, before, after } of topDifferences(base.files, head.files)) {
    if (after || !left.has(key)) continue
    for (const [path, entry] of walk(treeOf(before), key)) {
      const isLeaf = entry.type !== 'dir' || entry.tree.entries.size === 0
      if (isLeaf && !base.index.paths.has(path) && !head.index.paths.has(path)) yield [path, entry]
    }
  }
}

/** Removes the directories that only the widened checkout had. */
function withoutEmptied(files: Tree, base: Tree, removed: BytePath[]): Tree {
  const parents = new Set(removed.map(parentOf))
  for (const parent of parents) if (parent !== '') parents.add(parentOf(parent))
  const isEmptied = (key: Key): boolean =>
    parents.has(key) &&
    !base.at(key) &&
    [...files.subtree(key).entries.keys()].every((name) => isEmptied(child(key, name)))
  const draft = new Draft(files)
  for (const key of parents) if (isEmptied(key)) draft.set(key, undefined)
  return draft.finish()
}

/**
 * Whether `file` has the content and mode that the index entry records. A file that Git converts on checkout, for
 * example in its line ends, does not count as equal.
 */
function holdsBlob(blobs: Blobs, file: Entry | undefined, entry: IndexEntry): boolean {
  if (!file || file.type === 'dir') return file !== undefined && file.tree.entries.size === 0
  if (file.type === 'file' && (file.mode & 0o100) !== (modeOf(entry) & 0o100)) return false
  const bytes = file.type === 'file' ? blobs.read(file) : Buffer.from(file.target, 'latin1')
  const hash = createHash(entry.id.length === 40 ? 'sha1' : 'sha256')
  return hash.update(`blob ${bytes.length}\0`).update(bytes).digest('hex') === entry.id
}

/** Whether the entry has the skip-worktree bit. pawl's own mark on a closed file does not count. */
export function isSkipped(entry: IndexEntry): boolean {
  return (unmarked(entry).extended & SKIP_WORKTREE) !== 0
}

export function withSkip(entry: IndexEntry, skip: boolean): IndexEntry {
  if (isSkipped(entry) === skip) return entry
  const plain = unmarked(entry)
  return { ...plain, extended: plain.extended ^ SKIP_WORKTREE }
}
