// Looks at a database for `pawl doctor`. Unlike `Database.open`, it migrates nothing.
import { clientConfig, type DatabaseSettings, statementError, unavailable } from './connection.ts'
import { MIGRATIONS } from './migrations.ts'

export interface DatabaseReport {
  version: string
  /** The most connections that the server accepts. */
  connections: number
  isDurable: boolean
  mayCreate: boolean
  /** How many of this version's migrations are still to be applied. Negative if a later version has added others. */
  pending: number
}

const SETTINGS = `
  SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
    current_setting('max_connections')::integer AS connections,
    current_setting('fsync')::boolean AS "isDurable",
    coalesce(has_schema_privilege(current_schema(), 'CREATE'), false) AS "mayCreate",
    to_regclass('migrations') IS NOT NULL AS "hasTables"`

export async function inspectDatabase(settings: DatabaseSettings): Promise<DatabaseReport> {
  const driver = (await import('pg')).default
  // A connection that breaks fails its statement. Unheard, its event would end the process.
  const client = new driver.Client(clientConfig(driver, settings)).on('error', () => {})
  await client.connect().catch((cause) => Promise.reject(unavailable(cause)))
  try {
    const { hasTables, ...report } = (await client.query(SETTINGS)).rows[0]
    const applied = hasTables ? (await client.query('SELECT FROM migrations')).rows.length : 0
    return { ...report, pending: MIGRATIONS.length - applied }
  } catch (cause) {
    throw statementError(cause)
  } finally {
    await client.end()
  }
}
