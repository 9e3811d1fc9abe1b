// Objects by hash: in append-only pack files, or for a small commit in the catalog, which saves an fsync.
import { closeSync, fdatasync, fdatasyncSync, openSync, readdirSync, rmSync, statSync, truncateSync } from 'node:fs'
import { join } from 'node:path'
import { flush } from '../linux/directories.ts'
import { readFully, writeFully } from '../linux/editor.ts'
import { PawlError, tolerate } from '../model/errors.ts'
import { KiB, MiB } from '../model/units.ts'
import { sha256 } from '../tree/content.ts'
import type { Catalog } from './catalog.ts'

const HEADER = Buffer.from('pawl pack 1\n')
const PACK_BYTES = 64 * MiB
const BUFFER_BYTES = 2 * MiB
const INLINE_BYTES = 128 * KiB

interface Place {
  pack: number
  offset: number
  length: number
}

export function damaged(problem: string): PawlError {
  return new PawlError('damaged', `the store is damaged: ${problem}. Your own files are not affected.`, {
    hint: 'see what is affected with `pawl fsck`',
  })
}

export class Packs {
  private readonly catalog: Catalog
  private readonly directory: string
  /** Used over and over, because fresh buffers would keep the garbage collector busy. */
  private readonly staging = Buffer.allocUnsafe(BUFFER_BYTES)
  /** Not yet in any file. They lie back to back in `staging`, except for one that is larger than it. */
  private readonly buffered = new Map<string, Buffer>()
  private bufferedBytes = 0
  private readonly flushing = new Set<number>()
  /** Packs that are full, and that the next commit must flush. */
  private readonly filled: number[] = []
  /** In a pack, but not yet in the catalog. */
  private readonly unlisted = new Map<string, Place>()
  private active: { pack: number; fd: number; size: number } | undefined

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

  /** The next commit stores them. */
  put(bytes: Buffer, id = sha256(bytes)): string {
    if (!this.has(id)) this.buffer(id, bytes)
    return id
  }

  /** The bytes, checked against their hash; undefined if there is no such object. */
  get(id: string): Buffer | undefined {
    const waiting = this.buffered.get(id)
    if (waiting) return Buffer.from(waiting)
    const row: (Place & { bytes?: Uint8Array | null }) | undefined =
      this.unlisted.get(id) ?? this.catalog.get('SELECT pack, offset, length, bytes FROM objects WHERE id = ?', id)
    if (!row) return undefined
    const bytes = row.pack === null ? Buffer.from(row.bytes ?? []) : this.readPack(row)
    if (sha256(bytes) === id) return bytes
    throw damaged(
      `object ${id} in ${row.pack === null ? 'the catalog' : this.fileOf(row.pack)} does not match its hash`,
    )
  }

  /** Data, fsync, then the rows, in one transaction with whatever `action` writes. */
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
    this.unlisted.clear()
    this.buffered.clear()
    this.bufferedBytes = 0
  }

  /** Cuts off what is dead at the end of each pack, which needs no free space, then rewrites those that are partly dead. Nothing else may be writing. */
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
      for (const { id, ...place } of this.catalog.all<Place & { id: string }>(
        'SELECT id, pack, offset, length FROM objects WHERE pack = ? ORDER BY offset',
        pack,
      )) {
        this.buffer(id, this.readPack(place))
      }
      this.commit(() => undefined, true)
      rmSync(this.fileOf(pack))
    }
  }

  /** Ends the pack that is being written. */
  seal(): void {
    this.retire()
    this.closeFilled()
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
    if (this.active && this.active.size >= PACK_BYTES) this.retire()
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

  /** Leaves the commit's own flush little to do. Its descriptor is apart, so that the commit still hears of errors. */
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
      return readFully(fd, Buffer.allocUnsafe(length), offset)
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
