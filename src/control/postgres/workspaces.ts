// The table `registrations`. A method that writes first locks the tenants whose rows it changes.
import { PawlError } from '../../model/errors.ts'
import type { Admission, Registration, WorkspaceStore } from '../control-plane.ts'
import type { Database } from './database.ts'
import type { Sql, Transact } from './sql.ts'
import { isOpenTenant } from './tenants.ts'

/** It never takes a row from another host. */
const PUT = `
  INSERT INTO registrations
  SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[], $6::bigint[], $7::text[])
  ON CONFLICT (id) DO UPDATE SET
    global_id = excluded.global_id, project = excluded.project, name = excluded.name, family = excluded.family
  WHERE registrations.host = excluded.host`

const STANDING = `
  SELECT array(SELECT name FROM registrations WHERE project = $1 AND name = ANY ($3)) AS taken,
    coalesce((SELECT count FROM workspace_counts WHERE scope = 'project' AND name = $1), 0) AS "inProject",
    coalesce((SELECT count FROM workspace_counts WHERE scope = 'tenant' AND name = $2), 0) AS "inTenant"`

interface Standing {
  taken: string[]
  inProject: number
  inTenant: number
}

export function postgresWorkspaces(database: Database, transact: Transact): WorkspaceStore {
  return {
    async create(place, wanted, limit, tenantLimit = null) {
      const ids = await database.newIds(wanted.length)
      return transact(async (transaction): Promise<Admission> => {
        const { project, tenant } = place
        await transaction.lock(`tenant ${tenant}`)
        if (!(await isOpenTenant(transaction, tenant))) return { isClosed: true }
        const names = wanted.map(({ name }) => name)
        const { taken, inProject, inTenant } = (await transaction.get(STANDING, project, tenant, names)) as Standing
        const used = new Set(taken)
        for (const name of names) {
          if (used.has(name)) return { taken: name }
          used.add(name)
        }
        if (inProject + wanted.length > limit) return { isFull: 'project' }
        if (tenantLimit !== null && inTenant + wanted.length > tenantLimit) return { isFull: 'tenant' }
        const created = wanted.map((each, at) => {
          const id = each.id ?? (ids[at] as number)
          return { ...place, ...each, id, family: each.family ?? id }
        })
        await put(transaction, created)
        return { created }
      })
    },
    release: (id, canComeBack) =>
      transact(async (transaction) => {
        const row = await transaction.get<Registration>('SELECT tenant FROM registrations WHERE id = $1', id)
        if (!row) return
        await transaction.lock(`tenant ${row.tenant}`)
        await (canComeBack ? freeNames(transaction, [id]) : remove(transaction, [id]))
      }),
    async count(host) {
      const sql = 'SELECT count(*) AS all, count(*) - count(name) AS removed FROM registrations WHERE host = $1'
      return (await database.get(sql, host)) as { all: number; removed: number }
    },
    reconcile: (host, present) =>
      transact(async (transaction) => {
        const rows = await transaction.all<Registration>('SELECT * FROM registrations WHERE host = $1', host)
        const stale = new Map(rows.map((row) => [row.id, row]))
        const changed = present.filter(({ id, name, family }) => {
          const known = stale.get(id)
          stale.delete(id)
          return known?.name !== name || known.family !== family
        })
        const tenants = new Set([...changed, ...stale.values()].map(({ tenant }) => tenant))
        if (tenants.size === 0) return
        for (const tenant of [...tenants].sort()) await transaction.lock(`tenant ${tenant}`)
        await freeNames(transaction, [...stale.keys(), ...changed.map(({ id }) => id)])
        for (const each of changed) {
          // A removal may be lost with its machine after another host has taken the name. That host keeps it.
          const sql = 'SELECT FROM registrations WHERE project = $1 AND name = $2'
          await put(transaction, [
            (await transaction.get(sql, each.project, each.name)) ? { ...each, name: null } : each,
          ])
        }
        await remove(transaction, [...stale.keys()])
      }),
  }
}

async function put(sql: Sql, rows: Registration[]): Promise<void> {
  const columns = ['id', 'globalId', 'tenant', 'project', 'name', 'family', 'host'] as const
  const stored = await sql.run(PUT, ...columns.map((column) => rows.map((row) => row[column])))
  if (stored < rows.length) throw new PawlError('conflict', 'another host has a workspace with the same id')
}

function freeNames(sql: Sql, ids: number[]): Promise<number> {
  return sql.run('UPDATE registrations SET name = NULL WHERE id = ANY ($1)', ids)
}

/** Deletes registrations and, with the last of a family, the family's claims and its own ledger. */
async function remove(sql: Sql, ids: number[]): Promise<void> {
  const rows = await sql.all<Registration>('DELETE FROM registrations WHERE id = ANY ($1) RETURNING family', ids)
  for (const family of new Set(rows.map((row) => row.family))) {
    if (await sql.get('SELECT FROM registrations WHERE family = $1 LIMIT 1', family)) continue
    await sql.run('DELETE FROM claims WHERE family = $1', family)
    await sql.run('DELETE FROM ledger WHERE root = $1', String(family))
  }
}
