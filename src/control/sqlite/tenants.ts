// The table `tenants`, and the fact that holds their default limits.
import type { Limits } from '../../protocol/live.ts'
import type { Catalog } from '../../store/index.ts'
import type { StoredTenant, TenantStore } from '../control-plane.ts'
import { changedLimits } from '../limit-changes.ts'

const DEFAULTS = 'default limits'

export function sqliteTenants(catalog: Catalog): TenantStore {
  const select = (rest: string, ...values: string[]): StoredTenant[] =>
    catalog.all<{ body: string }>(`SELECT body FROM tenants ${rest}`, ...values).map(({ body }) => JSON.parse(body))
  const get = (name: string): StoredTenant | undefined => select('WHERE name = ?', name)[0]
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
    changeLimits: async (name, changes) =>
      catalog.transaction(() => {
        const tenant = get(name)
        if (!tenant) return false
        const body = JSON.stringify({ ...tenant, limits: changedLimits(tenant.limits, changes) })
        catalog.run('UPDATE tenants SET body = ? WHERE name = ?', body, name)
        return true
      }),
    defaults: async () => defaults(),
    changeDefaults: async (changes) => void catalog.keepFact(DEFAULTS, changedLimits(defaults(), changes)),
  }
}
