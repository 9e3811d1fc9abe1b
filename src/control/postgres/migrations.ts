// Brings a database's tables up to date. Whichever process comes first does it, in one transaction.
import { PawlError } from '../../model/errors.ts'
import { HOMES } from './homes/schema.ts'
import { LIVE } from './live/schema.ts'
import { HOME_SHARES } from './other-hosts.ts'
import { CONTROL_PLANE } from './schema.ts'
import type { Sql, Transact } from './sql.ts'
import { TEMPLATE_HOMES } from './template-homes.ts'

export interface Migration {
  sql: string
  /** Versions of pawl that do not know this migration cannot work beside it, so no rolling upgrade crosses it. */
  breaksOlder?: true
}

/** A migration's version is its place here, from 1. One that was released never changes. */
export const MIGRATIONS: Migration[] = [
  // Tenants, tokens and the rest of `ControlPlane`.
  { sql: CONTROL_PLANE },
  // Homes, workers and directories.
  { sql: HOMES },
  // What each home takes of its tenant's limits.
  { sql: HOME_SHARES },
  // Templates' files, and their builds.
  { sql: TEMPLATE_HOMES },
  // Events, open questions and their attendants.
  { sql: LIVE },
]

const APPLIED = `
  CREATE TABLE IF NOT EXISTS migrations (
    version integer PRIMARY KEY, breaks_older boolean NOT NULL, applied_at timestamptz NOT NULL DEFAULT now()
  )`

export async function migrate(database: Sql & { transaction: Transact }, migrations = MIGRATIONS): Promise<void> {
  if ((await versionOf(database, migrations.length)) >= migrations.length) return
  await database.transaction(async (transaction) => {
    await transaction.lock('migrations')
    await transaction.run(APPLIED)
    const version = await versionOf(transaction, migrations.length)
    for (const [at, { sql, breaksOlder = false }] of migrations.entries()) {
      if (at < version) continue
      await transaction.run(sql)
      await transaction.run('INSERT INTO migrations VALUES ($1, $2)', at + 1, breaksOlder)
    }
  })
}

/** Fails if the database has a migration after the `known` ones that this version cannot work with. */
async function versionOf(sql: Sql, known: number): Promise<number> {
  if (!(await sql.get("SELECT WHERE to_regclass('migrations') IS NOT NULL"))) return 0
  const applied = await sql.all<{ version: number; breaks_older: boolean }>('SELECT * FROM migrations')
  if (!applied.some((each) => each.version > known && each.breaks_older)) return applied.length
  throw new PawlError(
    'newer-format',
    `the tables in PostgreSQL have version ${applied.length}, and this pawl knows only version ${known}`,
    { hint: 'upgrade pawl on this machine' },
  )
}
