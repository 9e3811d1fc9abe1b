// Compares and merges Git indexes by what is staged at each path. An index also caches `lstat` results, which are valid
// for only one copy of the files.
import { type BytePath, parentOf } from '../../model/paths.ts'
import { eachOf, type Sliced } from '../../model/slices.ts'
import { type Blobs, sha256 } from '../content.ts'
import { changedSide, each, type Side, type Three } from '../merge-types.ts'
import type { Entry, FileEntry } from '../tree.ts'
import { isMarked, unmarked } from './closed-entries.ts'
import { newFile } from './directory.ts'
import {
  formatIndex,
  formattingIndex,
  type Index,
  type IndexEntry,
  parseIndex,
  parsingIndex,
  STAT,
} from './index-file.ts'
import { isSkipped, withSkip } from './sparse.ts'

const REMEMBERED = 256
const meanings = new Map<string, string>()

export function readIndex(blobs: Blobs, file: Entry | undefined): Index | undefined {
  return file?.type === 'file' ? parseIndex(blobs.read(file)) : { hashBytes: 0, sparse: false, paths: new Map() }
}

export function staged(entries: IndexEntry[] | undefined): string | undefined {
  return entries
    ?.map(unmarked)
    .map((entry) => `${entry.stat.readUInt32BE(STAT.mode)} ${entry.id} ${entry.flags} ${entry.extended}`)
    .join()
}

function meaning(blobs: Blobs, file: Entry | undefined): string {
  const id = file?.type === 'file' ? file.content : ''
  if (!meanings.has(id)) {
    if (meanings.size >= REMEMBERED) meanings.clear()
    const paths = readIndex(blobs, file)?.paths
    meanings.set(id, paths ? sha256([...paths].map(([path, entries]) => `${path}\0${staged(entries)}`).join('\0')) : id)
  }
  return meanings.get(id) ?? id
}

/** Whether two indexes stage the same content. A refresh of the `lstat` cache alone is not a difference. */
export function sameIndex(blobs: Blobs, a: Entry | undefined, b: Entry | undefined): boolean {
  return (
    (a?.type === 'file' && b?.type === 'file' && a.content === b.content) || meaning(blobs, a) === meaning(blobs, b)
  )
}

/**
 * Merges three indexes path by path. Returns `conflict` if both sides changed a path and there is no `winner`, or if
 * both changed the index and a version cannot be parsed.
 */
export function mergeIndex(
  blobs: Blobs,
  files: Three<Entry | undefined>,
  winner?: Side,
): Entry | undefined | 'conflict' {
  if (sameIndex(blobs, files.base, files.theirs) || sameIndex(blobs, files.ours, files.theirs)) return files.ours
  const { base, ours, theirs } = each(files, (file) => readIndex(blobs, file))
  if (!base || !ours || !theirs || !files.theirs)
    return sameIndex(blobs, files.base, files.ours) ? files.theirs : 'conflict'
  const paths: Index['paths'] = new Map()
  for (const path of new Set([...ours.paths.keys(), ...theirs.paths.keys()])) {
    const entries = each({ base, ours, theirs }, (index) => index.paths.get(path))
    // Whether a sparse checkout hides a file is merged apart from what is staged for it.
    const skipped = each(entries, (stages) => stages?.some(isSkipped) ?? false)
    const content = each(entries, (stages) => staged(stages?.map((entry) => withSkip(entry, false))))
    const side = changedSide(content) ?? winner
    if (!side) return 'conflict'
    const trusted = (entry: IndexEntry): boolean => side === 'ours' && !isRacy(entry, files.ours)
    const taken = entries[side]?.map((entry) => (trusted(entry) ? entry : withoutCache(entry)))
    const skip = entries.ours && entries.theirs ? skipped[changedSide(skipped) ?? side] : skipped[side]
    if (taken) paths.set(path, taken.length === 1 ? taken.map((entry) => withSkip(entry, skip)) : taken)
  }
  if ((ours.sparse || theirs.sparse) && [...paths.keys()].some((path) => isInCollapsed(path, paths))) return 'conflict'
  const merged = { hashBytes: theirs.hashBytes, sparse: ours.sparse || theirs.sparse, paths }
  return newFile(blobs, formatIndex(merged), files.ours ?? files.theirs)
}

/** Whether `path` lies in a directory that a sparse index lists as one entry. Such a path must have no entry itself. */
function isInCollapsed(path: BytePath, paths: Index['paths']): boolean {
  for (let at = parentOf(path.replace(/\/$/, '')); at !== ''; at = parentOf(at)) if (paths.has(`${at}/`)) return true
  return false
}

/** A file's inode and its change time in nanoseconds, both in decimal. */
export interface Identity {
  inode: string
  ctime: string
}

export interface Copy {
  original: Entry
  copy: Identity
}

/**
 * Updates the index's `lstat` cache to match copies of the files, so that Git need not hash them all again. An entry is
 * updated only if Git would have trusted it for the original, whose `stamp` must match the entry's.
 */
export function* restampingIndex(
  blobs: Blobs,
  file: FileEntry,
  copyOf: (path: BytePath) => Copy | undefined,
): Sliced<Entry> {
  const index = yield* parsingIndex(blobs.read(file))
  if (!index) return file
  yield* eachOf(index.paths, ([path, entries]) => {
    const { original, copy } = copyOf(path) ?? {}
    for (const entry of entries) {
      const { stat } = entry
      if (copy && original?.type === 'file' && original.stamp === stampOf(entry)) {
        stat.writeUInt32BE(Number(copy.ctime.slice(0, -9)), STAT.ctime)
        stat.writeUInt32BE(Number(copy.ctime.slice(-9)), STAT.ctime + 4)
        stat.writeUInt32BE(Number(BigInt.asUintN(32, BigInt(copy.inode))), STAT.inode)
      }
    }
  })
  const bytes = yield* formattingIndex(index)
  yield
  // Keep the index's modification time, because Git uses it to decide which entries to distrust.
  return { ...newFile(blobs, bytes, file), mtime: file.mtime }
}

/** Whether Git would take a file as unmodified without reading it. */
export function isUnmodified(entry: IndexEntry, file: Entry, index: Entry | undefined): boolean {
  return file.type === 'file' && file.stamp === stampOf(entry) && !isRacy(entry, index)
}

function stampOf({ stat }: IndexEntry): string {
  const nanoseconds = String(stat.readUInt32BE(STAT.ctime + 4)).padStart(9, '0')
  return `${stat.readUInt32BE(STAT.inode)}:${stat.readUInt32BE(STAT.ctime)}${nanoseconds}`
}

function secondsOf(index: Entry | undefined): number {
  return Number(index?.mtime.slice(0, -9) ?? 0)
}

/**
 * Whether Git distrusts the entry's cache, because the file changed no earlier than the second in which the index was
 * written. Writing a newer index would wrongly make the entry trusted.
 */
function isRacy(entry: IndexEntry, index: Entry | undefined): boolean {
  return entry.stat.readUInt32BE(STAT.mtime) >= secondsOf(index)
}

export function withoutCache(entry: IndexEntry): IndexEntry {
  const stat = Buffer.alloc(STAT.length)
  entry.stat.copy(stat, STAT.mode, STAT.mode, STAT.mode + 4)
  if (isMarked(entry)) entry.stat.copy(stat, STAT.device, STAT.device, STAT.device + 4)
  return { ...entry, stat }
}
