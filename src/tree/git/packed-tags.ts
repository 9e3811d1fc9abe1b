// Reads tag objects from Git's packs, as gitformat-pack(5) describes them. A workspace writes these packs, so memory
// and work are bounded, and a tag counts only if it matches its id.
import { hash } from 'node:crypto'
import { inflateSync } from 'node:zlib'
import { MiB } from '../../model/units.ts'
import { type Blobs, CHUNK_BYTES, type Content, chunksIn, unlessGone } from '../content.ts'
import type { Tree } from '../tree.ts'

export const MOST_TAG_BYTES = MiB
const TYPE = { tag: 4, offsetDelta: 6, idDelta: 7 }
/** Git's own limit for a chain of deltas. */
const MOST_DELTAS = 4095
/** An index has a header, then 256 counts of the ids up to each first byte, and then the ids. */
const [COUNTS_AT, IDS_AT] = [8, 8 + 256 * 4]
/** Room for an object's header, and for what compression may add to its size. */
const SLACK_BYTES = 1024
/** The indexes are held in memory. This is room for about six million objects. */
const MOST_INDEX_BYTES = 256 * MiB
/** The most that one reader reads and inflates. Sound tags need a small part of it, and a loop of deltas ends with it. */
const MOST_WORK_BYTES = 256 * MiB
/** What an instruction of a delta counts as, beside the bytes that it gives. */
const INSTRUCTION_BYTES = 64
const MOST_CACHED_CHUNKS = 64

interface Pack {
  index: Buffer
  read(start: number, length: number): Buffer
}
/** Counts work, and throws once there has been too much. */
type Spend = (bytes: number) => void

/** Returns a function that gives the content of a tag in one of `packs`, and undefined for any other id. */
export function packedTagReader(blobs: Blobs, packs: Tree): (id: string) => Buffer | undefined {
  let loaded: Pack[] | undefined
  let spent = 0
  const spend: Spend = (bytes) => {
    spent += bytes
    if (spent > MOST_WORK_BYTES) throw new RangeError('the tags are too large')
  }
  return (hex) => {
    loaded ??= openPacks(blobs, packs)
    const id = Buffer.from(hex, 'hex')
    for (const pack of loaded) {
      const tag = unlessDamaged(() => tagIn(pack, id, spend))
      if (tag && hasId(tag, hex)) return tag
    }
    return undefined
  }
}

/** Git too leaves a tag unpeeled if it cannot read the object. */
export function unlessDamaged(read: () => Buffer | undefined): Buffer | undefined {
  try {
    return unlessGone(read)
  } catch (error) {
    if (error instanceof RangeError || /^Z_/.test(String((error as NodeJS.ErrnoException).code))) return undefined
    throw error
  }
}

function hasId(tag: Buffer, id: string): boolean {
  return hash(id.length === 40 ? 'sha1' : 'sha256', Buffer.concat([Buffer.from(`tag ${tag.length}\0`), tag])) === id
}

function openPacks(blobs: Blobs, packs: Tree): Pack[] {
  let room = MOST_INDEX_BYTES
  return [...packs.entries].flatMap(([name, file]) => {
    const pack = name.endsWith('.idx') ? packs.at(name.replace(/idx$/, 'pack')) : undefined
    if (file.type !== 'file' || pack?.type !== 'file' || file.size > room) return []
    room -= file.size
    const index = unlessGone(() => blobs.read(file))
    return index ? { index, read: rangeReader(blobs, pack) } : []
  })
}

function offsetOf(index: Buffer, id: Buffer): number | undefined {
  const count = index.readUInt32BE(COUNTS_AT + 255 * 4)
  for (let low = 0, high = count; low < high; ) {
    const middle = Math.floor((low + high) / 2)
    const order = id.compare(index, IDS_AT + middle * id.length, IDS_AT + (middle + 1) * id.length)
    if (order < 0) high = middle
    else if (order > 0) low = middle + 1
    else {
      // The offsets follow the ids and their checksums. One with its top bit set points into a table of long offsets.
      const offsets = IDS_AT + count * (id.length + 4)
      const offset = index.readInt32BE(offsets + middle * 4)
      return offset >= 0 ? offset : Number(index.readBigUInt64BE(offsets + count * 4 + (offset & 0x7fffffff) * 8))
    }
  }
  return undefined
}

function tagIn({ index, read }: Pack, id: Buffer, spend: Spend): Buffer | undefined {
  const deltas: (() => Buffer)[] = []
  for (let offset = offsetOf(index, id); offset !== undefined && offset > 0 && deltas.length <= MOST_DELTAS; ) {
    const from: number = offset
    spend(SLACK_BYTES)
    const header = read(from, SLACK_BYTES)
    let at = 0
    let byte = header.readUInt8(at++)
    const type = (byte >> 4) & 7
    let size = byte & 15
    for (let scale = 16; byte & 0x80; scale *= 128) {
      byte = header.readUInt8(at++)
      size += (byte & 0x7f) * scale
    }
    if (!(size <= MOST_TAG_BYTES)) return undefined
    const content = (): Buffer => {
      spend(size)
      return inflateSync(read(from + at, size + SLACK_BYTES), { maxOutputLength: size })
    }
    if (type === TYPE.tag) return deltas.reduceRight((base, delta) => applyDelta(base, delta(), spend), content())
    deltas.push(content)
    if (type === TYPE.idDelta) {
      offset = offsetOf(index, header.subarray(at, at + id.length))
      at += id.length
    } else if (type === TYPE.offsetDelta) {
      let distance = -1
      do {
        byte = header.readUInt8(at++)
        distance = (distance + 1) * 128 + (byte & 0x7f)
      } while (byte & 0x80)
      offset = from - distance
    } else return undefined
  }
  return undefined
}

/** A delta has two sizes, and then instructions that each insert new bytes or copy a range of the base. */
function applyDelta(base: Buffer, delta: Buffer, spend: Spend): Buffer {
  let at = 0
  for (let sizes = 0; sizes < 2; ) if (delta.readUInt8(at++) < 0x80) sizes++
  const parts: Buffer[] = []
  for (let total = 0; at < delta.length; ) {
    const instruction = delta.readUInt8(at++)
    const operand = (bits: number[]): number =>
      bits.reduce((sum, bit, place) => (instruction & bit ? sum + delta.readUInt8(at++) * 256 ** place : sum), 0)
    const isCopy = instruction >= 0x80
    const start = isCopy ? operand([1, 2, 4, 8]) : at
    const length = isCopy ? operand([16, 32, 64]) || 0x10000 : instruction
    if (!isCopy) at += length
    spend(INSTRUCTION_BYTES + length)
    total += length
    if (total > MOST_TAG_BYTES) throw new RangeError('the tag is too large')
    parts.push((isCopy ? base : delta).subarray(start, start + length))
  }
  return Buffer.concat(parts)
}

/** Returns a function that reads up to `length` bytes of a file. It keeps a few chunks, since tags lie close together. */
function rangeReader(blobs: Blobs, file: Content): Pack['read'] {
  const cached = new Map<number, Buffer>()
  let ids: string[] | undefined
  const load = (wanted: number): Buffer => {
    ids ??= blobs.chunkIds?.(file)
    const content = ids?.[wanted]
    if (content) return blobs.read({ content, size: Math.min(CHUNK_BYTES, file.size - wanted * CHUNK_BYTES) })
    // A file that is not stored in chunks can only be read from its start, which is where Git puts commits and tags.
    let at = 0
    for (const chunk of chunksIn(blobs, file)) if (at++ === wanted) return Buffer.from(chunk)
    throw new RangeError('the pack is too short')
  }
  return (start, length) => {
    const parts: Buffer[] = []
    for (let at = Math.floor(start / CHUNK_BYTES); at * CHUNK_BYTES < Math.min(start + length, file.size); at++) {
      const chunk = cached.get(at) ?? load(at)
      if (cached.size > MOST_CACHED_CHUNKS) cached.clear()
      cached.set(at, chunk)
      parts.push(chunk.subarray(Math.max(start - at * CHUNK_BYTES, 0), start + length - at * CHUNK_BYTES))
    }
    return Buffer.concat(parts)
  }
}
