// Compares versions of a database by their pages, as SQLite would see them after applying a log. A program that only
// reads may move pages from the log into the database file and delete the log. That changes three files but no data.
import { MiB } from '../../model/units.ts'
import { type Blobs, CHUNK_BYTES, type Content, chunksIn, NO_CONTENT, unlessGone } from '../content.ts'
import { type Entry, same, sameAccess } from '../tree.ts'
import { committedPages, type Overlay, originalPages } from './logs.ts'
import type { Unit } from './unit.ts'

/** The largest log that is read into memory. With a larger one, versions are equal only if their files are. */
const MOST_LOG_BYTES = 1024 * MiB
const VERDICTS_KEPT = 1000

/** Caches comparisons. Every `status` repeats them, and one may cost a read of the whole database. */
const verdicts = new Map<string, boolean>()

export function sameFiles(a: Unit, b: Unit): boolean {
  return a.every((entry, part) => same(entry, b[part]))
}

/** Whether two versions hold the same data. If either cannot be read, they count as different. */
export function sameData(blobs: Blobs, a: Unit, b: Unit): boolean {
  if (sameFiles(a, b)) return true
  const [[first], [second]] = [a, b]
  if ([...a, ...b].some((entry) => entry && entry.type !== 'file')) return false
  if (first && second ? !sameAccess(first, second) : first !== second) return false
  // Ignore the `-shm` index, here and below, because SQLite rebuilds it from the write-ahead log.
  const [aName, bName] = [a, b].map(([file, wal, , journal]) =>
    [file, wal, journal].map((entry) => contentOf(entry).content).join(' '),
  )
  if (aName === bName) return true

  const question = `${aName} ${bName}`
  const verdict = verdicts.get(question) ?? unlessGone(() => samePages(blobs, a, b))
  if (verdicts.size >= VERDICTS_KEPT) verdicts.clear()
  if (verdict !== undefined) verdicts.set(question, verdict)
  return verdict ?? false
}

function contentOf(entry: Entry | undefined): Content {
  return entry?.type === 'file' ? entry : NO_CONTENT
}

function samePages(blobs: Blobs, aUnit: Unit, bUnit: Unit): boolean {
  const [aOverlay, bOverlay] = [overlayOf(blobs, aUnit), overlayOf(blobs, bUnit)]
  if (!aOverlay || !bOverlay || aOverlay.size !== bOverlay.size) return false
  const [a, b] = [new Version(blobs, contentOf(aUnit[0]), aOverlay), new Version(blobs, contentOf(bUnit[0]), bOverlay)]
  try {
    for (let chunk = 0; chunk * CHUNK_BYTES < aOverlay.size; chunk++) {
      if (!a.isBuiltLike(b, chunk) && !a.bytes(chunk).equals(b.bytes(chunk))) return false
    }
    a.verify()
    b.verify()
    return true
  } finally {
    a.close()
    b.close()
  }
}

/**
 * The pages that a database's logs lay over its file. Undefined if a log is too large, or if both logs are in use, a
 * state that SQLite never leaves behind.
 */
function overlayOf(blobs: Blobs, [file, wal, , journal]: Unit): Overlay | undefined {
  if ([wal, journal].some((log) => contentOf(log).size > MOST_LOG_BYTES)) return undefined
  const committed = wal && committedPages(blobs.read(contentOf(wal)))
  const original = journal && originalPages(blobs.read(contentOf(journal)))
  if (committed && original) return undefined
  return committed ?? original ?? { size: contentOf(file).size, pages: new Map() }
}

/** A database file under its overlay, read a chunk at a time and in order. No page crosses the edge of a chunk. */
class Version {
  private readonly blobs: Blobs
  private readonly file: Content
  private readonly size: number
  private readonly ids: string[] | undefined
  /** The overlay's pages by chunk, and then by their offset within it. */
  private readonly pages = new Map<number, Map<number, Buffer>>()
  /** A file that is not stored in chunks can only be read from its start. */
  private stream: Iterator<Buffer> | undefined
  private streamed = 0

  constructor(blobs: Blobs, file: Content, { size, pages }: Overlay) {
    this.blobs = blobs
    this.file = file
    this.size = size
    this.ids = blobs.chunkIds?.(file)
    for (const [offset, page] of pages) {
      const chunk = Math.floor(offset / CHUNK_BYTES)
      if (offset < size) this.pages.set(chunk, (this.pages.get(chunk) ?? new Map()).set(offset % CHUNK_BYTES, page))
    }
  }

  /** Whether both versions have the same chunk of the file, with the same log pages over it. This reads nothing. */
  isBuiltLike(other: Version, chunk: number): boolean {
    const id = this.ids?.[chunk]
    if (this.file.content !== other.file.content && (id === undefined || id !== other.ids?.[chunk])) return false
    const [own, others] = [this.pages.get(chunk), other.pages.get(chunk)]
    return own?.size === others?.size && [...(own ?? [])].every(([offset, page]) => others?.get(offset)?.equals(page))
  }

  bytes(chunk: number): Buffer {
    const bytes = Buffer.alloc(Math.min(CHUNK_BYTES, this.size - chunk * CHUNK_BYTES))
    this.read(chunk)?.copy(bytes)
    for (const [offset, page] of this.pages.get(chunk) ?? []) page.copy(bytes, offset)
    return bytes
  }

  /** Reads the rest of the stream, because its hash is checked only at the end. */
  verify(): void {
    while (this.stream && !this.stream.next().done);
  }

  close(): void {
    this.stream?.return?.()
  }

  private read(chunk: number): Buffer | undefined {
    const size = Math.min(CHUNK_BYTES, this.file.size - chunk * CHUNK_BYTES)
    if (size <= 0) return undefined
    const content = this.ids?.[chunk]
    if (content !== undefined) return this.blobs.read({ content, size })
    this.stream ??= chunksIn(this.blobs, this.file)[Symbol.iterator]()
    for (; this.streamed < chunk; this.streamed++) this.stream.next()
    this.streamed++
    return this.stream.next().value
  }
}
