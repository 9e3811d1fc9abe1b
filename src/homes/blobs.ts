// Writes, reads and deletes the blobs of homes. Each is deflated, and has the hash of its stored bytes in its key.
import { promisify } from 'node:util'
import { deflateRaw, inflateRaw } from 'node:zlib'
import type { BlobStore } from '../blob/index.ts'
import { PawlError } from '../model/errors.ts'
import { inLanes } from '../model/locks.ts'
import { MiB } from '../model/units.ts'
import { sha256 } from '../tree/content.ts'
import type { BlobCache } from './cache.ts'
import { type BlobRef, blobsOf, damagedHome, directoryOf, type HomeState, parseKey } from './format.ts'

/** Files are cut into blobs of about this size before compression. */
export const BLOB_BYTES = 4 * MiB
/** Begins the id of a home that holds a template. */
export const TEMPLATE_PREFIX = 'template-'
const LANES = 4
const READ_AHEAD = 8
/** Large pieces of output spare zlib's thread most of its waits for the main one, which may be busy. */
const chunkSizeFor = (bytes: number): number => Math.min(2 * BLOB_BYTES, Math.max(16_384, bytes))

/** Writes the blobs of one home during one epoch. */
export class BlobWriter {
  private readonly blobs: BlobStore
  private readonly directory: string
  private readonly epoch: number
  private readonly signal: AbortSignal
  private count = 0

  constructor(blobs: BlobStore, home: string, epoch: number, signal: AbortSignal) {
    this.blobs = blobs
    this.directory = directoryOf(home)
    this.epoch = epoch
    this.signal = signal
  }

  async write(data: Buffer | string): Promise<BlobRef> {
    const bytes = await promisify(deflateRaw)(data, { level: 1, chunkSize: chunkSizeFor(data.length) })
    this.signal.throwIfAborted()
    const key = `${this.directory}${this.epoch}.${++this.count}.${sha256(bytes)}`
    await this.blobs.add(key, bytes)
    return { key, size: bytes.length }
  }

  /** Writes several blobs at a time, and lists them in the order of `pieces`. */
  async writeAll(pieces: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<BlobRef[]> {
    const written: Promise<BlobRef>[] = []
    await inLanes(LANES, pieces, (piece) => {
      const blob = this.write(piece)
      written.push(blob)
      return blob
    })
    return Promise.all(written)
  }

  /**
   * Deletes the blobs that were written until now, and that `published` does not need. Every later head descends from
   * that one and adds only blobs with a later epoch or number, so this is safe even after the lease has ended.
   */
  async collect(published: HomeState): Promise<void> {
    const { epoch, count } = this
    const needed = new Set(blobsOf(published).map(({ key }) => key))
    const garbage = (await this.blobs.list(this.directory)).filter(({ key }) => {
      const blob = parseKey(key)
      return blob && !needed.has(key) && (blob.epoch < epoch || (blob.epoch === epoch && blob.number <= count))
    })
    await inLanes(LANES, garbage, ({ key }) => this.blobs.remove(key))
  }
}

export class BlobReader {
  private readonly blobs: BlobStore
  private readonly cache: BlobCache | undefined

  constructor(blobs: BlobStore, cache?: BlobCache) {
    this.blobs = blobs
    this.cache = cache
  }

  async read({ key }: BlobRef): Promise<Buffer> {
    const { hash = '', home = '' } = parseKey(key) ?? {}
    // A workspace's own blobs are not cached, because nothing of it may stay on a machine that it has left.
    const cache = home.startsWith(TEMPLATE_PREFIX) ? this.cache : undefined
    const bytes = (await cache?.get(hash)) ?? (await this.download(key, hash, cache))
    return promisify(inflateRaw)(bytes, { chunkSize: chunkSizeFor(4 * bytes.length) })
  }

  /** Yields the blobs in order, while the next few are on their way. */
  async *readAll(blobs: BlobRef[]): AsyncGenerator<Buffer> {
    const queue: Promise<Buffer>[] = []
    for (const blob of blobs) {
      const reading = this.read(blob)
      // The error is thrown when this blob's turn comes.
      reading.catch(() => undefined)
      const first = queue.push(reading) > READ_AHEAD ? queue.shift() : undefined
      if (first) yield await first
    }
    yield* queue
  }

  private async download(key: string, hash: string, cache: BlobCache | undefined): Promise<Buffer> {
    const bytes = await this.blobs.get(key).catch(asUnavailable)
    if (!bytes) throw damagedHome(`${key} is missing`)
    if (sha256(bytes) !== hash) throw damagedHome(`${key} does not match its hash`)
    await cache?.add(hash, bytes)
    return bytes
  }
}

/** Deletes all of a home. No head may refer to its blobs any more, neither its own nor that of a home which shares them. */
export async function removeHome(blobs: BlobStore, home: string): Promise<void> {
  await inLanes(LANES, await blobs.list(directoryOf(home)), ({ key }) => blobs.remove(key))
}

/** A failure to reach S3 passes, so the request that wakes the home may be sent again. */
function asUnavailable(cause: unknown): never {
  if (!(cause instanceof PawlError) || cause.code !== 'io') throw cause
  throw new PawlError('unavailable', 'S3 is unavailable, so the workspace cannot be fetched', {
    hint: 'try again',
    cause,
  })
}
