// The tables `tenants` and `default_limits`.
import type { Limits } from '../../protocol/live.ts'
import type { StoredTenant, TenantStore } from '../control-plane.ts'
import { changedLimits } from '../limit-changes.ts'
import { changedGitHosts, withHostKey } from '../tenant-rules.ts'
import type { Database } from './database.ts'
import type { Sql, Transaction } from './sql.ts'

export function postgresTenants(database: Database): TenantStore {
  const withTenant = <T>(
    name: string,
    work: (transaction: Transaction, tenant: StoredTenant | undefined) => Promise<T>,
  ): Promise<T> =>
    database.transaction(async (transaction) => {
      await transaction.lock(`tenant ${name}`)
      return work(transaction, await get(transaction, name))
    })

  return {
    async add(tenant) {
      const sql = 'INSERT INTO tenants VALUES ($1, false, $2) ON CONFLICT DO NOTHING'
      return (await database.run(sql, tenant.name, JSON.stringify(tenant))) > 0
    },
    get: (name) => get(database, name),
    list: () => database.bodies('SELECT body FROM tenants ORDER BY name'),
    close: (name) =>
      withTenant(name, async (transaction, tenant) => {
        if (!tenant || tenant.isClosed) return tenant !== undefined
        await transaction.lock('tokens')
        await put(transaction, { ...tenant, isClosed: true })
        await transaction.run('DELETE FROM tokens WHERE tenant = $1', name)
        await transaction.notify('tokens')
        await transaction.notify('closings', name)
        return true
      }),
    closed: async () =>
      (await database.all<StoredTenant>('SELECT name FROM tenants WHERE is_closed')).map(({ name }) => name),
    remove: (name) =>
      withTenant(name, async (transaction, tenant) => {
        if (!tenant?.isClosed || (await transaction.get('SELECT FROM homes WHERE tenant = $1 LIMIT 1', name))) return
        await transaction.run('DELETE FROM templates WHERE tenant = $1', name)
        await transaction.run('DELETE FROM secrets WHERE tenant = $1', name)
        await transaction.run('DELETE FROM event_streams WHERE tenant = $1', name)
        await transaction.run('DELETE FROM tenants WHERE name = $1', name)
      }),
    changeLimits: (name, changes) =>
      withTenant(name, async (transaction, tenant) => {
        if (!tenant) return false
        await put(transaction, { ...tenant, limits: changedLimits(tenant.limits, changes) })
        await transaction.notify('limits', name)
        return true
      }),
    allowGitHosts: (name, hosts, isAllowed) =>
      withTenant(name, async (transaction, tenant) => {
        if (!tenant) return undefined
        const gitHosts = changedGitHosts(tenant, hosts, isAllowed)
        await put(transaction, { ...tenant, gitHosts })
        return gitHosts
      }),
    trustHostKey: (name, server, fingerprint, options) =>
      withTenant(name, async (transaction, tenant) => {
        const { outcome, next } = withHostKey(tenant, server, fingerprint, options)
        if (next) await put(transaction, next)
        return outcome
      }),
    defaults: async () => (await database.bodies<Partial<Limits>>('SELECT body FROM default_limits'))[0] ?? {},
    changeDefaults: (changes) =>
      database.transaction(async (transaction) => {
        const [before] = await transaction.bodies<Partial<Limits>>('SELECT body FROM default_limits FOR UPDATE')
        await transaction.run('UPDATE default_limits SET body = $1', JSON.stringify(changedLimits(before, changes)))
        await transaction.notify('limits')
      }),
  }
}

/** Whether a tenant exists, and is not being removed. */
export async function isOpenTenant(sql: Sql, name: string): Promise<boolean> {
  return (await sql.get('SELECT FROM tenants WHERE name = $1 AND NOT is_closed', name)) !== undefined
}

async function get(sql: Sql, name: string): Promise<StoredTenant | undefined> {
  return (await sql.bodies<StoredTenant>('SELECT body FROM tenants WHERE name = $1', name))[0]
}

function put(sql: Sql, tenant: StoredTenant): Promise<number> {
  const values = [tenant.name, tenant.isClosed ?? false, JSON.stringify(tenant)]
  return sql.run('UPDATE tenants SET is_closed = $2, body = $3 WHERE name = $1', ...values)
}
