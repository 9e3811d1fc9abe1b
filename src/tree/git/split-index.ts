// Joins a split index, which lists only its differences from a `sharedindex.<id>` file beside it. See the `link`
// extension in gitformat-index(5).
import type { BytePath } from '../../model/paths.ts'
import { atOnce } from '../../model/slices.ts'
import type { Blobs } from '../content.ts'
import type { Entry, FileEntry, Key, Tree } from '../tree.ts'
import { formatIndex, type Index, type IndexEntry, parseIndex, parsingIndexFile, STAGE } from './index-file.ts'

const SHARED = 'sharedindex.'
const REMEMBERED = 6
/** The latest results, by the contents that were joined. Each save asks again, and a large index is slow to parse. */
const results = new Map<string, Buffer | undefined>()

/** Whether a file of a Git directory is the shared part of a split index. It means nothing without that index. */
export function isSharedIndex(name: Key): boolean {
  return name.startsWith(SHARED)
}

/**
 * Returns the index of a Git directory as one file. An index that is not split, or is damaged, is returned as it is.
 * Git reads the result, and splits it again if `core.splitIndex` is set.
 */
export function joinedIndex(blobs: Blobs, gitDir: Tree): Entry | undefined {
  const file = gitDir.at('index')
  const shared = [...gitDir.entries].flatMap(([name, entry]) =>
    isSharedIndex(name) && entry.type === 'file' ? name + entry.content : [],
  )
  if (file?.type !== 'file' || shared.length === 0) return file
  const key = [file.content, ...shared].join()
  const bytes = results.has(key) ? results.get(key) : joinedBytes(blobs, gitDir, file)
  results.delete(key)
  results.set(key, bytes)
  for (const old of [...results.keys()].slice(0, -REMEMBERED)) results.delete(old)
  // Keep the index's modification time, because Git uses it to decide which entries to distrust.
  return bytes ? { ...file, stamp: '', ...blobs.write(bytes) } : file
}

/** Parses the index of a Git directory, split or not, and stores nothing. Undefined if it is missing or damaged. */
export function readJoinedIndex(blobs: Blobs, gitDir: Tree): Index | undefined {
  const file = gitDir.at('index')
  const { index, link } = (file?.type === 'file' && atOnce(parsingIndexFile(blobs.read(file)))) || {}
  return index && link ? withShared(blobs, gitDir, index, link) : index
}

function joinedBytes(blobs: Blobs, gitDir: Tree, file: FileEntry): Buffer | undefined {
  const { index, link } = atOnce(parsingIndexFile(blobs.read(file))) ?? {}
  const joined = index && link && withShared(blobs, gitDir, index, link)
  return joined && formatIndex(joined)
}

function withShared(blobs: Blobs, gitDir: Tree, index: Index, link: Buffer): Index | undefined {
  const sharedFile = gitDir.at(SHARED + link.toString('hex', 0, index.hashBytes))
  const shared = sharedFile?.type === 'file' ? parseIndex(blobs.read(sharedFile)) : undefined
  const paths = shared?.hashBytes === index.hashBytes && join(shared, index, link.subarray(index.hashBytes))
  return paths ? { ...index, paths } : undefined
}

function join(shared: Index, own: Index, bitmaps: Buffer): Index['paths'] | undefined {
  const rows = [...shared.paths].flatMap(([path, entries]) => entries.map((entry) => ({ path, entry })))
  const deleted = readBitmap(bitmaps, rows.length)
  const replaced = deleted && readBitmap(deleted.rest, rows.length)
  // An entry that replaces a shared one has no name.
  const replacements = own.paths.get('') ?? []
  if (!deleted || replaced?.bits.size !== replacements.length) return undefined
  const paths: Index['paths'] = new Map()
  const add = (path: BytePath, entry: IndexEntry): void => {
    const others = (paths.get(path) ?? []).filter((other) => stageOf(other) !== stageOf(entry))
    paths.set(
      path,
      [...others, entry].sort((a, b) => stageOf(a) - stageOf(b)),
    )
  }
  let next = 0
  for (const [at, { path, entry }] of rows.entries()) {
    const replacement = replaced.bits.has(at) ? replacements[next++] : undefined
    if (!deleted.bits.has(at)) add(path, replacement ?? entry)
  }
  for (const [path, entries] of own.paths) for (const entry of path === '' ? [] : entries) add(path, entry)
  return paths
}

function stageOf({ flags }: IndexEntry): number {
  return flags & STAGE
}

/** Reads the EWAH bitmap at the start of `bytes`. Returns undefined if it is cut short or has a bit from `limit` on. */
function readBitmap(bytes: Buffer, limit: number): { bits: Set<number>; rest: Buffer } | undefined {
  const end = bytes.length < 8 ? Infinity : 8 + 8 * bytes.readUInt32BE(4)
  if (end + 4 > bytes.length) return undefined
  const bits = new Set<number>()
  let [position, literals] = [0, 0]
  for (let at = 8; at < end; at += 8) {
    const word = bytes.readBigUInt64BE(at)
    if (literals > 0) {
      for (let bit = 0; bit < 64; bit++) if ((word >> BigInt(bit)) & 1n) bits.add(position + bit)
      position += 64
      literals--
      continue
    }
    // A marker has one bit, the number of words that repeat that bit, and the number of literal words that follow.
    const run = 64 * Number(BigInt.asUintN(32, word >> 1n))
    if (word & 1n) {
      if (position + run > limit) return undefined
      for (let bit = 0; bit < run; bit++) bits.add(position + bit)
    }
    position += run
    literals = Number(word >> 33n)
  }
  return [...bits].every((bit) => bit < limit) ? { bits, rest: bytes.subarray(end + 4) } : undefined
}
