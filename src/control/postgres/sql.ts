// Statements, on the pool or in a transaction. Values go in as `$1`, `$2` and so on.
import type { QueryResult } from 'pg'

export abstract class Sql {
  protected abstract query(text: string, values: unknown[]): Promise<QueryResult>

  async all<Row>(text: string, ...values: unknown[]): Promise<Row[]> {
    return (await this.query(text, values)).rows
  }

  async get<Row>(text: string, ...values: unknown[]): Promise<Row | undefined> {
    return (await this.query(text, values)).rows[0]
  }

  /** Returns how many rows it changed. */
  async run(text: string, ...values: unknown[]): Promise<number> {
    return (await this.query(text, values)).rowCount ?? 0
  }

  /** Parses the column `body` of each row. Bodies are text, because `jsonb` reorders keys and refuses some strings. */
  async bodies<Body>(text: string, ...values: unknown[]): Promise<Body[]> {
    return (await this.all<{ body: string }>(text, ...values)).map(({ body }) => JSON.parse(body))
  }

  /** Tells the processes that listen on `channel`. In a transaction, it does so only if that commits. */
  async notify(channel: string, payload = ''): Promise<void> {
    await this.query('SELECT pg_notify($1, $2)', [channel, payload])
  }
}

/** Each statement sees what others committed before it began. So lock first, and then read. */
export abstract class Transaction extends Sql {
  /** Takes the advisory lock `name` until the transaction ends. */
  async lock(name: string, mode: 'exclusive' | 'shared' = 'exclusive'): Promise<void> {
    const take = mode === 'shared' ? 'pg_advisory_xact_lock_shared' : 'pg_advisory_xact_lock'
    await this.query(`SELECT ${take}(hashtextextended($1, 0))`, [name])
  }
}

/** Runs `work` in a transaction, and returns once that is durable. */
export type Transact = <T>(work: (transaction: Transaction) => Promise<T>) => Promise<T>
