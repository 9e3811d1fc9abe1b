// The table that says where in the graph each checkpoint of a workspace lies, and how its steps changed the ancestry.
import { type Catalog, damaged } from '../store/index.ts'
import type { Tips } from './zones.ts'

/** A change of ancestry that a step made. An undo must reverse it along with the files. */
export type Join =
  /** A merge, a sync, a restore or the like gave the workspace other ancestors. */
  | { before: Tips; after: Tips }
  /** An apply made this node an ancestor of the host, or with `undone`, an undo removed it again. */
  | { applied: number; undone?: true }

export interface Position {
  tips: Tips
  joins: Join[]
}

/** The step number under which the workspace's current position is stored. */
export const PRESENT = Number.MAX_SAFE_INTEGER

interface Row extends Tips {
  step: number
  joins: string | null
}

export class Positions {
  private readonly catalog: Catalog
  private readonly workspace: number

  constructor(catalog: Catalog, workspace: number) {
    this.catalog = catalog
    this.workspace = workspace
  }

  /** Returns a checkpoint's position, or undefined if its step still runs or has expired. */
  find(step: number): Position | undefined {
    const row = this.catalog.get<Row>('SELECT * FROM positions WHERE workspace = ? AND step = ?', this.workspace, step)
    return row && fromRow(row)
  }

  tips(step = PRESENT): Tips {
    const position = this.find(step)
    if (position) return position.tips
    throw damaged(`${step === PRESENT ? 'a workspace' : `checkpoint ${step}`} has no place in the history`)
  }

  set(step: number, { tips, joins }: Position): void {
    const text = joins.length > 0 ? JSON.stringify(joins) : null
    const sql = 'REPLACE INTO positions VALUES (?, ?, ?, ?, ?)'
    this.catalog.run(sql, this.workspace, step, tips.project, tips.outside, text)
  }

  delete(step: number): void {
    this.catalog.run('DELETE FROM positions WHERE workspace = ? AND step = ?', this.workspace, step)
  }

  /** Deletes the rows of the expired steps, and returns the nodes that the remaining rows refer to. */
  keepAllBut(expired: Set<number>): number[] {
    return this.catalog.all<Row>('SELECT * FROM positions WHERE workspace = ?', this.workspace).flatMap((row) => {
      if (!expired.has(row.step)) return nodesOf(fromRow(row))
      this.delete(row.step)
      return []
    })
  }
}

/** Deletes the rows of all workspaces but these. */
export function keepPositionsOf(catalog: Catalog, workspaces: number[]): void {
  const sql = 'DELETE FROM positions WHERE workspace NOT IN (SELECT value FROM json_each(?))'
  catalog.run(sql, JSON.stringify(workspaces))
}

function fromRow({ project, outside, joins }: Row): Position {
  return { tips: { project, outside }, joins: joins ? (JSON.parse(joins) as Join[]) : [] }
}

function nodesOf({ tips, joins }: Position): number[] {
  const ofJoin = (join: Join): number[] =>
    'applied' in join ? [join.applied] : [join.before, join.after].flatMap((each) => Object.values(each))
  return [...Object.values(tips), ...joins.flatMap(ofJoin)]
}
