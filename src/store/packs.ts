// Stores objects by hash in append-only pack files. A small commit's objects go in the catalog, which saves an fsync.
import {
  closeSync,
  existsSync,
  fdatasync,
  fdatasyncSync,
  openSync,
  readdirSync,
  rmSync,
  statSync,
  truncateSync,
} from 'node:fs'
import { join } from 'node:path'
import { flush } from '../linux/directories.ts'
import { readFully, writeFully } from '../linux/editor.ts'
import { PawlError, tolerate } from '../model/errors.ts'
import { KiB, MiB } from '../model/units.ts'
import { CHUNK_BYTES, sha256 } from '../tree/content.ts'
import type { Catalog } from './catalog.ts'

const HEADER = Buffer.from('pawl pack 1\n')
const PACK_BYTES = 64 * MiB
const BUFFER_BYTES = 2 * MiB
const INLINE_BYTES = 128 * KiB
/** How reading a pack fails when it is gone, or the disk is bad there. */
const UNREADABLE_PACK = ['ENOENT', 'EIO', 'EBADMSG']

interface Place {
  pack: number
  offset: number
  length: number
}

type Row = Place & { bytes?: Uint8Array | null }

export function damaged(problem: string): PawlError {
  return new PawlError('damaged', `the store is damaged: ${problem}. Your own files are not affected.`, {
    hint: 'mend it with `pawl fsck --repair`, which also lists what is affected',
  })
}

/** What `read` gives, or undefined if it meets damage in the store. */
export function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read()
  } catch (error) {
    if (isDamage(error)) return undefined
    throw error
  }
}

export function isDamage(error: unknown): error is PawlError {
  return error instanceof PawlError && error.code === 'damaged'
}

export class Packs {
  private readonly catalog: Catalog
  private readonly directory: string
  /** One reused buffer for new objects, because fresh buffers would keep the garbage collector busy. */
  private readonly staging = Buffer.allocUnsafe(BUFFER_BYTES)
  /** Objects that are not yet in any file. They lie back to back in `staging`, unless one is larger than that. */
  private readonly buffered = new Map<string, Buffer>()
  private bufferedBytes = 0
  private readonly flushing = new Set<number>()
  /** Packs that are full, and that the next commit must flush. */
  private readonly filled: number[] = []
  /** Objects that are in a pack, but not yet in the catalog. */
  private readonly unlisted = new Map<string, Place>()
  private active: { pack: number; fd: number; size: number } | undefined
  /** The pack that `put` last compared with. It stays open until the next commit, because duplicates come in runs. */
  private compared: { pack: number; fd: number } | undefined
  private readonly comparing = Buffer.allocUnsafe(CHUNK_BYTES)

  constructor(catalog: Catalog, directory: string) {
    this.catalog = catalog
    this.directory = directory
  }

  has(id: string): boolean {
    return this.buffered.has(id) || this.unlisted.has(id) || this.lengthOf(id) !== undefined
  }

  lengthOf(id: string): number | undefined {
    return this.catalog.get<{ length: number }>('SELECT length FROM objects WHERE id = ?', id)?.length
  }

  /** Adds an object for the next commit to store. If it is stored already but damaged, these bytes replace it. */
  put(bytes: Buffer, id = sha256(bytes)): string {
    if (!this.holds(id, bytes)) this.buffer(id, bytes)
    return id
  }

  /** The bytes, checked against their hash; undefined if there is no such object. */
  get(id: string): Buffer | undefined {
    const waiting = this.buffered.get(id)
    if (waiting) return Buffer.from(waiting)
    const row: Row | undefined = this.unlisted.get(id) ?? this.rowOf(id)
    if (!row) return undefined
    const bytes = row.pack === null ? Buffer.from(row.bytes ?? []) : this.readPack(row)
    if (sha256(bytes) === id) return bytes
    throw damaged(
      `object ${id} in ${row.pack === null ? 'the catalog' : this.fileOf(row.pack)} does not match its hash`,
    )
  }

  /** Writes and flushes the new objects, and then inserts their rows in one transaction with what `action` writes. */
  commit<T>(action: () => T, durable: boolean): T {
    if (this.bufferedBytes > INLINE_BYTES) this.spill()
    this.closeFilled()
    if (this.unlisted.size > 0 && this.active) fdatasyncSync(this.active.fd)
    const result = this.catalog.transaction(() => {
      const insert = 'INSERT OR REPLACE INTO objects (id, length, pack, offset, bytes) VALUES (?, ?, ?, ?, ?)'
      for (const [id, { length, pack, offset }] of this.unlisted)
        this.catalog.run(insert, id, length, pack, offset, null)
      for (const [id, bytes] of this.buffered) this.catalog.run(insert, id, bytes.length, null, null, bytes)
      return action()
    }, durable)
    this.forget()
    return result
  }

  /** Drops what no commit has stored. */
  forget(): void {
    this.endComparing()
    this.unlisted.clear()
    this.buffered.clear()
    this.bufferedBytes = 0
  }

  /**
   * Frees the space of deleted objects. It first truncates each pack after its last live object, which needs no free
   * space, and then rewrites the packs for which `worthIt` is true. Nothing else may be writing.
   */
  compact(worthIt: (deadShare: number) => boolean): void {
    this.seal()
    const used = this.catalog.all<{ pack: number; live: number; end: number }>(
      'SELECT pack, sum(length) AS live, max(offset + length) AS end FROM objects GROUP BY pack',
    )
    const packs = this.numbers()
    for (const pack of packs) {
      const end = used.find((row) => row.pack === pack)?.end
      if (end === undefined) rmSync(this.fileOf(pack))
      else if (end < statSync(this.fileOf(pack)).size) truncateSync(this.fileOf(pack), end)
    }
    for (const { pack, live, end } of used) {
      if (!packs.includes(pack) || !worthIt(1 - live / (end - HEADER.length))) continue
      // A pack that the disk cannot read stays as it is.
      if (unlessDamaged(() => this.copyForward(pack))) rmSync(this.fileOf(pack))
    }
  }

  /** Ends the pack that is being written. */
  seal(): void {
    this.endComparing()
    this.retire()
    this.closeFilled()
  }

  /** Whether the object is stored as exactly these bytes. Comparing them costs far less than hashing them did. */
  private holds(id: string, bytes: Buffer): boolean {
    if (this.buffered.has(id) || this.unlisted.has(id)) return true
    const row = this.rowOf(id)
    if (row?.length !== bytes.length) return false
    if (row.pack === null) return bytes.equals(Buffer.from(row.bytes ?? []))
    const into = row.length > CHUNK_BYTES ? Buffer.allocUnsafe(row.length) : this.comparing.subarray(0, row.length)
    const stored = tolerate(UNREADABLE_PACK, () => {
      if (this.compared?.pack !== row.pack) this.endComparing()
      this.compared ??= { pack: row.pack, fd: openSync(this.fileOf(row.pack), 'r') }
      return readFully(this.compared.fd, into, row.offset)
    })
    return stored?.equals(bytes) ?? false
  }

  private endComparing(): void {
    if (this.compared) closeSync(this.compared.fd)
    this.compared = undefined
  }

  private rowOf(id: string): Row | undefined {
    return this.catalog.get('SELECT pack, offset, length, bytes FROM objects WHERE id = ?', id)
  }

  private copyForward(pack: number): true {
    const sql = 'SELECT id, pack, offset, length FROM objects WHERE pack = ? ORDER BY offset'
    for (const { id, ...place } of this.catalog.all<Place & { id: string }>(sql, pack))
      this.buffer(id, this.readPack(place))
    return this.commit(() => true, true)
  }

  private retire(): void {
    if (this.active) this.filled.push(this.active.fd)
    this.active = undefined
  }

  private closeFilled(): void {
    for (const fd of [...this.filled]) {
      fdatasyncSync(fd)
      this.filled.shift()
      closeSync(fd)
    }
  }

  private buffer(id: string, bytes: Buffer): void {
    const { staging } = this
    if (this.bufferedBytes > 0 && this.bufferedBytes + bytes.length > staging.length) this.spill()
    const end = this.bufferedBytes + bytes.length
    if (end <= staging.length) staging.set(bytes, this.bufferedBytes)
    this.buffered.set(id, end <= staging.length ? staging.subarray(this.bufferedBytes, end) : Buffer.from(bytes))
    this.bufferedBytes = end
  }

  private spill(): void {
    // Start a new pack if this one is full, or was deleted, since anything written to it would then be lost.
    if (this.active && (this.active.size >= PACK_BYTES || !existsSync(this.fileOf(this.active.pack)))) this.retire()
    this.active ??= this.begin()
    const { active } = this
    const [first = this.staging] = this.buffered.values()
    writeFully(
      active.fd,
      first.length > BUFFER_BYTES ? first : this.staging.subarray(0, this.bufferedBytes),
      active.size,
    )
    for (const [id, { length }] of this.buffered) {
      this.unlisted.set(id, { pack: active.pack, offset: active.size, length })
      active.size += length
    }
    this.buffered.clear()
    this.bufferedBytes = 0
    this.flushAhead(active.pack)
  }

  /**
   * Starts a flush in the background, to shorten the commit's own. It uses a separate descriptor, so that the commit is
   * still told of write errors.
   */
  private flushAhead(pack: number): void {
    if (this.flushing.has(pack)) return
    const fd = openSync(this.fileOf(pack), 'r')
    this.flushing.add(pack)
    fdatasync(fd, () => {
      closeSync(fd)
      this.flushing.delete(pack)
    })
  }

  private begin(): NonNullable<Packs['active']> {
    // A number that the catalog knows is never used again, even if its file was lost.
    const listed = this.catalog.get<{ last: number | null }>('SELECT max(pack) AS last FROM objects')?.last ?? 0
    const pack = Math.max(listed, ...this.numbers()) + 1
    const fd = openSync(this.fileOf(pack), 'wx', 0o600)
    try {
      writeFully(fd, HEADER, 0)
      flush(this.directory)
    } catch (error) {
      closeSync(fd)
      throw error
    }
    return { pack, fd, size: HEADER.length }
  }

  private readPack({ pack, offset, length }: Place): Buffer {
    const fd = tolerate(['ENOENT'], () => openSync(this.fileOf(pack), 'r'))
    if (fd === undefined) throw damaged(`${this.fileOf(pack)} is missing`)
    try {
      const bytes = tolerate(UNREADABLE_PACK, () => readFully(fd, Buffer.allocUnsafe(length), offset))
      if (!bytes) throw damaged(`the disk cannot read ${this.fileOf(pack)} at byte ${offset}`)
      return bytes
    } finally {
      closeSync(fd)
    }
  }

  private numbers(): number[] {
    return readdirSync(this.directory).flatMap((name) => (/^\d+\.pack$/.test(name) ? Number.parseInt(name, 10) : []))
  }

  private fileOf(pack: number): string {
    return join(this.directory, `${pack}.pack`)
  }
}
