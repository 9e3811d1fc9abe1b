// The table `workspaces`: the state of each workspace on this host. A row changes in the same transaction as the log.
import { type Catalog, INDEXED } from '../../store/index.ts'
import { encodeSettings, type Settings } from '../settings/settings.ts'

export interface WorkspaceRow {
  id: number
  /** A UUID, which means the same workspace in every store. */
  global_id: string
  tenant: string
  project: number
  name: string
  created_at: string
  base: string
  head: string
  settings: string
}

export class WorkspaceTable {
  private readonly catalog: Catalog

  constructor(catalog: Catalog) {
    this.catalog = catalog
  }

  get(id: number): WorkspaceRow | undefined {
    return this.catalog.get('SELECT * FROM workspaces WHERE id = ?', id)
  }

  count(): number {
    return this.catalog.get<{ count: number }>('SELECT count(*) AS count FROM workspaces')?.count ?? 0
  }

  has(id: number): boolean {
    return this.catalog.get('SELECT id FROM workspaces WHERE id = ?', id) !== undefined
  }

  /** Lists the ids of one project's workspaces, or of all. */
  ids(project?: number): number[] {
    return project === undefined
      ? this.idsWhere('ORDER BY project, id')
      : this.idsWhere('WHERE project = ? ORDER BY id', project)
  }

  idsOfTenant(tenant: string): number[] {
    return this.idsWhere('WHERE tenant = ? ORDER BY project, id', tenant)
  }

  /** Lists the ids of the workspaces of any project that have this name. */
  idsNamed(name: string): number[] {
    return this.idsWhere('WHERE name = ?', name)
  }

  idOf(project: number, name: string): number | undefined {
    return this.idsWhere('WHERE project = ? AND name = ?', project, name)[0]
  }

  hasAnyIn(project: number): boolean {
    return this.idsWhere('WHERE project = ? LIMIT 1', project).length > 0
  }

  /** The highest id, or 0 if there is no workspace. */
  newestId(): number {
    return this.idsWhere('ORDER BY id DESC LIMIT 1')[0] ?? 0
  }

  /** Lists the ids above `afterId` of the workspaces that bear an owner mark. */
  ownedBy(mark: string, afterId: number): number[] {
    const isOwned = "EXISTS (SELECT 1 FROM json_each(settings, '$.owners') WHERE value = ?)"
    return this.idsWhere(`WHERE id > ? AND ${isOwned}`, afterId, mark)
  }

  /** Lists the workspaces that have an expiry time, soonest first. */
  expiring(most: number): { id: number; at: string }[] {
    const sql = `SELECT id, ${INDEXED.workspaceEnd} AS at FROM workspaces WHERE at NOT NULL ORDER BY at LIMIT ?`
    return this.catalog.all(sql, most)
  }

  unfinishedIds(): number[] {
    return this.idsWhere(`WHERE ${INDEXED.isUnfinished}`)
  }

  /** Lists the ids of virtual machines, and of the workspaces that were not stopped cleanly. */
  idsThatMayRun(): number[] {
    const others = "settings ->> 'engine' = 'vm' OR settings ->> '$.disk.condition' = 'torn'"
    return this.idsWhere(`WHERE ${INDEXED.isUnfinished} OR iif(json_valid(settings), ${others}, NULL)`)
  }

  /** Lists the ids of a workspace and its forks. */
  idsOfFamily(family: number): number[] {
    return this.idsWhere(`WHERE id = ? OR ${INDEXED.workspaceFamily} = ?`, family, family)
  }

  /**
   * Lists the E2B sandboxes that run or that resume by themselves, with the ids of their tokens as a JSON array. It goes
   * down from the id `before`.
   */
  usableSandboxes(before: number, most: number): { id: number; name: string; tokens: string }[] {
    const sql = `SELECT id, name, settings -> '$.sandbox.tokens' AS tokens FROM workspaces
      WHERE ${INDEXED.isUsableSandbox} AND id < ? ORDER BY id DESC LIMIT ?`
    return this.catalog.all(sql, before, most)
  }

  /** The rows of one tenant's workspaces, or of all. */
  all(tenant?: string): WorkspaceRow[] {
    return tenant === undefined
      ? this.catalog.all('SELECT * FROM workspaces')
      : this.catalog.all('SELECT * FROM workspaces WHERE tenant = ?', tenant)
  }

  insert(row: WorkspaceRow): void {
    const columns = Object.keys(row)
    const sql = `INSERT INTO workspaces (${columns.join()}) VALUES (${columns.map(() => '?').join()})`
    this.catalog.run(sql, ...Object.values(row))
  }

  update(id: number, base: string, head: string, settings: Settings): void {
    const sql = 'UPDATE workspaces SET base = ?, head = ?, settings = ? WHERE id = ?'
    this.catalog.run(sql, base, head, encodeSettings(settings), id)
  }

  setSettings(id: number, settings: Settings): void {
    this.catalog.run('UPDATE workspaces SET settings = ? WHERE id = ?', encodeSettings(settings), id)
  }

  delete(id: number): void {
    this.catalog.run('DELETE FROM workspaces WHERE id = ?', id)
  }

  private idsWhere(rest: string, ...values: (string | number)[]): number[] {
    return this.catalog.all<{ id: number }>(`SELECT id FROM workspaces ${rest}`, ...values).map(({ id }) => id)
  }
}
