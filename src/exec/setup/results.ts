// Stores the results of `setup:`, so that the project's other workspaces can reuse them.

import type { Project } from '../../sources/index.ts'
import type { Catalog } from '../../store/index.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { Inputs } from './inputs.ts'

const KEPT_FOR_REUSE = 4

export interface SetupResult {
  inputs: Inputs
  /** What another workspace needs to reuse the result. Absent if it may depend on more than the commands and inputs. */
  reuse?:
    | {
        digest: string
        hostDigest: string
        /** The ids of the base and the head. */
        before: [string, string]
        after: [string, string]
      }
    | undefined
}

interface Row {
  id: number
  body: string
}

export function storeResult(catalog: Catalog, project: Project, recipe: string, result: SetupResult): number {
  return catalog.run(
    'INSERT INTO setups (project, recipe, body) VALUES (?, ?, ?)',
    project.id,
    recipe,
    JSON.stringify(result),
  )
}

export function readResult(catalog: Catalog, id: number): SetupResult | undefined {
  const row = catalog.get<Row>('SELECT body FROM setups WHERE id = ?', id)
  return row && (JSON.parse(row.body) as SetupResult)
}

/** Returns the stored results for a recipe, latest first. */
export function resultsFor(catalog: Catalog, project: Project, recipe: string): (SetupResult & { id: number })[] {
  return catalog
    .all<Row>('SELECT id, body FROM setups WHERE project = ? AND recipe = ? ORDER BY id DESC', project.id, recipe)
    .map(({ id, body }) => ({ id, ...(JSON.parse(body) as SetupResult) }))
}

/** Deletes all but the latest reusable results, and keeps the inputs of those that a workspace still refers to. */
export function pruneSetups(catalog: Catalog, project: Project, workspaces: Workspace[]): void {
  const rows = rowsOf(catalog, project)
  const used = new Set(
    rows.length > 0 ? workspaces.flatMap(({ log }) => log.ofType('prepared').map(({ setup }) => setup)) : [],
  )
  let room = KEPT_FOR_REUSE
  for (const { id, body } of rows) {
    const { inputs, reuse } = JSON.parse(body) as SetupResult
    if (reuse && room-- > 0) continue
    if (!used.has(id)) catalog.run('DELETE FROM setups WHERE id = ?', id)
    else if (reuse) catalog.run('UPDATE setups SET body = ? WHERE id = ?', JSON.stringify({ inputs }), id)
  }
}

export function deleteSetups(catalog: Catalog, project: Project): void {
  catalog.run('DELETE FROM setups WHERE project = ?', project.id)
}

/** The ids of the trees that the project's reusable results need. */
export function setupTrees(catalog: Catalog, project: Project): string[] {
  return rowsOf(catalog, project).flatMap(({ body }) => {
    const { reuse } = JSON.parse(body) as SetupResult
    return reuse ? [...reuse.before, ...reuse.after] : []
  })
}

function rowsOf(catalog: Catalog, project: Project): Row[] {
  return catalog.all<Row>('SELECT id, body FROM setups WHERE project = ? ORDER BY id DESC', project.id)
}
