// Reads a SQLite database's write-ahead log and rollback journal. https://sqlite.org/fileformat2.html describes both.

/** The pages from a log that SQLite would use in place of the database file's own when it opens the database. */
export interface Overlay {
  /** The size of the database afterwards, in bytes. */
  size: number
  /** Whole pages, by their offset in the database file. */
  pages: Map<number, Buffer>
}

const WAL_HEADER_BYTES = 32
const FRAME_HEADER_BYTES = 24
/** The last bit is set if the checksums read the data as big-endian words. */
const WAL_MAGIC = 0x377f0682
const JOURNAL_MAGIC = Buffer.from('d9d505f920a163d7', 'hex')
const JOURNAL_HEADER_BYTES = 28
/** The checksum of a journal's page adds up one byte in this many. */
const JOURNAL_CHECKSUM_STRIDE = 200

export function isWal(bytes: Buffer): boolean {
  return bytes.length >= WAL_HEADER_BYTES && bytes.readUInt32BE(0) >>> 1 === WAL_MAGIC >>> 1
}

export function isJournal(bytes: Buffer): boolean {
  return bytes.length >= JOURNAL_HEADER_BYTES && JOURNAL_MAGIC.equals(bytes.subarray(0, JOURNAL_MAGIC.length))
}

/** The pages of the committed transactions in a write-ahead log. Undefined if it has none. */
export function committedPages(wal: Buffer): Overlay | undefined {
  if (!isWal(wal)) return undefined
  const pageSize = wal.readUInt32BE(8)
  const isLittleEndian = wal.readUInt32BE(0) === WAL_MAGIC
  const view = new DataView(wal.buffer, wal.byteOffset, wal.length)
  let [first, second] = [0, 0]
  const addToChecksum = (start: number, length: number): void => {
    for (let at = start; at < start + length; at += 8) {
      first = (first + view.getInt32(at, isLittleEndian) + second) | 0
      second = (second + view.getInt32(at + 4, isLittleEndian) + first) | 0
    }
  }
  const isChecksumAt = (at: number): boolean => view.getInt32(at) === first && view.getInt32(at + 4) === second
  addToChecksum(0, 24)
  if (!isPageSize(pageSize) || !isChecksumAt(24)) return undefined

  const salt = wal.subarray(16, 24)
  const frames: [number, Buffer][] = []
  let committed: { frames: number; size: number } | undefined
  for (
    let at = WAL_HEADER_BYTES;
    at + FRAME_HEADER_BYTES + pageSize <= wal.length;
    at += FRAME_HEADER_BYTES + pageSize
  ) {
    const [number, pagesAfterCommit, data] = [wal.readUInt32BE(at), wal.readUInt32BE(at + 4), at + FRAME_HEADER_BYTES]
    addToChecksum(at, 8)
    addToChecksum(data, pageSize)
    // A log is reused from its start, so frames of an earlier use, with another salt, may follow.
    if (number === 0 || !salt.equals(wal.subarray(at + 8, at + 16)) || !isChecksumAt(at + 16)) break
    frames.push([(number - 1) * pageSize, wal.subarray(data, data + pageSize)])
    if (pagesAfterCommit > 0) committed = { frames: frames.length, size: pagesAfterCommit * pageSize }
  }
  return committed && { size: committed.size, pages: new Map(frames.slice(0, committed.frames)) }
}

/** The pages that a rollback journal would put back, to undo an unfinished transaction. Undefined if there is none. */
export function originalPages(journal: Buffer): Overlay | undefined {
  if (!isJournal(journal)) return undefined
  const [pageCount, sectorSize, pageSize] = [
    journal.readUInt32BE(16),
    journal.readUInt32BE(20),
    journal.readUInt32BE(24),
  ]
  if (!isPageSize(pageSize) || sectorSize < JOURNAL_HEADER_BYTES) return undefined
  const overlay: Overlay = { size: pageCount * pageSize, pages: new Map() }
  const recordBytes = 4 + pageSize + 4
  // Each time that SQLite syncs the journal, it begins a new segment, with a header in a sector of its own.
  for (let at = 0; isJournal(journal.subarray(at)); at = Math.ceil(at / sectorSize) * sectorSize) {
    const [records, nonce] = [journal.readUInt32BE(at + 8), journal.readUInt32BE(at + 12)]
    at += sectorSize
    for (let record = 0; record < records; record++, at += recordBytes) {
      if (at + recordBytes > journal.length) return overlay
      const [number, page] = [journal.readUInt32BE(at), journal.subarray(at + 4, at + 4 + pageSize)]
      let checksum = nonce
      for (let byte = pageSize - JOURNAL_CHECKSUM_STRIDE; byte > 0; byte -= JOURNAL_CHECKSUM_STRIDE) {
        checksum += page.readUInt8(byte)
      }
      if (number === 0 || checksum >>> 0 !== journal.readUInt32BE(at + 4 + pageSize)) return overlay
      overlay.pages.set((number - 1) * pageSize, page)
    }
  }
  return overlay
}

function isPageSize(size: number): boolean {
  return size >= 512 && size <= 65536 && (size & (size - 1)) === 0
}
