// The table `sizes`: for each workspace, how many bytes the events of its log have added to the store.
import type { Catalog } from '../../store/index.ts'

export interface Counter {
  /** The last event that is counted. */
  seq: number
  bytes: number
}

export function readSize(catalog: Catalog, workspace: number): Counter {
  return catalog.get<Counter>('SELECT seq, bytes FROM sizes WHERE workspace = ?', workspace) ?? { seq: 0, bytes: 0 }
}

export function writeSize(catalog: Catalog, workspace: number, { seq, bytes }: Counter): void {
  catalog.transaction(() => catalog.run('REPLACE INTO sizes VALUES (?, ?, ?)', workspace, seq, bytes), false)
}

/** Makes the next measurement start from the beginning of the log. Call when checkpoints expire. */
export function resetSize(catalog: Catalog, workspace: number): void {
  catalog.run('DELETE FROM sizes WHERE workspace = ?', workspace)
}

/** Deletes the counters of all workspaces but these. */
export function keepSizesOf(catalog: Catalog, workspaces: number[]): void {
  catalog.run('DELETE FROM sizes WHERE workspace NOT IN (SELECT value FROM json_each(?))', JSON.stringify(workspaces))
}
