// Measures how alike two files are, as Git does: by the share of the larger file's bytes in lines that both have.
import { type Blobs, type Content, unlessGone } from '../content.ts'
import { MAX_TEXT_BYTES } from '../lines.ts'
import { isMergeable } from '../merge-text.ts'

/** Longer lines, and binary data, are compared in pieces of this size. */
const PIECE_BYTES = 64
const [CARRIAGE_RETURN, NEWLINE] = [0x0d, 0x0a]
const [FNV_BASIS, FNV_PRIME] = [0x811c9dc5, 0x01000193]

/** For the hash of each piece, the number of the file's bytes that lie in such pieces. */
type Pieces = Map<number, number>

/** A set of files to compare others with. Each is read once, when a file of a similar size is first compared. */
export class SimilarityIndex<T extends { entry: Content }> {
  private readonly blobs: Blobs
  private readonly least: number
  private readonly files: T[]
  private unread: T[]
  private readonly holders = new Map<number, { file: T; bytes: number }[]>()

  /** `least` is the lowest similarity that is of interest, from 0 to 1. */
  constructor(blobs: Blobs, files: T[], least: number) {
    this.blobs = blobs
    this.least = least
    this.files = files.filter(({ entry }) => entry.size <= MAX_TEXT_BYTES)
    this.unread = this.files
  }

  /** The files that are like `content`, each with its similarity. */
  like(content: Content): [T, number][] {
    const fits = ({ entry }: T): boolean =>
      Math.min(entry.size, content.size) >= this.least * Math.max(entry.size, content.size)
    if (content.size > MAX_TEXT_BYTES || !this.files.some(fits)) return []
    for (const file of this.unread.filter(fits)) this.add(file)
    this.unread = this.unread.filter((file) => !fits(file))

    const shared = new Map<T, number>()
    for (const [hash, own] of piecesOf(this.blobs, content)) {
      for (const { file, bytes } of this.holders.get(hash) ?? []) {
        shared.set(file, (shared.get(file) ?? 0) + Math.min(own, bytes))
      }
    }
    return [...shared]
      .map(([file, bytes]): [T, number] => [file, bytes / Math.max(file.entry.size, content.size)])
      .filter(([, similarity]) => similarity >= this.least)
  }

  private add(file: T): void {
    for (const [hash, bytes] of piecesOf(this.blobs, file.entry)) {
      if (!this.holders.get(hash)?.push({ file, bytes })) this.holders.set(hash, [{ file, bytes }])
    }
  }
}

/** Splits a content into pieces and hashes them. Unreadable content has no pieces, and so matches nothing. */
function piecesOf(blobs: Blobs, content: Content): Pieces {
  const bytes = unlessGone(() => blobs.read(content)) ?? Buffer.alloc(0)
  const isText = isMergeable(bytes)
  const pieces: Pieces = new Map()
  let [hash, length] = [FNV_BASIS, 0]
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] as number
    if (isText && byte === CARRIAGE_RETURN && bytes[at + 1] === NEWLINE) continue
    hash = Math.imul(hash ^ byte, FNV_PRIME)
    if (++length < PIECE_BYTES && byte !== NEWLINE && at < bytes.length - 1) continue
    pieces.set(hash, (pieces.get(hash) ?? 0) + length)
    hash = FNV_BASIS
    length = 0
  }
  return pieces
}
