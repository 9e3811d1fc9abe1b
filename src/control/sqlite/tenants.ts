// The table `tenants`.
import type { TenantInfo } from '../../protocol/live.ts'
import type { Catalog } from '../../store/index.ts'
import type { TenantStore } from '../control-plane.ts'

export function sqliteTenants(catalog: Catalog): TenantStore {
  const select = (rest: string, ...values: string[]): TenantInfo[] =>
    catalog.all<{ body: string }>(`SELECT body FROM tenants ${rest}`, ...values).map(({ body }) => JSON.parse(body))
  const get = (name: string): TenantInfo | undefined => select('WHERE name = ?', name)[0]

  return {
    add: async (tenant) =>
      catalog.transaction(() => {
        if (get(tenant.name)) return false
        catalog.run('INSERT INTO tenants VALUES (?, ?)', tenant.name, JSON.stringify(tenant))
        return true
      }),
    get: async (name) => get(name),
    list: async () => select('ORDER BY name'),
  }
}
