// The table `audit`. An entry is written at once, before its action starts, so the transaction that stores the action
// also flushes the entry: no crash can keep the one and lose the other.
import type { AuditEntry } from '../../protocol/schemas/operations.ts'
import type { Catalog } from '../../store/index.ts'
import { AUDIT_EXPIRED_AT_ONCE, AUDIT_KEPT_MS, type AuditStore, type NewAuditEntry } from '../audit-store.ts'

const EXPIRE = `
  DELETE FROM audit WHERE id IN (SELECT id FROM audit ORDER BY id LIMIT ${AUDIT_EXPIRED_AT_ONCE})
    AND iif(json_valid(body), body ->> 'at', NULL) < ?`

export function sqliteAudit(catalog: Catalog): AuditStore {
  const ids = new WeakMap<NewAuditEntry, number>()
  const store = (entry: NewAuditEntry): number => {
    const [id, values] = [ids.get(entry), [entry.tenant, JSON.stringify(entry)]]
    if (id === undefined) return catalog.run('INSERT INTO audit (tenant, body) VALUES (?, ?)', ...values)
    catalog.run('UPDATE audit SET tenant = ?, body = ? WHERE id = ?', ...values, id)
    return id
  }

  return {
    async write(entries, isFlush) {
      if (!catalog.isOpen) return
      const stored = catalog.transaction(() => {
        if (isFlush) catalog.run(EXPIRE, new Date(Date.now() - AUDIT_KEPT_MS).toISOString())
        return entries.map((entry) => [entry, store(entry)] as const)
      }, isFlush)
      for (const [entry, id] of stored) ids.set(entry, id)
    },
    async list({ tenant, after, limit }) {
      const ofTenant = tenant === undefined ? '' : 'AND tenant = ?'
      const sql = `SELECT * FROM audit WHERE id > ? ${ofTenant} ORDER BY id ${after === undefined ? 'DESC' : 'ASC'} LIMIT ?`
      return catalog
        .all<{ id: number; body: string }>(sql, after ?? 0, ...(tenant === undefined ? [] : [tenant]), limit)
        .map(({ id, body }): AuditEntry => ({ id, ...JSON.parse(body) }))
        .sort((a, b) => a.id - b.id)
    },
  }
}
