// Stores objects by hash in append-only pack files. A small commit's objects go in the catalog, which saves an fsync.
import { closeSync, existsSync, fdatasync, fdatasyncSync, openSync, readdirSync } from 'node:fs'
import { open, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { flush } from '../linux/directories.ts'
import { readFully, writeFully } from '../linux/editor.ts'
import { PawlError, tolerate } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { KiB, MiB } from '../model/units.ts'
import { CHUNK_BYTES, sha256 } from '../tree/content.ts'
import type { Catalog } from './catalog.ts'
import type { Pins } from './gc/pins.ts'

export const HEADER = Buffer.from('pawl pack 1\n')
const PACK_BYTES = 64 * MiB
const BUFFER_BYTES = 2 * MiB
const INLINE_BYTES = 128 * KiB
/** How reading a pack fails when it is gone, or the disk is bad there. */
const UNREADABLE_PACK = ['ENOENT', 'EIO', 'EBADMSG']
const LAST_RESERVED = 'last reserved pack'

export interface Place {
  pack: number
  offset: number
  length: number
}

type Row = Place & { bytes?: Uint8Array | null }

export class StoreDamage extends PawlError {
  /** What is wrong, for a list of problems. */
  readonly problem: string

  constructor(problem: string) {
    super('damaged', `the store is damaged: ${problem}. Your own files are not affected.`, {
      hint: prose`mend it with ${cli`fsck --repair`}, which also lists what is affected`,
    })
    this.problem = problem
  }
}

export function damaged(problem: string): PawlError {
  return new StoreDamage(problem)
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
  private readonly pins: Pins
  /** The highest number that a pack has had. */
  private lastPack: number | undefined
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

  constructor(catalog: Catalog, directory: string, pins: Pins) {
    this.pins = pins
    this.catalog = catalog
    this.directory = directory
  }

  /** Whether the object is stored. It is pinned, since the caller may now refer to it without writing it. */
  has(id: string): boolean {
    this.pins.add(id)
    return this.contains(id)
  }

  /** As `has`, for a caller that only reads. */
  contains(id: string): boolean {
    return this.buffered.has(id) || this.unlisted.has(id) || this.lengthOf(id) !== undefined
  }

  lengthOf(id: string): number | undefined {
    return this.catalog.get<{ length: number }>('SELECT length FROM objects WHERE id = ?', id)?.length
  }

  /** The size of all the stored objects. */
  totalBytes(): number {
    return this.catalog.get<{ bytes: number }>('SELECT total(length) AS bytes FROM objects')?.bytes ?? 0
  }

  /** Adds an object for the next commit to store. If it is stored already but damaged, these bytes replace it. */
  put(bytes: Buffer, id = sha256(bytes)): string {
    this.pins.add(id)
    if (!this.holds(id, bytes)) this.buffer(id, bytes)
    return id
  }

  /** The bytes, checked against their hash; undefined if there is no such object. */
  get(id: string): Buffer | undefined {
    // On another thread, the object's pack may be rewritten between the reading of its row and of its bytes.
    return (this.catalog.isReadOnly && unlessDamaged(() => this.read(id))) || this.read(id)
  }

  private read(id: string): Buffer | undefined {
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

  /** Flushes the new objects without blocking, so that the next commit has little left to wait for. */
  async flushed(): Promise<void> {
    if (this.bufferedBytes > INLINE_BYTES) this.spill()
    if (this.unlisted.size === 0 || !this.active) return
    const file = await open(this.fileOf(this.active.pack), 'r')
    await file.datasync().finally(() => file.close())
  }

  /** Drops what no commit has stored. */
  forget(): void {
    this.endComparing()
    this.unlisted.clear()
    this.buffered.clear()
    this.bufferedBytes = 0
  }

  /** Ends the pack that is being written, and returns the numbers of the packs that will gain no more objects. */
  finished(): number[] {
    this.seal()
    const waiting = new Set([...this.unlisted.values()].map(({ pack }) => pack))
    return this.numbers().filter((pack) => !waiting.has(pack))
  }

  /** Returns the number for a new pack. A number is never used again, even if its file was lost. */
  nextNumber(): number {
    this.lastPack ??= this.catalog.get<{ last: number | null }>('SELECT max(pack) AS last FROM objects')?.last ?? 0
    this.lastPack = Math.max(this.lastPack, this.catalog.fact<number>(LAST_RESERVED) ?? 0, ...this.numbers()) + 1
    return this.lastPack
  }

  /** Creates a pack's file with its header, and returns it open. */
  create(pack: number): number {
    const fd = openSync(this.fileOf(pack), 'wx', 0o600)
    try {
      writeFully(fd, HEADER, 0)
      flush(this.directory)
    } catch (error) {
      closeSync(fd)
      throw error
    }
    return fd
  }

  /** Deletes a pack that no object is in. */
  async delete(pack: number): Promise<void> {
    this.endComparing()
    await rm(this.fileOf(pack), { force: true })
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
    const pack = this.nextNumber()
    return { pack, fd: this.create(pack), size: HEADER.length }
  }

  readPack({ pack, offset, length }: Place): Buffer {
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

  /** The numbers of the packs whose files exist. */
  numbers(): number[] {
    return readdirSync(this.directory).flatMap((name) => (/^\d+\.pack$/.test(name) ? Number.parseInt(name, 10) : []))
  }

  fileOf(pack: number): string {
    return join(this.directory, `${pack}.pack`)
  }
}

/** The offset at which the last object that the catalog knows in a pack ends, or 0 if it knows none. */
export function endOfPack(catalog: Catalog, pack: number): number {
  const sql = 'SELECT max(offset + length) AS end FROM objects WHERE pack = ?'
  return catalog.get<{ end: number | null }>(sql, pack)?.end ?? 0
}

/** Lists the packs that hold objects, each with the offset at which its last one ends. */
export function packEnds(catalog: Catalog): { pack: number; end: number }[] {
  return catalog.all('SELECT pack, max(offset + length) AS end FROM objects WHERE pack NOT NULL GROUP BY pack')
}

/** Keeps the numbers up to `last` from new packs for good, because a backup knows the packs by their numbers. */
export function reservePackNumbers(catalog: Catalog, last: number): void {
  if (last > (catalog.fact<number>(LAST_RESERVED) ?? 0)) catalog.keepFact(LAST_RESERVED, last)
}
