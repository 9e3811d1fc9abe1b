// The table `audit`. Writers share the lock `audit`, and a reader takes it alone. So the reader sees every id that was
// handed out, and one who goes on from the last of them misses nothing.
import { randomUUID } from 'node:crypto'
import { Mutex } from '../../model/locks.ts'
import { AUDIT_EXPIRED_AT_ONCE, AUDIT_KEPT_MS, type AuditStore, type NewAuditEntry } from '../audit-store.ts'
import type { Database } from './database.ts'

/** The writer chooses an entry's key, so that it can write again when it does not know whether a write succeeded. */
const WRITE = `
  INSERT INTO audit (key, tenant, body)
  SELECT entries.* FROM pg_advisory_xact_lock_shared(hashtextextended('audit', 0)),
    unnest($1::uuid[], $2::text[], $3::text[]) AS entries
  ON CONFLICT (key) DO UPDATE SET tenant = excluded.tenant, body = excluded.body`

const EXPIRE = `
  DELETE FROM audit WHERE id IN (
    SELECT id FROM audit WHERE at < now() - interval '${AUDIT_KEPT_MS} ms'
    LIMIT ${AUDIT_EXPIRED_AT_ONCE} FOR UPDATE SKIP LOCKED
  )`

export function postgresAudit(database: Database): AuditStore {
  const keys = new WeakMap<NewAuditEntry, string>()
  const writing = new Mutex()
  /** What comes during one write is gathered for the next, so that the log takes one connection at most. */
  let next: { entries: Set<NewAuditEntry>; written: Promise<void> } | undefined
  const write = async (entries: NewAuditEntry[]): Promise<void> => {
    next = undefined
    for (const entry of entries) if (!keys.has(entry)) keys.set(entry, randomUUID())
    const [tenants, bodies] = [
      entries.map(({ tenant }) => storable(tenant)),
      entries.map((each) => JSON.stringify(each)),
    ]
    if (entries.length > 0)
      await database.run(
        WRITE,
        entries.map((each) => keys.get(each)),
        tenants,
        bodies,
      )
  }

  return {
    async write(entries, isFlush) {
      const batch = next?.entries ?? new Set<NewAuditEntry>()
      for (const entry of entries) batch.add(entry)
      next ??= { entries: batch, written: writing.run(() => write([...batch])) }
      await next.written
      if (isFlush) await database.run(EXPIRE)
    },
    list: ({ tenant, after, limit }) =>
      database.transaction(async (transaction) => {
        await transaction.lock('audit')
        const sql = `
          SELECT id, body FROM audit WHERE id > $1 AND ($2::text IS NULL OR tenant = $2)
          ORDER BY id ${after === undefined ? 'DESC' : 'ASC'} LIMIT $3`
        const rows = await transaction.all<{ id: number; body: string }>(sql, after ?? 0, tenant, limit)
        return rows.map(({ id, body }) => ({ id, ...JSON.parse(body) })).sort((a, b) => a.id - b.id)
      }),
  }
}

/** A refused request may name any tenant. One value that PostgreSQL cannot index would hold up all later entries. */
function storable(tenant: string | null): string | null {
  return tenant?.replaceAll('\0', '').slice(0, 200) ?? null
}
