// The directories of all homes. An entry is stored as JSON text, because `jsonb` refuses some strings that a label may
// hold, such as one with a NUL.

import { createHash } from 'node:crypto'
import { LOCAL_TENANT, OWN_TENANT_PREFIX } from '../../../model/names.ts'
import type { WorkspaceInfo } from '../../../protocol/api.ts'
import type { Directory, DirectoryStore, Listed, Located, Route, Selection } from '../../homes.ts'
import type { Sql } from '../sql.ts'

/** A short, fixed-size name for something that workspaces are selected by, so that any label fits in the index. */
function term(...words: string[]): string {
  return createHash('sha256').update(JSON.stringify(words)).digest('base64url').slice(0, 24)
}

function termsOf({ info, owners }: Listed<WorkspaceInfo>): string[] {
  const labels = Object.entries(info.labels).flatMap(([name, value]) => [
    term('label', name),
    term('label', name, value),
  ])
  return [term('name', info.name), ...owners.map((owner) => term('owner', owner)), ...labels]
}

/** Only the rows that differ are written, which after most steps is one listing. */
const WRITE = `
  WITH new_listings AS (
    SELECT * FROM json_to_recordset($3) AS given(id bigint, is_removed boolean, terms text[], body text)
  ), new_routes AS (
    SELECT DISTINCT ON (kind, key) * FROM json_to_recordset($4) AS given(kind text, key text, workspace bigint, body text)
  ), old_listings AS (
    DELETE FROM listings WHERE home = $1 AND id NOT IN (SELECT id FROM new_listings)
  ), old_routes AS (
    DELETE FROM routes WHERE home = $1 AND (kind, key) NOT IN (SELECT kind, key FROM new_routes)
  ), written AS (
    INSERT INTO listings (id, home, tenant, is_removed, terms, body)
    SELECT id, $1, $2, is_removed, terms, body FROM new_listings
    WHERE (id, body) NOT IN (SELECT id, body FROM listings WHERE home = $1)
    ON CONFLICT (id, home) DO UPDATE SET is_removed = excluded.is_removed, terms = excluded.terms, body = excluded.body
  )
  INSERT INTO routes (kind, key, home, workspace, body)
  SELECT kind, key, $1, workspace, body FROM new_routes
  WHERE body NOT IN (SELECT body FROM routes WHERE home = $1)
  ON CONFLICT (kind, key, home) DO UPDATE SET workspace = excluded.workspace, body = excluded.body`

/** The caller's transaction has locked the home's row. */
export async function writeDirectory(sql: Sql, home: string, tenant: string, directory: Directory): Promise<void> {
  const rowOf = (entry: Listed<WorkspaceInfo>, isRemoved: boolean): object => ({
    id: entry.info.id,
    is_removed: isRemoved,
    terms: termsOf(entry),
    body: JSON.stringify(entry),
  })
  const listings = [
    ...directory.workspaces.map((entry) => rowOf(entry, false)),
    ...directory.removed.map((entry) => rowOf(entry, true)),
  ]
  const routes = directory.routes.map((route) => {
    const { kind, key, workspace } = route
    return { kind, key: term(key), workspace, body: JSON.stringify(route) }
  })
  await sql.run(WRITE, home, tenant, JSON.stringify(listings), JSON.stringify(routes))
}

/** A condition on `listings`, and the values of its parameters from $2 on. */
type Condition = [sql: string, ...values: unknown[]]

function conditionFor({ tenant, scope, name, labels = [] }: Selection): Condition {
  const values: unknown[] = []
  const given = (value: unknown): string => `$${values.push(value) + 1}`
  const ownTenants = tenant === LOCAL_TENANT ? `OR listings.tenant LIKE '${OWN_TENANT_PREFIX}%'` : ''
  const parts = [`(listings.tenant = ${given(tenant)} ${ownTenants})`]
  const terms = labels.map(([label, value]) =>
    value === undefined ? term('label', label) : term('label', label, value),
  )
  if (name !== undefined) terms.push(term('name', name))
  if (terms.length > 0) parts.push(`terms @> ${given(terms)}`)
  if (scope) parts.push(`(listings.id = ANY(${given(scope.ids)}) OR terms @> ${given([term('owner', scope.owner)])})`)
  return [parts.join(' AND '), ...values]
}

const PLACE = 'listings.home, homes.tenant, worker IS NOT NULL AS "isAwake"'
const LISTINGS = `SELECT ${PLACE}, body FROM listings JOIN homes ON homes.id = home WHERE is_removed = $1`
const ROUTES = `
  SELECT ${PLACE}, routes.body, listings.body AS listing
  FROM routes JOIN listings ON (listings.id, listings.home) = (workspace, routes.home)
  JOIN homes ON homes.id = listings.home WHERE kind = $1`

export function postgresDirectory(database: Sql): DirectoryStore {
  async function listings<Info>(isRemoved: boolean, [sql, ...values]: Condition): Promise<Located<Listed<Info>>[]> {
    const statement = `${LISTINGS} AND ${sql} ORDER BY listings.id`
    const rows = await database.all<Located<{ body: string }>>(statement, isRemoved, ...values)
    return rows.map(({ body, ...place }) => ({ ...JSON.parse(body), ...place }))
  }

  async function listing<Info>(isRemoved: boolean, id: number): Promise<Located<Listed<Info>> | undefined> {
    return Number.isSafeInteger(id) ? (await listings<Info>(isRemoved, ['listings.id = $2', id]))[0] : undefined
  }

  async function routes(kind: string, [sql, ...values]: Condition): Promise<Located<Route & { owners: string[] }>[]> {
    const statement = `${ROUTES} AND ${sql} ORDER BY workspace, key`
    const rows = await database.all<Located<{ body: string; listing: string }>>(statement, kind, ...values)
    return rows.map(({ body, listing, ...place }) => ({
      ...JSON.parse(body),
      ...place,
      owners: JSON.parse(listing).owners,
    }))
  }

  return {
    workspace: (id) => listing(false, id),
    workspaces: (among) => listings(false, conditionFor(among)),
    removedWorkspace: (id) => listing(true, id),
    removedWorkspaces: (among) => listings(true, conditionFor(among)),
    async route(kind, key) {
      const [found, other] = await routes(kind, ['key = $2', term(key)])
      return other ? undefined : found
    },
    routes: (kind, among) => routes(kind, conditionFor(among)),
    latestRoutes(kind, before, most) {
      const sql = 'SELECT body FROM routes WHERE kind = $1 AND workspace < $2 ORDER BY workspace DESC LIMIT $3'
      return database.bodies(sql, kind, before, most)
    },
    async bytes(tenant) {
      const sql = 'SELECT coalesce(sum(bytes), 0) AS bytes FROM homes WHERE tenant = $1'
      return (await database.all<{ bytes: number }>(sql, tenant))[0]?.bytes ?? 0
    },
  }
}
