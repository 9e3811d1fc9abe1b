// The table `secrets`.
import type { EncryptedSecret, SecretStore } from '../control-plane.ts'
import type { Database } from './database.ts'

const PUT = `
  INSERT INTO secrets SELECT $1, $2, $3 WHERE (SELECT count(*) FROM secrets WHERE tenant = $1 AND name != $2) < $4
  ON CONFLICT (tenant, name) DO UPDATE SET body = excluded.body`

export function postgresSecrets(database: Database): SecretStore {
  const select = (rest: string, ...values: string[]): Promise<EncryptedSecret[]> =>
    database.bodies(`SELECT body FROM secrets WHERE tenant = $1 ${rest}`, ...values)

  return {
    put: (tenant, secret, limit) =>
      database.transaction(async (transaction) => {
        await transaction.lock(`tenant ${tenant}`)
        return (await transaction.run(PUT, tenant, secret.name, JSON.stringify(secret), limit)) > 0
      }),
    get: async (tenant, name) => (await select('AND name = $2', tenant, name))[0],
    list: (tenant) => select('ORDER BY name', tenant),
    async remove(tenant, name) {
      const sql = 'DELETE FROM secrets WHERE tenant = $1 AND name = $2 RETURNING body'
      return (await database.bodies<EncryptedSecret>(sql, tenant, name))[0]
    },
  }
}
