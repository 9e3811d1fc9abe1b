// The table `templates`.
import type { Catalog } from '../../store/index.ts'
import type { TemplateRow, TemplateStore } from '../templates.ts'

export function sqliteTemplates(catalog: Catalog): TemplateStore {
  const select = (rest: string, ...values: string[]): TemplateRow[] =>
    catalog.all<{ body: string }>(`SELECT body FROM templates ${rest}`, ...values).map(({ body }) => JSON.parse(body))
  const get = (tenant: string, name: string): TemplateRow | undefined =>
    select('WHERE tenant = ? AND name = ?', tenant, name)[0]

  return {
    get: async (tenant, name) => get(tenant, name),
    withId: async (id) => select('WHERE id = ?', id)[0],
    list: async (tenant) => (tenant === undefined ? select('') : select('WHERE tenant = ? ORDER BY name', tenant)),
    swap: async (tenant, name, expected, next) =>
      catalog.transaction(() => {
        const present = get(tenant, name)
        if (present?.id !== expected?.id || present?.revision !== expected?.revision) return false
        if (next) catalog.run('REPLACE INTO templates VALUES (?, ?, ?, ?)', tenant, name, next.id, JSON.stringify(next))
        else catalog.run('DELETE FROM templates WHERE tenant = ? AND name = ?', tenant, name)
        return true
      }),
  }
}
