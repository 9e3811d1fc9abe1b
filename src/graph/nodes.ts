// The table that holds the nodes of one project's history graph.
import { type Catalog, damaged } from '../store/index.ts'
import type { Node } from './ancestry.ts'

export interface StoredNode extends Node {
  /** The node is a state of the user's own files. Its first parent is the host's previous state. */
  isHost: boolean
}

/** New ids are multiples of this. The ids just below a node's are reserved for the parents that it gains in a split. */
export const ID_STEP = 16

export interface NodeRow {
  id: number
  parents: string
  tree: string | null
  host: number
}

/**
 * Reads and writes nodes. A written node can be read at once, but is only in memory until `save`; `reset` forgets it.
 */
export class Nodes {
  private readonly catalog: Catalog
  private readonly project: number
  private readonly unsaved = new Map<number, StoredNode>()
  private latest: { id: number; host: number | undefined } | undefined

  constructor(catalog: Catalog, project: number) {
    this.catalog = catalog
    this.project = project
  }

  /** The id of the host's latest node. */
  get host(): number | undefined {
    return this.newest().host
  }

  readonly read = (id: number): StoredNode => {
    const unsaved = this.unsaved.get(id)
    if (unsaved) return unsaved
    const row = this.catalog.get<NodeRow>('SELECT * FROM nodes WHERE project = ? AND id = ?', this.project, id)
    if (!row) throw damaged(`node ${id} of the history is missing`)
    return fromRow(row)
  }

  /** The saved nodes, newest first. */
  all(): StoredNode[] {
    return this.catalog
      .all<NodeRow>('SELECT * FROM nodes WHERE project = ? ORDER BY id DESC', this.project)
      .map(fromRow)
  }

  /** Finds a saved node that has this tree and no parents. */
  rootWith(tree: string): number | undefined {
    const sql = `SELECT id FROM nodes WHERE project = ? AND tree = ? AND parents = '[]'`
    return this.catalog.get<{ id: number }>(sql, this.project, tree)?.id
  }

  add(node: Omit<StoredNode, 'id'>): number {
    const latest = this.newest()
    latest.id += ID_STEP
    if (node.isHost) latest.host = latest.id
    this.replace({ ...node, id: latest.id })
    return latest.id
  }

  replace(node: StoredNode): void {
    this.unsaved.set(node.id, node)
  }

  /** Call inside a transaction, and call `reset` when that has ended. */
  save(): void {
    for (const { id, parents, tree = null, isHost } of this.unsaved.values()) {
      const sql = 'REPLACE INTO nodes VALUES (?, ?, ?, ?, ?)'
      this.catalog.run(sql, this.project, id, JSON.stringify(parents), tree, Number(isHost))
    }
  }

  reset(wasSaved: boolean): void {
    this.unsaved.clear()
    if (!wasSaved) this.latest = undefined
  }

  delete(id: number): void {
    this.catalog.run('DELETE FROM nodes WHERE project = ? AND id = ?', this.project, id)
  }

  private newest(): NonNullable<Nodes['latest']> {
    const last = (condition: string): number | undefined =>
      this.catalog.get<NodeRow>(
        `SELECT id FROM nodes WHERE project = ? ${condition} ORDER BY id DESC LIMIT 1`,
        this.project,
      )?.id
    this.latest ??= { id: last('') ?? 0, host: last('AND host') }
    return this.latest
  }
}

/** Lists a project's nodes as they are stored, oldest first, even if they are damaged. */
export function nodeRows(catalog: Catalog, project: number): NodeRow[] {
  return catalog.all('SELECT * FROM nodes WHERE project = ? ORDER BY id', project)
}

export function hasNodes(catalog: Catalog, project: number): boolean {
  return catalog.get('SELECT 1 FROM nodes WHERE project = ?', project) !== undefined
}

export function setParents(catalog: Catalog, project: number, id: number, parents: number[]): void {
  catalog.run('UPDATE nodes SET parents = ? WHERE project = ? AND id = ?', JSON.stringify(parents), project, id)
}

export function deleteNodes(catalog: Catalog, project: number): void {
  catalog.run('DELETE FROM nodes WHERE project = ?', project)
}

function fromRow({ id, parents, tree, host }: NodeRow): StoredNode {
  return { id, parents: JSON.parse(parents) as number[], tree: tree ?? undefined, isHost: host === 1 }
}
