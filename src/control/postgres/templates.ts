// The table `templates`.
import { isBehind } from '../template-rows.ts'
import type { TemplateRow, TemplateStore } from '../templates.ts'
import type { Database } from './database.ts'
import type { Sql } from './sql.ts'

export function postgresTemplates(database: Database): TemplateStore {
  const select = (sql: Sql, rest: string, ...values: string[]): Promise<TemplateRow[]> =>
    sql.bodies(`SELECT body FROM templates ${rest}`, ...values)
  const get = async (sql: Sql, tenant: string, name: string): Promise<TemplateRow | undefined> =>
    (await select(sql, 'WHERE tenant = $1 AND name = $2', tenant, name))[0]

  return {
    get: (tenant, name) => get(database, tenant, name),
    withId: async (id) => (await select(database, 'WHERE id = $1', id))[0],
    list: (tenant) =>
      tenant === undefined
        ? select(database, 'ORDER BY tenant, name')
        : select(database, 'WHERE tenant = $1 ORDER BY name', tenant),
    swap: (tenant, name, expected, next) =>
      database.transaction(async (transaction) => {
        await transaction.lock(`tenant ${tenant}`)
        const present = await get(transaction, tenant, name)
        if (present?.id !== expected?.id || present?.revision !== expected?.revision) return false
        if (present) await transaction.run('DELETE FROM templates WHERE tenant = $1 AND name = $2', tenant, name)
        if (next)
          await transaction.run(
            'INSERT INTO templates VALUES ($1, $2, $3, $4, $5, $6)',
            tenant,
            name,
            next.id,
            JSON.stringify(next),
            next.home ?? null,
            isBehind(next),
          )
        return true
      }),
  }
}
