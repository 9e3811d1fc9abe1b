// The table `tenants`, and the fact that holds their default limits.
import type { Limits } from '../../protocol/live.ts'
import type { Catalog } from '../../store/index.ts'
import type { StoredTenant, TenantStore } from '../control-plane.ts'
import { changedLimits } from '../limit-changes.ts'
import { changedGitHosts, withHostKey } from '../tenant-rules.ts'

const DEFAULTS = 'default limits'

export function sqliteTenants(catalog: Catalog): TenantStore {
  const select = (rest: string, ...values: string[]): StoredTenant[] =>
    catalog.all<{ body: string }>(`SELECT body FROM tenants ${rest}`, ...values).map(({ body }) => JSON.parse(body))
  const get = (name: string): StoredTenant | undefined => select('WHERE name = ?', name)[0]
  const put = (tenant: StoredTenant): unknown =>
    catalog.run('UPDATE tenants SET body = ? WHERE name = ?', JSON.stringify(tenant), tenant.name)
  const defaults = (): Partial<Limits> => catalog.fact(DEFAULTS) ?? {}

  return {
    add: async (tenant) =>
      catalog.transaction(() => {
        if (get(tenant.name)) return false
        catalog.run('INSERT INTO tenants VALUES (?, ?)', tenant.name, JSON.stringify(tenant))
        return true
      }),
    get: async (name) => get(name),
    list: async () => select('ORDER BY name'),
    close: async (name) =>
      catalog.transaction(() => {
        catalog.run("UPDATE tenants SET body = json_set(body, '$.isClosed', json('true')) WHERE name = ?", name)
        catalog.run('DELETE FROM tokens WHERE tenant = ?', name)
        return get(name) !== undefined
      }),
    closed: async () => select("WHERE body ->> 'isClosed'").map(({ name }) => name),
    remove: async (name) =>
      catalog.transaction(() => {
        if (!get(name)?.isClosed) return
        catalog.overwriteDeletions()
        catalog.run('DELETE FROM templates WHERE tenant = ?', name)
        catalog.run('DELETE FROM secrets WHERE tenant = ?', name)
        catalog.run('DELETE FROM tenants WHERE name = ?', name)
      }),
    changeLimits: async (name, changes) =>
      catalog.transaction(() => {
        const tenant = get(name)
        if (!tenant) return false
        put({ ...tenant, limits: changedLimits(tenant.limits, changes) })
        return true
      }),
    allowGitHosts: async (name, hosts, isAllowed) =>
      catalog.transaction(() => {
        const tenant = get(name)
        if (!tenant) return undefined
        const gitHosts = changedGitHosts(tenant, hosts, isAllowed)
        put({ ...tenant, gitHosts })
        return gitHosts
      }),
    trustHostKey: async (name, server, fingerprint, options) =>
      catalog.transaction(() => {
        const { outcome, next } = withHostKey(get(name), server, fingerprint, options)
        if (next) put(next)
        return outcome
      }),
    defaults: async () => defaults(),
    changeDefaults: async (changes) => void catalog.keepFact(DEFAULTS, changedLimits(defaults(), changes)),
  }
}

/** Whether a tenant exists, and is not being removed. */
export function isOpenTenant(catalog: Catalog, name: string): boolean {
  return catalog.get("SELECT 1 FROM tenants WHERE name = ? AND body ->> 'isClosed' IS NULL", name) !== undefined
}
