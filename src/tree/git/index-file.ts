// Git's index, versions 2 to 4, as gitformat-index(5) describes it.
import { createHash } from 'node:crypto'
import type { BytePath } from '../../model/paths.ts'
import { atOnce, eachOf, SLICE_ITEMS, type Sliced } from '../../model/slices.ts'

export interface IndexEntry {
  /** Ten 32-bit fields. All but the mode are a cache of `lstat`. */
  stat: Buffer
  id: string
  /** Assume-valid and the stage. */
  flags: number
  /** Skip-worktree and intent-to-add. */
  extended: number
}

export interface Index {
  hashBytes: number
  sparse: boolean
  /** A path in conflict has an entry for each stage. */
  paths: Map<BytePath, IndexEntry[]>
}

/** Offsets within `IndexEntry.stat`. */
export const STAT = { ctime: 0, mtime: 8, device: 16, inode: 20, mode: 24, uid: 28, gid: 32, size: 36, length: 40 }

/** The bits of `flags` that are set for a path in conflict. */
export const STAGE = 0x3000
export const SKIP_WORKTREE = 0x4000
/** The mode of a submodule's entry. */
export const GITLINK = 0o160000

export function modeOf({ stat }: IndexEntry): number {
  return stat.readUInt32BE(STAT.mode)
}

const HEADER = 12
const HAS_EXTENDED = 0x4000
const NAME_LENGTH = 0xfff

/** Parses an index. Returns undefined for an invalid one, and for a split index, whose entries lie in another file. */
export function parseIndex(bytes: Buffer): Index | undefined {
  return atOnce(parsingIndex(bytes))
}

export function* parsingIndex(bytes: Buffer): Sliced<Index | undefined> {
  const file = yield* parsingIndexFile(bytes)
  return file?.link ? undefined : file?.index
}

interface IndexFile {
  index: Index
  /** The extension that makes it a split index. */
  link: Buffer | undefined
}

export function* parsingIndexFile(bytes: Buffer): Sliced<IndexFile | undefined> {
  if (bytes.toString('latin1', 0, 4) !== 'DIRC') return undefined
  // The file does not say whether it uses SHA-1 or SHA-256, but it parses with only one of the two hash lengths.
  for (const hashBytes of [20, 32]) {
    try {
      const file = yield* parseWith(bytes, hashBytes)
      if (file) return file
    } catch (error) {
      if (!(error instanceof RangeError)) throw error
    }
  }
  return undefined
}

function* parseWith(bytes: Buffer, hashBytes: number): Sliced<IndexFile | undefined> {
  const index: Index = { hashBytes, sparse: false, paths: new Map() }
  const compressed = bytes.readUInt32BE(4) === 4
  let at = HEADER
  let path = ''
  for (let left = bytes.readUInt32BE(8); left > 0; left--) {
    const start = at
    at += STAT.length + hashBytes
    const id = bytes.toString('hex', start + STAT.length, at)
    const flags = bytes.readUInt16BE(at)
    const extended = flags & HAS_EXTENDED ? bytes.readUInt16BE(at + 2) : 0
    at += flags & HAS_EXTENDED ? 4 : 2
    let dropped = compressed ? -1 : path.length
    for (let more = compressed; more; at++) {
      dropped = (dropped + 1) * 128 + (bytes.readUInt8(at) & 0x7f)
      more = bytes.readUInt8(at) >= 0x80
    }
    const end = bytes.indexOf(0, at)
    path = path.slice(0, path.length - dropped) + bytes.toString('latin1', at, end)
    if (end < 0 || Math.min(path.length, NAME_LENGTH) !== (flags & NAME_LENGTH)) return undefined
    at = compressed ? end + 1 : start + ((end - start + 8) & ~7)
    const stat = bytes.subarray(start, start + STAT.length)
    const entry = { stat, id, flags: flags & ~HAS_EXTENDED & ~NAME_LENGTH, extended }
    if (!index.paths.get(path)?.push(entry)) index.paths.set(path, [entry])
    if (left % SLICE_ITEMS === 0) yield
  }
  let link: Buffer | undefined
  for (; at < bytes.length - hashBytes; at += 8 + bytes.readUInt32BE(at + 4)) {
    // Extensions in capitals are caches, which Git rebuilds.
    const extension = bytes.toString('latin1', at, at + 4)
    if (extension === 'sdir') index.sparse = true
    else if (extension === 'link') link = bytes.subarray(at + 8, at + 8 + bytes.readUInt32BE(at + 4))
    else if (!/^[A-Z]/.test(extension)) return undefined
  }
  return at === bytes.length - hashBytes ? { index, link } : undefined
}

export function formatIndex(index: Index): Buffer {
  return atOnce(formattingIndex(index))
}

export function* formattingIndex({ hashBytes, sparse, paths }: Index): Sliced<Buffer> {
  const rows: { path: BytePath; entry: IndexEntry }[] = []
  yield* eachOf([...paths.keys()].sort(), (path) => {
    for (const entry of paths.get(path) ?? []) rows.push({ path, entry })
  })
  const bytes = Buffer.alloc(rows.reduce((size, { path }) => size + path.length + 84, HEADER + 8))
  bytes.write('DIRC')
  bytes.writeUInt32BE(rows.some(({ entry }) => entry.extended) ? 3 : 2, 4)
  let at = bytes.writeUInt32BE(rows.length, 8)
  yield* eachOf(rows, ({ path, entry }) => {
    const start = at
    at += entry.stat.copy(bytes, at)
    at += bytes.write(entry.id, at, 'hex')
    at = bytes.writeUInt16BE(entry.flags | (entry.extended ? HAS_EXTENDED : 0) | Math.min(path.length, NAME_LENGTH), at)
    if (entry.extended) at = bytes.writeUInt16BE(entry.extended, at)
    at += bytes.write(path, at, 'latin1')
    at = start + ((at - start + 8) & ~7)
  })
  if (sparse) at += bytes.write('sdir', at) + 4
  const body = bytes.subarray(0, at)
  const checksum = createHash(hashBytes === 20 ? 'sha1' : 'sha256').update(body)
  return Buffer.concat([body, checksum.digest()])
}
