// Which checkpoints each workspace has taken from others, by a fork or a merge. A report follows these to the logs that
// it must read. Unlike the history graph, they do not forget a merge that was undone.
import type { Catalog } from '../store/index.ts'

/** Step `step` of `workspace` took checkpoint `source_step` of `source`. For a fork the step is 0. */
export interface Taken {
  workspace: number
  step: number
  source: number
  source_step: number
}

/** The steps of a workspace whose checkpoints a fork or a merge took. */
export function takenFrom(catalog: Catalog, workspace: number): number[] {
  return catalog.all<Taken>('SELECT source_step FROM sources WHERE source = ?', workspace).map((row) => row.source_step)
}

/**
 * One project's fork and merge records, read at construction. A record outlives both of its workspaces for as long as
 * another workspace descends from them.
 */
export class Sources {
  private readonly catalog: Catalog
  private readonly byWorkspace = new Map<number, Taken[]>()

  constructor(catalog: Catalog, project: number) {
    this.catalog = catalog
    for (const row of catalog.all<Taken>('SELECT * FROM sources WHERE project = ?', project))
      if (!this.byWorkspace.get(row.workspace)?.push(row)) this.byWorkspace.set(row.workspace, [row])
  }

  static add(catalog: Catalog, project: number, { workspace, step, source, source_step }: Taken): void {
    catalog.run('INSERT INTO sources VALUES (?, ?, ?, ?, ?)', project, workspace, step, source, source_step)
  }

  static deleteAll(catalog: Catalog, project: number): void {
    catalog.run('DELETE FROM sources WHERE project = ?', project)
  }

  /** Maps each workspace whose work these checkpoints contain to the last of its steps that they contain. */
  pastOf(...checkpoints: [workspace: number, step: number][]): Map<number, number> {
    const past = new Map<number, number>()
    for (const [workspace, step] of checkpoints) {
      const known = past.get(workspace) ?? -1
      if (known >= step) continue
      past.set(workspace, step)
      for (const row of this.byWorkspace.get(workspace) ?? [])
        if (row.step > known && row.step <= step) checkpoints.push([row.source, row.source_step])
    }
    return past
  }

  /** Deletes the rows that none of these workspaces descends from. */
  keepFor(workspaces: number[]): void {
    const past = this.pastOf(...workspaces.map((id): [number, number] => [id, Number.MAX_SAFE_INTEGER]))
    for (const [workspace, rows] of this.byWorkspace) {
      const last = past.get(workspace) ?? -1
      const kept = rows.filter(({ step }) => step <= last)
      if (kept.length === rows.length) continue
      this.catalog.run('DELETE FROM sources WHERE workspace = ? AND step > ?', workspace, last)
      this.byWorkspace.set(workspace, kept)
    }
  }
}
