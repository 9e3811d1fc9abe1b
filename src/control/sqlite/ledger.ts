// The table `ledger`. A method reads and writes without awaiting, and each write is flushed before it returns.
import type { Catalog } from '../../store/index.ts'
import type { Effect, EffectResult, EffectWithResult, LedgerStore } from '../control-plane.ts'
import { attemptMethods, isImported, started } from '../ledger-rules.ts'

interface Row extends Pick<Effect, 'key' | 'status'> {
  body: string
  result: string | null
}

/**
 * Copies effects to another root. One that is done replaces the target's, and any other only a failed one. An identical
 * row is not written again, so that copying twice keeps the order.
 */
const COPY = `
  REPLACE INTO ledger SELECT ?, key, status, body, result FROM ledger AS old
  WHERE root = ? AND (status = 'done' OR NOT EXISTS (SELECT 1 FROM ledger WHERE root = ? AND key = old.key AND status != 'failed'))
    AND NOT EXISTS (SELECT 1 FROM ledger WHERE root = ? AND key = old.key AND status = old.status AND body = old.body)
  ORDER BY rowid`

export function sqliteLedger(catalog: Catalog): LedgerStore {
  const rowAt = (root: string, key: string): Row | undefined =>
    catalog.get('SELECT * FROM ledger WHERE root = ? AND key = ?', root, key)
  const find = (root: string, key: string): EffectWithResult | undefined => {
    const row = rowAt(root, key)
    return row && { ...fromRow(row), result: JSON.parse(row.result ?? '{}') as EffectResult }
  }
  const keep = (root: string, { key, status, ...body }: Effect, result?: EffectResult): void => {
    const values = [root, key, status, JSON.stringify(body), result ? JSON.stringify(result) : null]
    catalog.transaction(() => catalog.run('REPLACE INTO ledger VALUES (?, ?, ?, ?, ?)', ...values))
  }

  return {
    async list(root, status) {
      const sql = `SELECT key, status, body FROM ledger WHERE root = ? ${status ? 'AND status = ?' : ''} ORDER BY rowid`
      return catalog.all<Row>(sql, root, ...(status ? [status] : [])).map(fromRow)
    },
    find: async (root, key) => find(root, key),
    async start(root, effect, earlier) {
      const next = started(rowAt(root, effect.key)?.status, effect, earlier)
      if (next) keep(root, next.effect, next.result)
      return find(root, effect.key) as EffectWithResult
    },
    ...attemptMethods(async ({ root, key, attempt }, allows, changes, result) => {
      const row = rowAt(root, key)
      const effect = row && fromRow(row)
      if (effect?.attempt !== attempt || !allows(effect)) return false
      keep(root, { ...effect, ...changes }, result)
      return true
    }),
    import: async (root, effects) =>
      catalog.transaction(() =>
        effects.flatMap(({ result, ...effect }) => {
          if (!isImported(rowAt(root, effect.key)?.status, effect)) return []
          keep(root, effect, result)
          return effect.status === 'failed' ? [] : effect.key
        }),
      ),
    copy: async (from, to) =>
      catalog.transaction(() => {
        catalog.run(COPY, to, from, to, to)
        return catalog.get('SELECT 1 FROM ledger WHERE root = ?', to) !== undefined
      }),
    move: async (from, to) =>
      catalog.transaction(() => {
        catalog.run(COPY, to, from, to, to)
        catalog.run('DELETE FROM ledger WHERE root = ?', from)
      }),
  }
}

function fromRow({ key, status, body }: Row): Effect {
  return { ...(JSON.parse(body) as Effect), key, status }
}
