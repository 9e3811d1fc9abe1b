// The table `claims`.
import type { ClaimStore, StoredClaim } from '../control-plane.ts'
import type { Sql, Transact } from './sql.ts'

export function postgresClaims(sql: Sql, transact: Transact): ClaimStore {
  return {
    async list(family) {
      const rows = await sql.all<{ task: string; body: string }>('SELECT * FROM claims WHERE family = $1', family)
      return new Map(rows.map(({ task, body }) => [task, JSON.parse(body) as StoredClaim]))
    },
    swap: (family, task, expected, next) =>
      transact(async (transaction) => {
        await transaction.lock(`claims ${family}`)
        const [present] = await transaction.bodies(
          'SELECT body FROM claims WHERE family = $1 AND task = $2',
          family,
          task,
        )
        if (JSON.stringify(present) !== JSON.stringify(expected)) return false
        if (present) await transaction.run('DELETE FROM claims WHERE family = $1 AND task = $2', family, task)
        if (next) await transaction.run('INSERT INTO claims VALUES ($1, $2, $3)', family, task, JSON.stringify(next))
        return true
      }),
  }
}
