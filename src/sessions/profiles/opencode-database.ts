// opencode keeps the chats of all projects in one SQLite database. A session gets a database of its own with this
// project's chats, and at its end the rows that it added are inserted into the host's.

import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { type DatabaseSyncInstance as Database, DatabaseSync } from '@photostructure/sqlite'
import { PawlError } from '../../model/errors.ts'

const BUSY_MS = 5000
const MIGRATIONS = /^(__drizzle_migrations|migration|data_migration)$/
const LOGINS = ['account', 'control_account', 'credential']
/** Columns that would act on the host: a project's start-up command, and a chat's standing permissions. */
const NOT_COPIED_OUT = ['project.commands', 'session.permission']
/** Columns that advance when an earlier chat is resumed, as table, id column and advancing column. */
const ADVANCING = [
  ['session', 'id', 'time_updated'],
  ['event_sequence', 'aggregate_id', 'seq'],
] as const

const quoted = (name: string): string => `"${name.replaceAll('"', '""')}"`

/**
 * Whether the database holds a login. opencode renews such a login in place, so a copy would spend the host's token.
 */
export function holdsLogin(host: string): boolean {
  if (!existsSync(host)) return false
  const database = new DatabaseSync(host, { readOnly: true, timeout: BUSY_MS })
  try {
    const tables = tablesOf(database, 'main').filter((table) => LOGINS.includes(table))
    return tables.some((table) => database.prepare(`SELECT 1 FROM ${table}`).get())
  } finally {
    database.close()
  }
}

/** A database with the host's schema and one project's chats. Undefined if the host has none. */
export function chatsOf(host: string, project: string): Buffer | undefined {
  if (!existsSync(host)) return undefined
  return inScratch((file) => {
    joining(file, host, (database) => {
      copySchema(database)
      const inProject = "directory = :project OR substr(directory, 1, length(:project) + 1) = :project || '/'"
      database.prepare(`INSERT INTO session SELECT * FROM source.session WHERE ${inProject}`).run({ project })
      for (const table of tablesOf(database, 'source')) {
        const condition = MIGRATIONS.test(table) ? 'true' : belonging(database, table, 'main')
        if (condition && table !== 'session') copyRows(database, table, condition)
      }
    })
    return readFileSync(file)
  })
}

/**
 * Adds the workspace's new chats to the host's database. `read` returns the workspace's database, or the file beside it
 * with the given suffix.
 */
export function addChats(host: string, read: (suffix: string) => Buffer | undefined): void {
  const main = read('')
  if (!main?.length) return
  inScratch((file) => {
    writeFileSync(file, main)
    writeFileSync(`${file}-wal`, read('-wal') ?? '')
    mkdirSync(dirname(host), { recursive: true, mode: 0o700 })
    joining(host, file, (database) => {
      const isNew = tablesOf(database, 'main').length === 0
      if (isNew) copySchema(database)
      const tables = tablesOf(database, 'source')
      const unknown = tables.find((table) => !tablesOf(database, 'main').includes(table) && holdsChats(database, table))
      if (unknown)
        throw new PawlError(
          'conflict',
          `${host} has no table ${unknown}. The chats stay in the workspace. Start the same version of opencode on the host once`,
        )
      const known = tables.filter((table) => tablesOf(database, 'main').includes(table))
      for (const table of known) {
        const condition = isNew && MIGRATIONS.test(table) ? 'true' : belonging(database, table, 'source')
        if (condition) copyRows(database, table, condition, NOT_COPIED_OUT)
      }
      for (const [table, id, column] of ADVANCING.filter(([name]) => known.includes(name)))
        database.exec(`UPDATE main.${table} AS ours SET ${column} = theirs.${column} FROM source.${table} AS theirs
          WHERE theirs.${id} = ours.${id} AND theirs.${column} > ours.${column}`)
    })
  })
}

/** The condition for a table's rows that belong to the chats of `schema`. Undefined for a table with no chats. */
function belonging(database: Database, table: string, schema: string): string | undefined {
  if (table === 'session') return 'true'
  if (table === 'project') return `id IN (SELECT project_id FROM ${schema}.session)`
  const column = columnsOf(database, 'source', table).find((name) => name === 'session_id' || name === 'aggregate_id')
  // `session_share` is skipped, because its rows hold the secret that lets a shared chat be changed.
  return column && table !== 'session_share' ? `${column} IN (SELECT id FROM ${schema}.session)` : undefined
}

function holdsChats(database: Database, table: string): boolean {
  const condition = belonging(database, table, 'source')
  return !!condition && !!database.prepare(`SELECT 1 FROM source.${quoted(table)} WHERE ${condition}`).get()
}

function copyRows(database: Database, table: string, condition: string, except: string[] = []): void {
  const theirs = columnsOf(database, 'source', table)
  const columns = columnsOf(database, 'main', table)
    .filter((name) => theirs.includes(name) && !except.includes(`${table}.${name}`))
    .map(quoted)
  database.exec(`INSERT OR IGNORE INTO main.${quoted(table)} (${columns})
    SELECT ${columns} FROM source.${quoted(table)} WHERE ${condition}`)
}

/** Copies only tables and indexes, because a trigger from a workspace would run in the host's opencode. */
function copySchema(database: Database): void {
  const wanted = "type IN ('table', 'index') AND name NOT LIKE 'sqlite_%' AND sql NOT LIKE 'CREATE VIRTUAL%'"
  const rows = database.prepare(`SELECT sql FROM source.sqlite_schema WHERE ${wanted} ORDER BY type DESC`).all()
  for (const { sql } of rows) database.prepare(String(sql)).run()
}

function tablesOf(database: Database, schema: string): string[] {
  const rows = database.prepare(`SELECT name FROM ${schema}.sqlite_schema WHERE type = 'table'`).all()
  return rows.map(({ name }) => String(name))
}

function columnsOf(database: Database, schema: string, table: string): string[] {
  const rows = database.prepare('SELECT name FROM pragma_table_info(?, ?)').all(table, schema)
  return rows.map(({ name }) => String(name))
}

/** Runs one transaction on `target`, with `source` attached under that name. */
function joining(target: string, source: string, work: (database: Database) => void): void {
  const database = new DatabaseSync(target, { timeout: BUSY_MS, enableForeignKeyConstraints: false })
  try {
    database.exec('PRAGMA trusted_schema = OFF')
    database.prepare('ATTACH ? AS source').run(source)
    database.exec('BEGIN IMMEDIATE')
    work(database)
    database.exec('COMMIT')
  } finally {
    // A connection with prepared statements outlives `close`, and would keep the user's database locked.
    if (database.isTransaction) database.exec('ROLLBACK')
    database.close()
  }
}

function inScratch<T>(work: (file: string) => T): T {
  const directory = mkdtempSync(join(tmpdir(), 'pawl-chats-'))
  try {
    return work(join(directory, 'chats.db'))
  } finally {
    rmSync(directory, { recursive: true, force: true })
  }
}
