// The table `triggers`. Its rows leave with their workspace, and come back with it.
import { newId } from '../../control/index.ts'
import type { Catalog } from '../../store/index.ts'

export interface TriggerRow {
  id: number
  workspace: number
  body: string
}

export class TriggerTable {
  /** In a cluster, returns an id for a new trigger that no other home gives out. */
  clusterId: (() => Promise<number>) | undefined
  private readonly catalog: Catalog

  constructor(catalog: Catalog) {
    this.catalog = catalog
  }

  all(): TriggerRow[] {
    return this.select('')
  }

  of(workspace: number): TriggerRow[] {
    return this.select('WHERE workspace = ?', workspace)
  }

  get(id: number): TriggerRow | undefined {
    return this.select('WHERE id = ?', id)[0]
  }

  /** Finds the webhook that has this host name. */
  at(host: string): TriggerRow | undefined {
    return this.select("WHERE body ->> 'host' = ?", host)[0]
  }

  /** Stores a trigger and returns its id, which is a new one unless `id` is given. */
  insert(
    workspace: { id: number; tenant: string },
    body: string,
    id = newId(this.catalog, 'triggers', workspace.tenant),
  ): number {
    const { catalog } = this
    return catalog.transaction(() => catalog.run('INSERT INTO triggers VALUES (?, ?, ?)', id, workspace.id, body))
  }

  update(id: number, body: string): void {
    this.catalog.run('UPDATE triggers SET body = ? WHERE id = ?', body, id)
  }

  delete(id: number): void {
    this.catalog.transaction(() => this.catalog.run('DELETE FROM triggers WHERE id = ?', id))
  }

  private select(where: string, ...values: (string | number)[]): TriggerRow[] {
    return this.catalog.all(`SELECT * FROM triggers ${where} ORDER BY id`, ...values)
  }
}
