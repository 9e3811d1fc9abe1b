// Shares out the free disk space among the parts of a checkpoint, so that the checkpoint itself can still be recorded.
import { freeBytes } from '../../linux/space.ts'
import type { FileMetadata } from '../../model/metadata.ts'
import { parentOf } from '../../model/paths.ts'
import { KiB } from '../../model/units.ts'
import { type ContentWriter, catalogBytes, Hasher, releaseReserve, type Store } from '../../store/index.ts'
import { ZERO_CHUNK } from '../../tree/content.ts'
import type { Key, Tree } from '../../tree/tree.ts'

/** Stays free for this checkpoint's events, and for the `discard` or `rm` that makes room again. */
const KEPT_FREE_BYTES = 384 * KiB
/** What a file, directory or symlink takes in its directory, in the step's list of changes and in the catalog. */
export const ENTRY_BYTES = 1 * KiB
/**
 * The overhead for each byte of a file: each chunk has an entry in the file's list and a row in the catalog. Holes
 * count too.
 */
const CHUNK_SHARE = 1 / 1024
/**
 * The share of the free space to set aside for SQLite's log. A new row can make SQLite copy a 4 KiB page to its log,
 * which is four times what the entry itself takes.
 */
const LOG_SHARE = 4 / 5
/** A change rewrites each directory above it. `KEPT_FREE_BYTES` covers this many entries of each such directory. */
const ORDINARY_ROWS = 200
const ROW_BYTES = 200

/** An upper bound on the bytes needed to store a file. */
export function mostNeeded({ size, allocated = size }: FileMetadata): number {
  return allocated + size * CHUNK_SHARE + ENTRY_BYTES
}

/**
 * The disk budget of one checkpoint. It spans all passes of a capture, because the disk's free space does not yet
 * reflect what earlier passes have stored.
 */
export class Room {
  /**
   * The checkpoint may not fit. The store's reserve has been released, and each entry must get its space from `take`.
   */
  isShort = false
  private bytes = Number.POSITIVE_INFINITY
  private readonly store: Store
  private readonly head: Tree
  private readonly rewritten = new Set<Key>()

  constructor(store: Store, head: Tree) {
    this.store = store
    this.head = head
  }

  get left(): number {
    return this.isShort ? Math.max(this.bytes, 0) : Number.POSITIVE_INFINITY
  }

  /** Begins a pass that needs at most `wanted` bytes. */
  expect(wanted: number): void {
    if (wanted === 0) return
    const { home, catalog } = this.store
    const free = freeBytes(home)
    const wasShort = this.isShort
    this.bytes = Math.min(this.bytes, free - KEPT_FREE_BYTES)
    // The factor is a margin for SQLite's log and for large directories, which `wanted` does not count.
    this.isShort ||= 2 * wanted > this.bytes
    catalog.saveRoom(this.isShort)
    if (!this.isShort) this.bytes -= wanted
    else if (!wasShort) {
      releaseReserve(home)
      this.bytes += freeBytes(home) - free
      this.bytes -= Math.min(Math.max(this.bytes, 0) * LOG_SHARE, catalogBytes(this.store))
    }
  }

  /** Takes the room for an entry of `bytes` at `key`. It gives false, and takes nothing, if that does not fit. */
  take(key: Key, bytes: number): boolean {
    if (!this.isShort || bytes === 0) return true
    const parents: Key[] = []
    for (let at = parentOf(key); at !== '' && !this.rewritten.has(at); at = parentOf(at)) parents.push(at)
    const rowsOf = (at: Key): number => Math.max(this.head.subtree(at).entries.size - ORDINARY_ROWS, 0)
    const needed = parents.reduce((sum, at) => sum + rowsOf(at) * ROW_BYTES, bytes)
    if (needed > this.left) return false
    this.bytes -= needed
    for (const at of parents) this.rewritten.add(at)
    return true
  }
}

/**
 * A writer that stores nothing, and adds up the bytes of the chunks that the store lacks. For a database that changed a
 * little, that is far less than its size.
 */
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
