import { closeSync, existsSync, openSync, renameSync, rmSync, statSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { DatabaseSync, type DatabaseSyncInstance, type StatementSyncInstance } from '@photostructure/sqlite'
import { flush } from '../linux/directories.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { toBytes } from '../model/paths.ts'
import { firstGeneration, type Generation, GenerationFile, isOutdated } from './damage/generation.ts'
import { checkIsUnused, placeAside } from './damage/lost-catalog.ts'

/** The first format that was released. */
const OLDEST_FORMAT = 5

/** The tables of `OLDEST_FORMAT`. A new catalog starts with these and goes through every migration. */
const SCHEMA = `
  CREATE TABLE objects (id TEXT NOT NULL UNIQUE, length INTEGER NOT NULL, pack INTEGER, offset INTEGER, bytes BLOB);
  CREATE TABLE lists (content TEXT PRIMARY KEY, chunks TEXT NOT NULL);
  CREATE TABLE loans (
    content TEXT, layer INTEGER, path TEXT NOT NULL, mtime TEXT NOT NULL, PRIMARY KEY (content, layer)
  ) WITHOUT ROWID;
  CREATE TABLE layers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, project INTEGER NOT NULL,
    source TEXT, tree TEXT, bytes INTEGER, unsynced_boot TEXT
  );
  CREATE TABLE projects (
    id INTEGER PRIMARY KEY AUTOINCREMENT, root TEXT NOT NULL UNIQUE, identity TEXT NOT NULL,
    layout TEXT NOT NULL, layer INTEGER, host TEXT
  );
  CREATE TABLE workspaces (
    id INTEGER PRIMARY KEY AUTOINCREMENT, project INTEGER NOT NULL, name TEXT NOT NULL, created_at TEXT NOT NULL,
    base TEXT NOT NULL, head TEXT NOT NULL, settings TEXT NOT NULL, UNIQUE (project, name)
  );
  CREATE TABLE events (
    workspace INTEGER, seq INTEGER, step INTEGER NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL, hash TEXT NOT NULL,
    seal TEXT NOT NULL DEFAULT '', PRIMARY KEY (workspace, seq)
  );
  CREATE INDEX events_by_step ON events (workspace, step, seq);
  CREATE INDEX events_by_type ON events (workspace, type, seq);
  CREATE TABLE rulebooks (root TEXT PRIMARY KEY, body TEXT NOT NULL);
  CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, workspace INTEGER NOT NULL, topic TEXT NOT NULL, state TEXT NOT NULL, body TEXT NOT NULL
  );
  CREATE INDEX questions_by_topic ON questions (workspace, topic);
  CREATE TABLE journals (id TEXT PRIMARY KEY, body TEXT NOT NULL);
  CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
  CREATE TABLE tokens (id INTEGER PRIMARY KEY AUTOINCREMENT, hash TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
  CREATE TABLE previews (host TEXT PRIMARY KEY, workspace INTEGER NOT NULL, body TEXT NOT NULL);
  CREATE TABLE triggers (id INTEGER PRIMARY KEY AUTOINCREMENT, workspace INTEGER NOT NULL, body TEXT NOT NULL);
  CREATE TABLE links (
    project INTEGER NOT NULL, workspace INTEGER NOT NULL, step INTEGER NOT NULL, source INTEGER NOT NULL,
    source_step INTEGER NOT NULL, at TEXT NOT NULL, base TEXT NOT NULL, head TEXT NOT NULL
  );
  CREATE TABLE setups (
    id INTEGER PRIMARY KEY AUTOINCREMENT, project INTEGER NOT NULL, recipe TEXT NOT NULL, body TEXT NOT NULL
  );
  CREATE TABLE claims (family INTEGER, task TEXT, body TEXT NOT NULL, PRIMARY KEY (family, task));
  CREATE TABLE ledger (family INTEGER, key TEXT, status TEXT NOT NULL, body TEXT NOT NULL, result TEXT, PRIMARY KEY (family, key));
  CREATE INDEX ledger_by_status ON ledger (family, status);
  CREATE TABLE provenance (root TEXT, text TEXT, body TEXT NOT NULL, PRIMARY KEY (root, text));
  CREATE TABLE heads (workspace INTEGER PRIMARY KEY, seq INTEGER NOT NULL, hash TEXT NOT NULL, signature TEXT NOT NULL);
  CREATE TABLE removed (id INTEGER PRIMARY KEY, root TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL);
  CREATE INDEX removed_by_name ON removed (root, name);
`

/**
 * Adds the history graph. The daemon then fills it from the logs and from `links`, and drops that table
 * (`src/workspace/migration.ts`).
 */
const HISTORY_GRAPH = `
  CREATE TABLE nodes (
    project INTEGER, id INTEGER, parents TEXT NOT NULL, tree TEXT, host INTEGER NOT NULL, PRIMARY KEY (project, id)
  ) WITHOUT ROWID;
  CREATE TABLE positions (
    workspace INTEGER, step INTEGER, project INTEGER NOT NULL, outside INTEGER NOT NULL, joins TEXT,
    PRIMARY KEY (workspace, step)
  ) WITHOUT ROWID;
  CREATE TABLE sources (
    project INTEGER NOT NULL, workspace INTEGER NOT NULL, step INTEGER NOT NULL,
    source INTEGER NOT NULL, source_step INTEGER NOT NULL
  );
  CREATE INDEX sources_by_source ON sources (source);
  CREATE TABLE sizes (workspace INTEGER PRIMARY KEY, seq INTEGER NOT NULL, bytes INTEGER NOT NULL);
  INSERT INTO sources SELECT project, workspace, step, source, source_step FROM links;
`

/**
 * Turns the ledgers of each workspace and its forks into one for the project, including those of removed workspaces
 * that can come back. Where several have one key, done wins over unsettled, and unsettled over failed. Settings may be
 * invalid JSON here, because `fsck --repair` mends those only after the migration.
 */
const PROJECT_LEDGER = `
  ALTER TABLE ledger RENAME TO family_ledger;
  CREATE TABLE ledger (root TEXT, key TEXT, status TEXT NOT NULL, body TEXT NOT NULL, result TEXT, PRIMARY KEY (root, key));
  WITH members (family, root) AS (
    SELECT coalesce(iif(json_valid(settings), settings ->> 'family', NULL), workspaces.id), root
    FROM workspaces JOIN projects ON projects.id = project
    UNION SELECT body ->> '$.files.family', root FROM removed WHERE json_valid(body)
  )
  INSERT OR IGNORE INTO ledger (rowid, root, key, status, body, result)
    SELECT old.rowid, coalesce(nullif(root, ''), old.family), key, status, json_set(body, '$.family', old.family), result
    FROM family_ledger AS old LEFT JOIN members ON members.family = old.family
    ORDER BY status != 'done', status != 'unsettled', old.rowid DESC;
  DROP TABLE family_ledger;
  CREATE INDEX ledger_by_status ON ledger (root, status);
`

/** The SQL that leads from each format to the next, starting at `OLDEST_FORMAT`. */
const MIGRATIONS = [HISTORY_GRAPH, PROJECT_LEDGER]

/** The version of everything in PAWL_HOME: this schema, packs, trees and events. */
const STORE_FORMAT = OLDEST_FORMAT + MIGRATIONS.length

/** How long a reading thread waits while the main thread resets the -wal file. */
const READER_PATIENCE_MS = 10_000
const PAGES_FREED_AT_ONCE = 250

type Value = string | number | null | Uint8Array

/** The SQLite database. Only the daemon opens it: its main thread to write, and its other threads to read. */
export class Catalog {
  readonly pageBytes: number
  readonly isReadOnly: boolean
  private readonly database: DatabaseSyncInstance
  private readonly statements = new Map<string, StatementSyncInstance>()
  private durable = false
  private isShortOfRoom = false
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
    if (format !== 0 && (format < OLDEST_FORMAT || format > STORE_FORMAT)) {
      this.database.close()
      throw unreadableFormat(this.file, format)
    }
    if (format === 0) {
      checkIsUnused(home)
      this.exec('PRAGMA auto_vacuum = INCREMENTAL')
    }
    this.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -8192')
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

  private migrate(format: number): void {
    const changes = format === 0 ? [SCHEMA, ...MIGRATIONS] : MIGRATIONS.slice(format - OLDEST_FORMAT)
    this.transaction(() => this.exec(`${changes.join('')} PRAGMA user_version = ${STORE_FORMAT}`))
  }

  get<Row>(sql: string, ...values: Value[]): Row | undefined {
    return this.prepare(sql).get(...values) as Row | undefined
  }

  all<Row>(sql: string, ...values: Value[]): Row[] {
    return this.prepare(sql).all(...values) as Row[]
  }

  /** Gives the id of the last row inserted. */
  run(sql: string, ...values: Value[]): number {
    return Number(this.prepare(sql).run(...values).lastInsertRowid)
  }

  /**
   * Runs `action` in a transaction, or in the current one. A transaction that is not `durable` survives a crash of
   * pawl, but not of the machine, until a durable one follows.
   */
  transaction<T>(action: () => T, durable = true): T {
    if (this.database.isTransaction) return action()
    if (durable !== this.durable) this.exec(`PRAGMA synchronous = ${durable ? 'FULL' : 'NORMAL'}`)
    this.durable = durable
    this.run('BEGIN')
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
    }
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
    this.run('BEGIN')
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
    this.exec('PRAGMA wal_checkpoint(TRUNCATE)')
  }

  /** What SQLite finds wrong with the catalog as it is on disk. This reads all of it. */
  problems(): string[] {
    this.run('PRAGMA shrink_memory')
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
      this.database.close()
    }
  }

  /** Writes the open database under its name again. A file that took its place is set aside. */
  private putBack(): void {
    const { file } = this
    const draft = `${file}.draft`
    closeSync(openSync(draft, 'w', 0o600))
    this.run('VACUUM INTO ?', draft)
    flush(toBytes(draft))
    if (existsSync(file)) renameSync(file, join(placeAside(dirname(file)), basename(file)))
    for (const ending of ['-wal', '-shm']) rmSync(file + ending, { force: true })
    renameSync(draft, file)
    flush(toBytes(dirname(file)))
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
