// A frame carries one object of an export: one byte of flags, its length in four, its hash in 32, and its bytes.
import { promisify } from 'node:util'
import { deflateRaw, deflateRawSync, inflateRawSync } from 'node:zlib'
import { KiB, MiB } from '../../model/units.ts'
import { sha256 } from '../../tree/content.ts'
import { unusable } from './manifest.ts'

export const FRAME_HEAD = 37
/** The limit on an object's size. The largest real one is the listing of a directory with a million entries. */
export const LARGEST_OBJECT = 256 * MiB
const [DEFLATED, OF_IMAGE] = [1, 2]
/** A smaller object is compressed synchronously, which is quicker than handing it to another thread. */
const WORTH_A_THREAD = 32 * KiB
const AHEAD = 4

export interface ExportObject {
  id: string
  bytes: Buffer
  /** Whether only a guest image needs this object. */
  isOfImage?: boolean | undefined
}

/** Yields the objects' frames in order, while the next few are being compressed. */
export async function* framesOf(
  exportObjects: AsyncIterable<ExportObject>,
): AsyncGenerator<{ id: string; frame: Buffer }> {
  const queue: Promise<{ id: string; frame: Buffer }>[] = []
  for await (const exportObject of exportObjects) {
    const first = queue.push(encode(exportObject)) > AHEAD ? queue.shift() : undefined
    if (first) yield await first
  }
  yield* queue
}

export function lengthOf(head: Buffer): number {
  const length = head.readUInt32BE(1)
  if (length > LARGEST_OBJECT) throw unusable('it is damaged: an object is too long')
  return length
}

export function isOfImage(head: Buffer): boolean {
  return ((head[0] ?? 0) & OF_IMAGE) !== 0
}

/** Checks the bytes against their hash. */
export function decodeFrame(head: Buffer, body: Buffer): ExportObject {
  const id = head.toString('base64url', 5, FRAME_HEAD)
  try {
    const bytes = (head[0] ?? 0) & DEFLATED ? inflateRawSync(body, { maxOutputLength: LARGEST_OBJECT }) : body
    if (sha256(bytes) === id) return { id, bytes }
  } catch {
    // Data that does not inflate is reported below, like a wrong hash.
  }
  throw unusable(`it is damaged: object ${id} does not match its hash`)
}

async function encode({ id, bytes, isOfImage: forImage }: ExportObject): Promise<{ id: string; frame: Buffer }> {
  const options = { level: 1 }
  const small =
    bytes.length < WORTH_A_THREAD ? deflateRawSync(bytes, options) : await promisify(deflateRaw)(bytes, options)
  const body = small.length < bytes.length ? small : bytes
  const head = Buffer.alloc(FRAME_HEAD, (body === small ? DEFLATED : 0) | (forImage ? OF_IMAGE : 0))
  head.writeUInt32BE(body.length, 1)
  head.write(id, 5, 'base64url')
  return { id, frame: Buffer.concat([head, body]) }
}
