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
import { checkoutFinder, checkoutOf } from './work-trees.ts'

/** Up to this much, hashing files to search for their ids is quicker than parsing a large index. */
const FEW = { files: 32, bytes: MiB }
/** The times of an entry whose cache a merge has cleared. */
const NO_TIMES = Buffer.alloc(STAT.device)

export interface Written {
  blobs: Blobs
  layout: Layout
  /** What the real files hold now. */
  tree: Tree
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
    const index = tree.at(child(gitDir, 'index'))
    if (index?.type !== 'file' || !isGitDir(gitDir, tree.subtree(gitDir))) continue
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
  const bytes = Buffer.from(blobs.read(file))
  const mayBeStaged = (key: Key): boolean => {
    if (isIndex(key)) return bytes.includes(NO_TIMES)
    const id = sizeOf(tree.at(key)) > FEW.bytes ? '' : idOf(key)
    return id !== undefined && bytes.includes(id, 0, 'hex')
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
  function* updating(): Sliced<boolean> {
    let hasChanged = false
    for (const [at, [key, entry]] of candidates.entries()) {
      const [stat, known] = [stats[at], tree.at(key)]
      // A file with another time or size has been written again since.
      if (!stat || stat.mtime !== known?.mtime || stat.size !== sizeOf(known)) continue
      const cache = cacheOf(entry, stat)
      // The entry's `stat` is a part of `bytes`, so the index keeps its version and its extensions.
      if (!cache.equals(entry.stat) && idOf(key) === entry.id) hasChanged = cache.copy(entry.stat) > 0
      yield
    }
    return hasChanged
  }
  if (!(await inSlices(updating()))) return undefined
  const end = bytes.length - index.hashBytes
  createHash(algorithm).update(bytes.subarray(0, end)).digest().copy(bytes, end)
  // Keep the index's modification time, because Git uses it to decide which entries to distrust.
  return { ...file, stamp: '', ...blobs.write(bytes) }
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
  for (const time of ['ctime', 'mtime'] as const) {
    put(STAT[time], BigInt(stat[time]) / 1_000_000_000n)
    put(STAT[time] + 4, BigInt(stat[time]) % 1_000_000_000n)
  }
  for (const field of ['inode', 'uid', 'gid', 'size'] as const) put(STAT[field], stat[field])
  return cache
}
