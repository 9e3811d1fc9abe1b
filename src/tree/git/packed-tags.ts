// Reads tag objects from Git's packs, as gitformat-pack(5) describes them. A damaged pack throws a RangeError or an
// error of zlib's.
import { inflateSync } from 'node:zlib'
import { MiB } from '../../model/units.ts'
import { type Blobs, CHUNK_BYTES, type Content, chunksIn } from '../content.ts'
import type { Tree } from '../tree.ts'

export const MOST_TAG_BYTES = MiB
const TYPE = { tag: 4, offsetDelta: 6, idDelta: 7 }
/** Git's own limit for a chain of deltas. */
const MOST_DELTAS = 4095
/** An index has a header, then 256 counts of the ids up to each first byte, and then the ids. */
const [COUNTS_AT, IDS_AT] = [8, 8 + 256 * 4]
/** Room for an object's header, and for what compression may add to its size. */
const SLACK_BYTES = 1024

/** Returns a function that gives the content of a tag in one of `packs`, and undefined for any other id. */
export function packedTagReader(blobs: Blobs, packs: Tree): (id: string) => Buffer | undefined {
  let loaded: { index: Buffer; pack: Content }[] | undefined
  return (hex) => {
    loaded ??= [...packs.entries].flatMap(([name, index]) => {
      const pack = name.endsWith('.idx') ? packs.at(name.replace(/idx$/, 'pack')) : undefined
      return index.type === 'file' && pack?.type === 'file' ? { index: blobs.read(index), pack } : []
    })
    const id = Buffer.from(hex, 'hex')
    for (const { index, pack } of loaded) {
      const offset = offsetOf(index, id)
      if (offset !== undefined) return tagAt(blobs, pack, index, id.length, offset)
    }
    return undefined
  }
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

function tagAt(blobs: Blobs, pack: Content, index: Buffer, idBytes: number, start: number): Buffer | undefined {
  const deltas: (() => Buffer)[] = []
  for (let offset: number | undefined = start; offset !== undefined && offset > 0 && deltas.length <= MOST_DELTAS; ) {
    const from: number = offset
    const header = readRange(blobs, pack, from, SLACK_BYTES)
    let at = 0
    let byte = header.readUInt8(at++)
    const type = (byte >> 4) & 7
    let size = byte & 15
    for (let scale = 16; byte & 0x80; scale *= 128) {
      byte = header.readUInt8(at++)
      size += (byte & 0x7f) * scale
    }
    if (!(size <= MOST_TAG_BYTES)) return undefined
    const content = (): Buffer =>
      inflateSync(readRange(blobs, pack, from + at, size + SLACK_BYTES), { maxOutputLength: MOST_TAG_BYTES })
    if (type === TYPE.tag) return deltas.reduceRight((base, delta) => applyDelta(base, delta()), content())
    deltas.push(content)
    if (type === TYPE.idDelta) {
      offset = offsetOf(index, header.subarray(at, at + idBytes))
      at += idBytes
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
function applyDelta(base: Buffer, delta: Buffer): Buffer {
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
    total += length
    if (total > MOST_TAG_BYTES) throw new RangeError('the tag is too large')
    parts.push((isCopy ? base : delta).subarray(start, start + length))
  }
  return Buffer.concat(parts)
}

/** Reads up to `length` bytes of a file, without holding the rest in memory. */
export function readRange(blobs: Blobs, file: Content, start: number, length: number): Buffer {
  const [first, end] = [Math.floor(start / CHUNK_BYTES), Math.ceil((start + length) / CHUNK_BYTES)]
  const ids = blobs.chunkIds?.(file)?.slice(first, end)
  const sizeOf = (at: number): number => Math.min(CHUNK_BYTES, file.size - (first + at) * CHUNK_BYTES)
  const chunks = ids?.map((content, at) => blobs.read({ content, size: sizeOf(at) })) ?? []
  if (!ids) {
    let at = 0
    for (const chunk of chunksIn(blobs, file)) {
      if (at >= first) chunks.push(Buffer.from(chunk))
      if (++at >= end) break
    }
  }
  return Buffer.concat(chunks).subarray(start % CHUNK_BYTES, (start % CHUNK_BYTES) + length)
}
