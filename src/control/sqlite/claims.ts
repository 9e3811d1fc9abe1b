// The table `claims`.
import type { Catalog } from '../../store/index.ts'
import type { ClaimStore, StoredClaim } from '../control-plane.ts'

interface Row {
  task: string
  body: string
}

export function sqliteClaims(catalog: Catalog): ClaimStore {
  return {
    async list(family) {
      const rows = catalog.all<Row>('SELECT task, body FROM claims WHERE family = ?', family)
      return new Map(rows.map(({ task, body }) => [task, JSON.parse(body) as StoredClaim]))
    },
    swap: async (family, task, expected, next) =>
      catalog.transaction(() => {
        const row = catalog.get<Row>('SELECT body FROM claims WHERE family = ? AND task = ?', family, task)
        if (JSON.stringify(row && JSON.parse(row.body)) !== JSON.stringify(expected)) return false
        if (next) catalog.run('REPLACE INTO claims VALUES (?, ?, ?)', family, task, JSON.stringify(next))
        else catalog.run('DELETE FROM claims WHERE family = ? AND task = ?', family, task)
        return true
      }),
  }
}
