// The table `ledger`. A method that writes locks the whole of each ledger that it uses.
import type { Effect, EffectResult, EffectWithResult, LedgerStore } from '../control-plane.ts'
import { attemptMethods, isImported, started } from '../ledger-rules.ts'
import type { Sql, Transact, Transaction } from './sql.ts'

interface Row extends Pick<Effect, 'key' | 'status'> {
  body: string
  result: string | null
}

const REPLACING = `
  ON CONFLICT (root, key) DO UPDATE SET
    status = excluded.status, body = excluded.body, result = excluded.result, position = excluded.position`

/**
 * Copies effects to another root. One that is done replaces the target's, and any other only a failed one. An identical
 * row is not written again, so that copying twice keeps the order.
 */
const COPY = `
  INSERT INTO ledger SELECT $2, key, status, body, result FROM ledger WHERE root = $1 ORDER BY position ${REPLACING}
  WHERE (excluded.status = 'done' OR ledger.status = 'failed')
    AND (excluded.status, excluded.body) != (ledger.status, ledger.body)`

export function postgresLedger(sql: Sql, transact: Transact): LedgerStore {
  const locking = <T>(roots: string[], work: (transaction: Transaction) => Promise<T>): Promise<T> =>
    transact(async (transaction) => {
      for (const root of roots.toSorted()) await transaction.lock(`ledger ${root}`)
      return work(transaction)
    })

  return {
    async list(root, status) {
      const text =
        'SELECT key, status, body FROM ledger WHERE root = $1 AND status = coalesce($2, status) ORDER BY position'
      return (await sql.all<Row>(text, root, status)).map(fromRow)
    },
    find: (root, key) => find(sql, root, key),
    start: (root, effect, earlier) =>
      locking([root], async (transaction) => {
        const next = started((await rowAt(transaction, root, effect.key))?.status, effect, earlier)
        if (next) await keep(transaction, root, next.effect, next.result)
        return (await find(transaction, root, effect.key)) as EffectWithResult
      }),
    ...attemptMethods(({ root, key, attempt }, allows, changes, result) =>
      locking([root], async (transaction) => {
        const row = await rowAt(transaction, root, key)
        const effect = row && fromRow(row)
        if (effect?.attempt !== attempt || !allows(effect)) return false
        await keep(transaction, root, { ...effect, ...changes }, result)
        return true
      }),
    ),
    import: (root, effects) =>
      locking([root], async (transaction) => {
        const blocked: string[] = []
        for (const { result, ...effect } of effects) {
          if (!isImported((await rowAt(transaction, root, effect.key))?.status, effect)) continue
          await keep(transaction, root, effect, result)
          if (effect.status !== 'failed') blocked.push(effect.key)
        }
        return blocked
      }),
    copy: (from, to) =>
      locking([from, to], async (transaction) => {
        await transaction.run(COPY, from, to)
        return (await transaction.get('SELECT FROM ledger WHERE root = $1 LIMIT 1', to)) !== undefined
      }),
    move: (from, to) =>
      locking([from, to], async (transaction) => {
        await transaction.run(COPY, from, to)
        await transaction.run('DELETE FROM ledger WHERE root = $1', from)
      }),
  }
}

function rowAt(sql: Sql, root: string, key: string): Promise<Row | undefined> {
  return sql.get('SELECT * FROM ledger WHERE root = $1 AND key = $2', root, key)
}

async function find(sql: Sql, root: string, key: string): Promise<EffectWithResult | undefined> {
  const row = await rowAt(sql, root, key)
  return row && { ...fromRow(row), result: JSON.parse(row.result ?? '{}') as EffectResult }
}

function keep(sql: Sql, root: string, { key, status, ...body }: Effect, result?: EffectResult): Promise<number> {
  const values = [root, key, status, JSON.stringify(body), result ? JSON.stringify(result) : null]
  return sql.run(`INSERT INTO ledger VALUES ($1, $2, $3, $4, $5) ${REPLACING}`, ...values)
}

function fromRow({ key, status, body }: Row): Effect {
  return { ...(JSON.parse(body) as Effect), key, status }
}
