// The table `secrets`.
import type { Catalog } from '../../store/index.ts'
import type { EncryptedSecret, SecretStore } from '../control-plane.ts'

export function sqliteSecrets(catalog: Catalog): SecretStore {
  const select = (rest: string, ...values: string[]): EncryptedSecret[] =>
    catalog
      .all<{ body: string }>(`SELECT body FROM secrets WHERE tenant = ? ${rest}`, ...values)
      .map(({ body }) => JSON.parse(body))
  const get = (tenant: string, name: string): EncryptedSecret | undefined => select('AND name = ?', tenant, name)[0]

  return {
    put: async (tenant, secret, limit) =>
      catalog.transaction(() => {
        if (catalog.all('SELECT 1 FROM secrets WHERE tenant = ? AND name != ?', tenant, secret.name).length >= limit)
          return false
        catalog.run('INSERT OR REPLACE INTO secrets VALUES (?, ?, ?)', tenant, secret.name, JSON.stringify(secret))
        return true
      }),
    get: async (tenant, name) => get(tenant, name),
    list: async (tenant) => select('ORDER BY name', tenant),
    remove: async (tenant, name) =>
      catalog.transaction(() => {
        const secret = get(tenant, name)
        catalog.run('DELETE FROM secrets WHERE tenant = ? AND name = ?', tenant, name)
        return secret
      }),
  }
}
