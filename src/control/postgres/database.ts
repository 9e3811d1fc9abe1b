// A process's pool of connections to PostgreSQL.
import type { Pool, PoolClient, QueryResult } from 'pg'
import { outsideRequest } from '../../model/request-context.ts'
import { clientConfig, type DatabaseSettings, type Driver, statementError, unavailable } from './connection.ts'
import { type DatabaseReport, inspectDatabase } from './inspect.ts'
import { migrate } from './migrations.ts'
import { type Listener, Notifications } from './notifications.ts'
import { Sql, Transaction } from './sql.ts'

const CONNECTIONS = 4

/** Whatever the server's defaults are, a commit must be on disk when it returns, and a statement must see earlier ones. */
const SESSION = `
  SET default_transaction_isolation = 'read committed';
  SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

/**
 * The clock ticks 100,000 times a second here, which keeps an id within 15 digits. The statement need not wait for the
 * disk, because the commit that stores an id flushes everything before it.
 */
const NEW_IDS = `
  UPDATE ids SET last = greatest(last + $1, (extract(epoch FROM clock_timestamp()) * 100000)::bigint)
  RETURNING last, set_config('synchronous_commit', 'off', true)`

export class Database extends Sql {
  private readonly pool: Pool
  private readonly notifications: Notifications

  /** Connects, and brings the tables up to date. */
  static async open(settings: DatabaseSettings): Promise<Database> {
    const database = new Database((await import('pg')).default, settings)
    try {
      await migrate(database)
      return database
    } catch (error) {
      await database.close()
      throw error
    }
  }

  /** Reports on a database without changing it. */
  static inspect(settings: DatabaseSettings): Promise<DatabaseReport> {
    return inspectDatabase(settings)
  }

  private constructor(driver: Driver, settings: DatabaseSettings) {
    super()
    const config = clientConfig(driver, settings)
    this.notifications = new Notifications(() => new driver.Client(config))
    this.pool = new driver.Pool({
      ...config,
      max: settings.connections ?? CONNECTIONS,
      // A connection that breaks fails its statement, and leaves the pool. Unheard, its event would end the process.
      onConnect: (client) => client.on('error', () => {}).query(SESSION),
    }).on('error', () => {})
  }

  /** If it fails with `unavailable`, the transaction may still have committed. `work` must not use the pool. */
  transaction<T>(work: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.withConnection(async (connection) => {
      await connection.run('BEGIN')
      try {
        const result = await work(connection)
        await connection.commit()
        return result
      } catch (error) {
        await connection.rollBack()
        throw error
      }
    })
  }

  /**
   * Calls `listener` for each notification on `channel` from the time that this returns, until the returned function is
   * called. Notifications are lost while PostgreSQL is away, so afterwards `listener` is called once with no payload.
   */
  listen(channel: string, listener: Listener): Promise<() => void> {
    return this.notifications.listen(channel, listener)
  }

  /**
   * Returns rising ids that no process has had. A running number would tell a customer how many rows the others have
   * added, so they come from the clock.
   */
  async newIds(count: number): Promise<number[]> {
    const { last } = (await this.get(NEW_IDS, count)) as { last: number }
    return Array.from({ length: count }, (_, at) => last - count + 1 + at)
  }

  async close(): Promise<void> {
    this.notifications.close()
    if (!this.pool.ending) await this.pool.end()
  }

  protected query(text: string, values: unknown[]): Promise<QueryResult> {
    return this.withConnection((connection) => connection.query(text, values))
  }

  private async withConnection<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    const client = await outsideRequest(() => this.pool.connect()).catch((cause) => Promise.reject(unavailable(cause)))
    const connection = new Connection(client)
    return work(connection).finally(() => client.release(connection.isBroken))
  }
}

class Connection extends Transaction {
  /** A statement may still be running on it, so it must not be used again. */
  isBroken = false
  private readonly client: PoolClient

  constructor(client: PoolClient) {
    super()
    this.client = client
  }

  async query(text: string, values: unknown[]): Promise<QueryResult> {
    try {
      return await this.client.query(text, values)
    } catch (cause) {
      const error = statementError(cause)
      this.isBroken ||= error.code === 'unavailable'
      throw error
    }
  }

  async commit(): Promise<void> {
    // After a failed statement, PostgreSQL answers COMMIT with ROLLBACK, and not with an error.
    if ((await this.query('COMMIT', [])).command !== 'COMMIT') throw new Error('the transaction was rolled back')
  }

  async rollBack(): Promise<void> {
    if (this.isBroken) return
    await this.query('ROLLBACK', []).catch(() => {
      this.isBroken = true
    })
  }
}
