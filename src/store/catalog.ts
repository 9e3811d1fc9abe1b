import { closeSync, existsSync, openSync, renameSync, rmSync, statSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { DatabaseSync, type DatabaseSyncInstance, type StatementSyncInstance } from '@photostructure/sqlite'
import { flush } from '../linux/directories.ts'
import { freeBytes } from '../linux/space.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { toBytes } from '../model/paths.ts'
import { outsideRequest } from '../model/request-context.ts'
import { MiB } from '../model/units.ts'
import { logged } from '../system/index.ts'
import { sha256 } from '../tree/content.ts'
import { firstGeneration, type Generation, GenerationFile, isOutdated } from './damage/generation.ts'
import { checkIsUnused, placeAside } from './damage/lost-catalog.ts'
import { MIGRATION, OLDEST_FORMAT, SCHEMA, STORE_FORMAT } from './schema.ts'

/** How long a reading thread waits while the main thread resets the -wal file. */
const READER_PATIENCE_MS = 10_000
const PAGES_FREED_AT_ONCE = 250
/** How long after an erasure the -wal file is emptied, and how long after a reader prevented that. */
const EMPTY_LOG_DELAY_MS = 250
/** The free space that overwriting deleted pages must leave. */
const SPARE_BYTES = 64 * MiB

type Value = string | number | null | Uint8Array

/** The SQLite database. Only the daemon opens it: its main thread to write, and its other threads to read. */
export class Catalog {
  readonly pageBytes: number
  readonly isReadOnly: boolean
  /** How often rows were erased or collected since the catalog was opened. A copy of it must then lose their bytes too. */
  erasures = 0
  private readonly database: DatabaseSyncInstance
  private readonly statements = new Map<string, StatementSyncInstance>()
  private durable = false
  private isShortOfRoom = false
  private isOverwriting = false
  private logTimer: NodeJS.Timeout | undefined
  private readonly file: string
  private readonly inode: bigint
  private readonly generationFile: GenerationFile
  /** Undefined while the catalog is outdated. */
  private generation: Generation | undefined

  constructor(file: string, isReadOnly = false) {
    const home = dirname(file)
    this.isReadOnly = isReadOnly
    this.file = file
    this.generationFile = new GenerationFile(home)
    // Closing a descriptor would release the locks that SQLite holds on the file for the main thread.
    if (!isReadOnly) {
      // This comes before SQLite opens the file, since that deletes the -wal file of an empty one.
      if (!statSync(file, { throwIfNoEntry: false })?.size) checkIsUnused(home)
      closeSync(openSync(file, 'a', 0o600))
    }
    this.inode = statSync(file, { bigint: true }).ino
    this.database = new DatabaseSync(file, { readOnly: isReadOnly })
    if (isReadOnly) this.exec(`PRAGMA busy_timeout = ${READER_PATIENCE_MS}`)
    else this.prepareToWrite(home)
    this.pageBytes = this.get<{ page_size: number }>('PRAGMA page_size')?.page_size ?? 0
  }

  private prepareToWrite(home: string): void {
    const format = this.get<{ user_version: number }>('PRAGMA user_version')?.user_version ?? 0
    if (this.isFromUnreleasedBuild(format)) {
      this.database.close()
      throw unreleasedFormat(this.file, format)
    }
    if (format !== 0 && (format < OLDEST_FORMAT || format > STORE_FORMAT)) {
      this.database.close()
      throw unreadableFormat(this.file, format)
    }
    if (format === 0) {
      checkIsUnused(home)
      this.exec('PRAGMA auto_vacuum = INCREMENTAL')
    }
    this.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -8192')
    // FAST zeroes deleted rows in the pages that are written anyway, so it costs no I/O. It skips the pages that become
    // free, which `shrink` cuts off. ON would write those too, and a full disk could then refuse a large deletion.
    this.exec('PRAGMA secure_delete = FAST')
    if (format < STORE_FORMAT) this.migrate(format)
    const own = this.fact<Generation>('generation')
    if (!isOutdated(own, this.generationFile.read())) this.generation = own ?? firstGeneration()
  }

  /** The size of the database, with the changes that are still in its -wal file. */
  get bytes(): number {
    return (this.get<{ page_count: number }>('PRAGMA page_count')?.page_count ?? 0) * this.pageBytes
  }

  get isOpen(): boolean {
    return this.database.isOpen
  }

  /** Whether the rest of the store is newer than this catalog, as when the catalog comes from a backup. */
  get isOutdated(): boolean {
    return this.generation === undefined
  }

  /**
   * Whether the file was deleted or replaced since it was opened. The open database is still whole, and `close` puts it
   * back.
   */
  get isDisplaced(): boolean {
    return statSync(this.file, { bigint: true, throwIfNoEntry: false })?.ino !== this.inode
  }

  /** Accepts an outdated catalog as the current one. Call it once the files that it does not know are set aside. */
  acceptAsLatest(): void {
    // A new store id means that the catalog which this one replaced would now count as outdated.
    this.generation = firstGeneration()
    this.transaction(() => undefined)
  }

  /** Some builds that were never released gave the numbers 6 and 7 to other tables than those of today's format. */
  private isFromUnreleasedBuild(format: number): boolean {
    return [6, 7].includes(format) && !this.get("SELECT 1 FROM pragma_table_info('prompts')")
  }

  private migrate(format: number): void {
    this.database.function('sha256', (text: string) => sha256(text))
    this.transaction(() => this.exec(`${format === 0 ? SCHEMA : ''}${MIGRATION} PRAGMA user_version = ${STORE_FORMAT}`))
  }

  get<Row>(sql: string, ...values: Value[]): Row | undefined {
    return this.prepare(sql).get(...values) as Row | undefined
  }

  all<Row>(sql: string, ...values: Value[]): Row[] {
    return this.prepare(sql).all(...values) as Row[]
  }

  /** As `all`, for SQL that will not come again, and so is not worth keeping prepared. */
  allOnce<Row>(sql: string): Row[] {
    return this.database.prepare(sql).all() as Row[]
  }

  /** Gives the id of the last row inserted. Outside a transaction, the change is durable when this returns. */
  run(sql: string, ...values: Value[]): number {
    if (!this.database.isTransaction) this.setDurable(true)
    return Number(this.prepare(sql).run(...values).lastInsertRowid)
  }

  /**
   * Runs `action` in a transaction, or in the current one. A transaction that is not `durable` survives a crash of
   * pawl, but not of the machine, until a durable one follows.
   */
  transaction<T>(action: () => T, durable = true): T {
    if (this.database.isTransaction) return action()
    this.setDurable(durable)
    this.prepare('BEGIN').run()
    try {
      const result = action()
      const next = durable && this.generation && { store: this.generation.store, count: this.generation.count + 1 }
      if (next) this.keepFact('generation', next)
      this.run('COMMIT')
      if (next) {
        this.generation = next
        this.generationFile.write(next)
      }
      return result
    } catch (error) {
      // A full disk rolls the transaction back by itself.
      if (this.database.isTransaction) this.run('ROLLBACK')
      throw error
    } finally {
      if (this.isOverwriting) this.exec('PRAGMA secure_delete = FAST')
      this.isOverwriting = false
    }
  }

  /**
   * Makes the rest of the current transaction zero the pages that it frees, if the disk has room to log them all. The
   * -wal file, which has their earlier versions, is emptied soon afterwards.
   */
  overwriteDeletions(): void {
    this.erasures++
    this.isOverwriting = freeBytes(dirname(this.file)) > this.bytes + SPARE_BYTES
    if (this.isOverwriting) this.exec('PRAGMA secure_delete = ON')
    this.emptyLogSoon()
  }

  /** Empties the -wal file. If another thread is reading it, this tries again later, since waiting would stop every verb. */
  private emptyLog(): void {
    clearTimeout(this.logTimer)
    this.logTimer = undefined
    if (this.get<{ busy: number }>('PRAGMA wal_checkpoint(TRUNCATE)')?.busy) this.emptyLogSoon()
  }

  private emptyLogSoon(): void {
    const attempt = (): void => {
      try {
        if (this.isOpen) this.emptyLog()
      } catch (error) {
        logged("could not empty the catalog's log")(error)
      }
    }
    this.logTimer ??= outsideRequest(() => setTimeout(attempt, EMPTY_LOG_DELAY_MS).unref())
  }

  /** Lets SQL on this connection call `implementation`. */
  defineFunction(name: string, implementation: (first: string, second: string) => Value): void {
    this.database.function(name, implementation)
  }

  /** Reads a named JSON value that the daemon keeps for itself. */
  fact<T>(name: string): T | undefined {
    const row = this.get<{ value: string }>('SELECT value FROM facts WHERE name = ?', name)
    return row && (JSON.parse(row.value) as T)
  }

  keepFact<T>(name: string, value: T): T {
    this.transaction(() => this.run('INSERT OR REPLACE INTO facts VALUES (?, ?)', name, JSON.stringify(value)))
    return value
  }

  /** Lists the names of the facts that start with `prefix`, and whose JSON contains `text`. */
  factNames(prefix: string, text = ''): string[] {
    const sql = 'SELECT name FROM facts WHERE name GLOB ? AND instr(value, ?)'
    return this.all<{ name: string }>(sql, `${prefix}*`, text).map(({ name }) => name)
  }

  deleteFact(name: string): void {
    this.run('DELETE FROM facts WHERE name = ?', name)
  }

  /** Runs `action` on the catalog as it is at one moment, whatever the main thread writes meanwhile. */
  snapshot<T>(action: () => T): T {
    if (this.database.isTransaction) return action()
    this.prepare('BEGIN').run()
    try {
      return action()
    } finally {
      if (this.database.isTransaction) this.run('ROLLBACK')
    }
  }

  /** Gives the space of deleted rows back to the filesystem. It calls `pause` between pieces of the work. */
  async shrink(pause: () => unknown): Promise<void> {
    const free = this.get<{ freelist_count: number }>('PRAGMA freelist_count')?.freelist_count ?? 0
    for (let left = free; left > 0; left -= PAGES_FREED_AT_ONCE) {
      this.exec(`PRAGMA incremental_vacuum(${PAGES_FREED_AT_ONCE})`)
      await pause()
    }
    this.emptyLog()
  }

  /** What SQLite finds wrong with the catalog as it is on disk. This reads all of it. */
  problems(): string[] {
    this.exec('PRAGMA shrink_memory')
    const verdicts = this.all<{ quick_check: string }>('PRAGMA quick_check').map((row) => row.quick_check)
    return verdicts.filter((verdict) => verdict !== 'ok').map((verdict) => `catalog: ${verdict}`)
  }

  /** While the disk is short of room, makes SQLite reuse its -wal file after each commit, and not only at 4 MiB. */
  saveRoom(isShort: boolean): void {
    if (isShort !== this.isShortOfRoom) this.exec(`PRAGMA wal_autocheckpoint = ${isShort ? 1 : 1000}`)
    this.isShortOfRoom = isShort
  }

  /** Moves the log into the database file and closes it, so that a copy of that file alone is complete. */
  close(): void {
    if (!this.isOpen) return
    try {
      if (this.isReadOnly) return
      if (!this.isDisplaced) this.exec('PRAGMA wal_checkpoint(TRUNCATE)')
      else if (existsSync(dirname(this.file))) this.putBack()
    } catch (error) {
      // On a full disk the -wal file stays, and the next start reads it.
      if (toPawlError(error).code !== 'disk-full') throw error
    } finally {
      this.generationFile.close()
      // SQLite keeps its files open until every prepared statement has been collected.
      this.statements.clear()
      this.database.close()
    }
  }

  /** Writes the catalog as it is at this moment into an empty file, which is not flushed. */
  copyTo(file: string): void {
    this.prepare('VACUUM INTO ?').run(file)
  }

  /** Writes the open database under its name again. A file that took its place is set aside. */
  private putBack(): void {
    const { file } = this
    const draft = `${file}.draft`
    closeSync(openSync(draft, 'w', 0o600))
    this.copyTo(draft)
    flush(toBytes(draft))
    if (existsSync(file)) renameSync(file, join(placeAside(dirname(file)), basename(file)))
    for (const ending of ['-wal', '-shm']) rmSync(file + ending, { force: true })
    renameSync(draft, file)
    flush(toBytes(dirname(file)))
  }

  private setDurable(durable: boolean): void {
    if (durable !== this.durable) this.exec(`PRAGMA synchronous = ${durable ? 'FULL' : 'NORMAL'}`)
    this.durable = durable
  }

  private exec(sql: string): void {
    this.database.exec(sql)
  }

  private prepare(sql: string): StatementSyncInstance {
    const statement = this.statements.get(sql) ?? this.database.prepare(sql)
    this.statements.set(sql, statement)
    return statement
  }
}

function unreleasedFormat(file: string, format: number): PawlError {
  const message = `${file} has format ${format} of a build that was never released, which this pawl cannot read. Nothing was changed.`
  return new PawlError('unsupported', message, {
    hint: 'apply or export its work with the build that made it, and point PAWL_HOME at another directory',
  })
}

function unreadableFormat(file: string, format: number): PawlError {
  if (format > STORE_FORMAT) {
    const message = `${file} has format ${format}; this pawl reads ${STORE_FORMAT}. Nothing was changed.`
    return new PawlError('newer-format', message, { hint: 'upgrade pawl, or point PAWL_HOME at another directory' })
  }
  const message = `${file} has format ${format}, from before the first release; this pawl reads ${OLDEST_FORMAT} and later. Nothing was changed.`
  return new PawlError('unsupported', message, {
    hint: 'apply its work with the build that made it, and point PAWL_HOME at another directory',
  })
}
