// The table `registrations`. Its transactions are not flushed, because the host's own flush of the same file follows.

import type { Catalog } from '../../store/index.ts'
import type { Admission, Registration, WorkspaceStore } from '../control-plane.ts'
import { newId } from './ids.ts'
import { isOpenTenant } from './tenants.ts'

export function sqliteWorkspaces(catalog: Catalog): WorkspaceStore {
  const put = (row: Omit<Registration, 'id'>, id = newId(catalog, 'registrations', row.tenant)): number => {
    const values = [id, row.globalId, row.tenant, row.project, row.name, row.family, row.host]
    return catalog.run('REPLACE INTO registrations VALUES (?, ?, ?, ?, ?, ?, ?)', ...values)
  }
  const countOf = (tenant: string): number => {
    const sql = 'SELECT count(*) AS count FROM registrations WHERE tenant = ? AND name IS NOT NULL'
    return catalog.get<{ count: number }>(sql, tenant)?.count ?? 0
  }
  const remove = (id: number): void => {
    const { family } = catalog.get<Registration>('SELECT family FROM registrations WHERE id = ?', id) ?? {}
    catalog.run('DELETE FROM registrations WHERE id = ?', id)
    if (family === undefined || catalog.get('SELECT 1 FROM registrations WHERE family = ?', family)) return
    catalog.run('DELETE FROM claims WHERE family = ?', family)
    catalog.run('DELETE FROM ledger WHERE root = ?', String(family))
  }

  return {
    create: async (place, wanted, limit, tenantLimit = null) =>
      catalog.transaction((): Admission => {
        if (!isOpenTenant(catalog, place.tenant)) return { isClosed: true }
        const sql = 'SELECT name FROM registrations WHERE project = ? AND name IS NOT NULL'
        const names = new Set(catalog.all<Registration>(sql, place.project).map(({ name }) => name))
        for (const { name } of wanted) {
          if (names.has(name)) return { taken: name }
          names.add(name)
        }
        if (names.size > limit) return { isFull: 'project' }
        if (tenantLimit !== null && countOf(place.tenant) + wanted.length > tenantLimit) return { isFull: 'tenant' }
        const created = wanted.map((each) => {
          const id = put({ ...place, ...each, family: each.family ?? 0 }, each.id)
          if (each.family === undefined) catalog.run('UPDATE registrations SET family = id WHERE id = ?', id)
          return { ...place, ...each, id, family: each.family ?? id }
        })
        return { created }
      }, false),
    release: async (id, canComeBack) =>
      catalog.transaction(() => {
        if (canComeBack) catalog.run('UPDATE registrations SET name = NULL WHERE id = ?', id)
        else remove(id)
      }, false),
    async count(host) {
      const sql = 'SELECT count(*) AS total, count(name) AS named FROM registrations WHERE host = ?'
      const { total = 0, named = 0 } = catalog.get<{ total: number; named: number }>(sql, host) ?? {}
      return { all: total, removed: total - named }
    },
    reconcile: async (host, present) =>
      catalog.transaction(() => {
        const rows = catalog.all<Registration>('SELECT id, name, family FROM registrations WHERE host = ?', host)
        const stale = new Map(rows.map((row) => [row.id, row]))
        // Nothing is written if nothing differs, so that a daemon can start on a full disk.
        for (const each of present) {
          const known = stale.get(each.id)
          if (known?.name !== each.name || known.family !== each.family) put(each, each.id)
          stale.delete(each.id)
        }
        for (const id of stale.keys()) remove(id)
      }, false),
  }
}
