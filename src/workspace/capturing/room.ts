// Shares out the free disk space among the files of a checkpoint, so that the checkpoint itself can still be recorded.
import { freeBytes } from '../../linux/space.ts'
import type { FileMetadata } from '../../model/metadata.ts'
import { KiB } from '../../model/units.ts'
import { Hasher } from '../../store/reading.ts'
import { releaseReserve } from '../../store/reserve.ts'
import type { ContentWriter, Store } from '../../store/store.ts'
import { ZERO_CHUNK } from '../../tree/content.ts'

/** Stays free for this checkpoint's events, and for the `discard` or `rm` that makes room again. */
const KEPT_FREE_BYTES = 384 * KiB
/** A file's rows in its directory and in the catalog. */
const ENTRY_BYTES = 512
/** A chunk's place in its file's list, with its row in the catalog. Holes have one too. */
const CHUNK_SHARE = 1 / 1024

/** The most that storing a file can take. */
export function mostNeeded({ size, allocated = size }: FileMetadata): number {
  return allocated + size * CHUNK_SHARE + ENTRY_BYTES
}

/**
 * Undefined if the disk has room for `wanted` bytes. Otherwise it gives how many there are room for,
 * after it has freed the space that the store sets aside.
 */
export function shortRoom(store: Store, wanted: number): number | undefined {
  const isShort = wanted + KEPT_FREE_BYTES > freeBytes(store.home)
  store.catalog.saveRoom(isShort)
  if (!isShort) return undefined
  releaseReserve(store.home)
  return freeBytes(store.home) - KEPT_FREE_BYTES
}

/** Writes nothing, and adds up the chunks of a file that the store lacks. They are few for a database that changed a little. */
export class Estimate implements ContentWriter {
  bytes = 0
  private readonly store: Store
  private readonly hasher = new Hasher()

  constructor(store: Store) {
    this.store = store
  }

  add(chunk: Buffer): void {
    const id = this.hasher.add(chunk)
    if (id !== ZERO_CHUNK && !this.store.packs.has(id)) this.bytes += chunk.length
  }

  finish(): ReturnType<ContentWriter['finish']> {
    return this.hasher.finish()
  }
}
