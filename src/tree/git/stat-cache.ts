// Git's index caches the `lstat` of each file, and `git diff-index` takes a file whose `lstat` differs for changed. So
// after pawl has written files, it brings the cache up to date, as `git checkout` does.
import { createHash } from 'node:crypto'
import type { CachedStat } from '../../model/metadata.ts'
import { below, child, nameOf, parentOf } from '../../model/paths.ts'
import { inSlices, type Sliced } from '../../model/slices.ts'
import { MiB } from '../../model/units.ts'
import { type Blobs, chunksIn, unlessGone } from '../content.ts'
import { Draft } from '../draft.ts'
import { editsBetween } from '../edits.ts'
import { type Layout, SNAPSHOT_ZONES } from '../layout.ts'
import type { Entry, FileEntry, Key, Tree } from '../tree.ts'
import { commonDirOf, isGitDir, isInGit, readText } from './directory.ts'
import { type IndexEntry, parsingIndex, STAGE, STAT } from './index-file.ts'
import { cachedTime, OtherCopy } from './known-clean.ts'
import { joinedIndex } from './split-index.ts'
import { checkoutFinder, checkoutOf } from './work-trees.ts'

/** Up to this much, hashing files to search for their ids is quicker than parsing a large index. */
const FEW = { files: 32, bytes: MiB }
/** The times of an entry whose cache a merge has cleared. */
const NO_TIMES = Buffer.alloc(STAT.device)
const SECOND = 1_000_000_000n

export interface Written {
  blobs: Blobs
  layout: Layout
  /** What the real files hold now. */
  tree: Tree
  /** The trees that the files came from. Their indexes know the ids of the files that Git converts. */
  sources: Tree[]
  /** One more such tree, for a workspace: its base. What Git was certain of there is not checked again. */
  trusted?: Tree
  /** The files that were written, as `writtenFiles` lists them. */
  keys: Key[]
  /** Stats the real files. Gives null for a missing one. */
  stat(keys: Key[]): Promise<(CachedStat | null)[]>
}

/** The files and links that get a new inode or time when the project goes from `before` to `after`. */
export function writtenFiles(before: Tree, after: Tree): Key[] {
  const keys: Key[] = []
  for (const zone of SNAPSHOT_ZONES) {
    for (const edit of editsBetween(zone, before.at(zone), after.at(zone), { layer: true, times: true }))
      if (edit.op === 'file' || edit.op === 'place') keys.push(edit.path)
  }
  return keys
}

export function isIndex(key: Key): boolean {
  return nameOf(key) === 'index' && isInGit(key)
}

/**
 * Returns `tree` with indexes that cache the present `lstat` of each written file that has its staged content. Returns
 * `tree` itself if no index has to change.
 */
export async function withFreshStats(written: Written): Promise<Tree> {
  const { blobs, layout, tree, keys } = written
  const checkouts = new Map<Key, Key[]>()
  const checkoutAround = checkoutFinder(blobs, layout, tree)
  for (const key of keys) {
    const gitDir = isIndex(key) ? parentOf(key) : isInGit(key) ? undefined : checkoutAround(key)
    if (gitDir && !checkouts.get(gitDir)?.push(key)) checkouts.set(gitDir, [key])
  }
  const draft = new Draft(tree)
  for (const [gitDir, files] of checkouts) {
    if (!isGitDir(gitDir, tree.subtree(gitDir))) continue
    const index = joinedIndex(blobs, tree.subtree(gitDir))
    if (index?.type !== 'file') continue
    const fresh = await refreshed({ ...written, keys: files }, gitDir, index)
    if (fresh) draft.set(child(gitDir, 'index'), fresh)
  }
  return draft.finish()
}

async function refreshed(written: Written, gitDir: Key, file: FileEntry): Promise<FileEntry | undefined> {
  const { blobs, layout, tree, keys } = written
  const config = readText(blobs, tree.at(child(commonDirOf(gitDir), 'config')))
  const algorithm = /objectformat *= *sha256/i.test(config) ? 'sha256' : 'sha1'
  const idOf = (key: Key): string | undefined => unlessGone(() => blobId(blobs, algorithm, tree.at(key)))
  const original = blobs.read(file)
  const bytes = Buffer.from(original)
  const loaded = new Map([[file.content, original]])
  const trusted = written.trusted && OtherCopy.in(blobs, written.trusted, gitDir, loaded)
  const copies = [...new Set(written.sources)].flatMap((source) => OtherCopy.in(blobs, source, gitDir, loaded) ?? [])
  if (trusted) copies.push(trusted)
  const mayKnow = (copy: OtherCopy, key: Key): boolean => {
    const entry = tree.at(key)
    return entry?.type === 'file' && copy.mayKnow(key, entry)
  }
  const mayBeStaged = (key: Key): boolean => {
    if (isIndex(key)) return bytes.includes(NO_TIMES)
    const id = sizeOf(tree.at(key)) > FEW.bytes ? '' : idOf(key)
    return (id !== undefined && bytes.includes(id, 0, 'hex')) || copies.some((copy) => mayKnow(copy, key))
  }
  if (keys.length <= FEW.files && !keys.some(mayBeStaged)) return undefined

  const index = await inSlices(parsingIndex(bytes))
  if (!index) return undefined
  const top = checkoutOf(blobs, layout, tree, gitDir)
  const paths = new Set(keys.map((key) => below(key, top)))
  const candidates: [Key, IndexEntry][] = []
  for (const [path, [entry]] of index.paths) {
    if (!entry || entry.flags & STAGE || entry.extended) continue
    const isStale = paths.has(path) || NO_TIMES.compare(entry.stat, 0, NO_TIMES.length) === 0
    if (isStale && sizeOf(tree.at(child(top, path))) >= 0) candidates.push([child(top, path), entry])
  }
  const stats = candidates.length > 0 ? await written.stat(candidates.map(([key]) => key)) : []
  const verdictOf = (copy: OtherCopy | undefined, key: Key, { id }: IndexEntry): string | undefined => {
    const known = tree.at(key)
    return known?.type === 'file' ? copy?.verdictOn(top, below(key, top), known, id) : undefined
  }
  let hasChanged = false
  // The entry's `stat` is a part of `bytes`, so the index keeps its version and its extensions.
  const update = (entry: IndexEntry, stat: CachedStat): void => {
    cacheOf(entry, stat).copy(entry.stat)
    hasChanged = true
  }
  // Parsing another index pays only where it saves hashing many files.
  if (candidates.length > FEW.files) await trusted?.parse()
  const unmatched: [Key, IndexEntry, CachedStat][] = []
  function* updating(): Sliced<void> {
    for (const [at, [key, entry]] of candidates.entries()) {
      const [stat, known] = [stats[at], tree.at(key)]
      // A file with another time or size has been written again since.
      if (!stat || stat.mtime !== known?.mtime || stat.size !== sizeOf(known)) continue
      if (cacheOf(entry, stat).equals(entry.stat)) continue
      if (verdictOf(trusted, key, entry) === 'certain' || idOf(key) === entry.id) update(entry, stat)
      else unmatched.push([key, entry, stat])
      yield
    }
  }
  await inSlices(updating())

  // These files are either changed or converted. Another copy may have had other filters, or a forged index, so Git
  // must have the last word. It compares the content of each file that is no older than the index ("racy Git").
  let { mtime } = file
  for (const copy of copies) {
    if (unmatched.length > FEW.files || unmatched.some(([key]) => mayKnow(copy, key))) await copy.parse()
  }
  for (const [key, entry, stat] of unmatched) {
    const seconds = BigInt(stat.mtime) / SECOND
    // Git makes no such comparison for an index from time 0, and it keeps 32 bits of a time.
    if (
      seconds < 1n ||
      BigInt(mtime) < SECOND ||
      seconds >= 2n ** 32n ||
      !copies.some((copy) => verdictOf(copy, key, entry))
    )
      continue
    update(entry, stat)
    if (seconds * SECOND < BigInt(mtime)) mtime = String(seconds * SECOND)
  }
  if (!hasChanged) return undefined
  const end = bytes.length - index.hashBytes
  createHash(algorithm).update(bytes.subarray(0, end)).digest().copy(bytes, end)
  // The index must not get a later time, because Git uses it to decide which entries to distrust.
  return { ...file, mtime, stamp: '', ...blobs.write(bytes) }
}

/** Negative for anything but a file or a link. */
function sizeOf(entry: Entry | undefined): number {
  return entry?.type === 'file' ? entry.size : entry?.type === 'link' ? entry.target.length : -1
}

/** The id that Git gives to a file's content or a link's target, if no filter converts it. */
export function blobId(blobs: Blobs, algorithm: string, entry: Entry | undefined): string | undefined {
  if (!entry || entry.type === 'dir') return undefined
  const hash = createHash(algorithm).update(`blob ${sizeOf(entry)}\0`)
  for (const chunk of entry.type === 'link' ? [Buffer.from(entry.target, 'latin1')] : chunksIn(blobs, entry))
    hash.update(chunk)
  return hash.digest('hex')
}

function cacheOf(entry: IndexEntry, stat: CachedStat): Buffer {
  const cache = Buffer.from(entry.stat)
  const put = (at: number, value: bigint | number | string): number =>
    cache.writeUInt32BE(Number(BigInt.asUintN(32, BigInt(value))), at)
  for (const time of ['ctime', 'mtime'] as const) cachedTime(stat[time]).copy(cache, STAT[time])
  for (const field of ['inode', 'uid', 'gid', 'size'] as const) put(STAT[field], stat[field])
  return cache
}
