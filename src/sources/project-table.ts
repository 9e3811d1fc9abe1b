// The table `projects`: where each project is, and its latest snapshot.
import type { BytePath } from '../model/paths.ts'
import type { Catalog } from '../store/index.ts'
import type { Layout } from '../tree/layout.ts'
import type { ProjectRow } from './source.ts'

export class ProjectTable {
  private readonly catalog: Catalog

  constructor(catalog: Catalog) {
    this.catalog = catalog
  }

  ids(): number[] {
    return this.catalog.all<ProjectRow>('SELECT id FROM projects').map(({ id }) => id)
  }

  /** Lists the ids of the projects of the tenants whose names match a GLOB pattern. */
  idsOfTenants(pattern: string): number[] {
    return this.catalog.all<ProjectRow>('SELECT id FROM projects WHERE tenant GLOB ?', pattern).map(({ id }) => id)
  }

  get(id: number): ProjectRow | undefined {
    return this.catalog.get('SELECT * FROM projects WHERE id = ?', id)
  }

  at(root: BytePath): ProjectRow | undefined {
    return this.catalog.get('SELECT * FROM projects WHERE root = ?', root)
  }

  withIdentity(identity: string): ProjectRow[] {
    return this.catalog.all('SELECT * FROM projects WHERE identity = ?', identity)
  }

  /** Adds a project that has no snapshot yet, and returns its id. */
  insert(row: Omit<ProjectRow, 'id' | 'layer' | 'host'>): number {
    const sql =
      'INSERT INTO projects (global_id, tenant, root, identity, layout, has_effects) VALUES (?, ?, ?, ?, ?, ?)'
    return this.catalog.run(sql, row.global_id, row.tenant, row.root, row.identity, row.layout, row.has_effects)
  }

  move(id: number, root: BytePath, layout: Layout): void {
    this.catalog.run('UPDATE projects SET root = ?, layout = ? WHERE id = ?', root, JSON.stringify(layout), id)
  }

  setLayout(id: number, identity: string, layout: Layout): void {
    this.catalog.run('UPDATE projects SET identity = ?, layout = ? WHERE id = ?', identity, JSON.stringify(layout), id)
  }

  setSnapshot(id: number, tree: string, layer: number | undefined): void {
    this.catalog.run('UPDATE projects SET host = ?, layer = ? WHERE id = ?', tree, layer ?? null, id)
  }

  noteEffects(id: number): void {
    this.catalog.run('UPDATE projects SET has_effects = 1 WHERE id = ? AND NOT has_effects', id)
  }

  delete(id: number): void {
    this.catalog.run('DELETE FROM projects WHERE id = ?', id)
  }
}
