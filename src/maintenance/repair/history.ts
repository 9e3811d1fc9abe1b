// Checks a project's history graph, and gives a workspace that has lost its place there a new one. It reads the rows by
// itself, because the graph's own classes refuse damaged ones.

import {
  Branch,
  type NodeRow,
  nodeRows,
  type Position,
  PRESENT,
  type State,
  sameProject,
  setParents,
} from '../../graph/index.ts'
import type { Project } from '../../sources/index.ts'
import { type Store, unlessDamaged } from '../../store/index.ts'
import type { Workspace } from '../../workspace/index.ts'

export interface HistoryDamage {
  /** The nodes that name a missing parent, each with the parents that it still has. */
  brokenNodes: { id: number; parents: number[] }[]
  /** The steps whose position is missing or leads to a missing node, in order. `PRESENT` may be the last. */
  unplaced: Map<Workspace, number[]>
}

export function checkHistory(store: Store, project: Project, workspaces: Workspace[]): HistoryDamage {
  const damage: HistoryDamage = { brokenNodes: [], unplaced: new Map() }
  const known = new Set<number>()
  /** The nodes that have all their ancestors. */
  const sound = new Map<number, NodeRow>()
  let isHostSound = true
  for (const node of nodeRows(store.catalog, project.id)) {
    const named = unlessIllegible(() => [...(JSON.parse(node.parents) as number[])])
    const parents = named?.filter((id) => known.has(id)) ?? []
    if (parents.length !== named?.length) damage.brokenNodes.push({ id: node.id, parents })
    else if (parents.every((id) => sound.has(id))) sound.set(node.id, node)
    if (node.host) isHostSound = sound.has(node.id)
    known.add(node.id)
  }

  for (const workspace of workspaces) {
    const isPlaced = (step: number): boolean => {
      const position = unlessIllegible(() => workspace.positions.find(step))
      if (!position || !nodesIn(position).every((id) => sound.has(id))) return false
      if (step !== PRESENT) return true
      // A new node can take the number of a lost one, so the tip must also have the right files.
      const { project: tip } = position.tips
      const tree = sound.get(tip)?.tree
      if (!tree || unlessDamaged(() => sameProject(store.tree(tree), workspace.state.head)) === false) return false
      return project.graph.hostBases([tip]).length > 0
    }
    // A gap in the host's line can move the base of any checkpoint.
    const steps = [...statesOf(workspace).keys()].filter(
      (step) => !isHostSound || !unlessIllegible(() => isPlaced(step)),
    )
    if (steps.length > 0) damage.unplaced.set(workspace, steps)
  }
  return damage
}

/** Gives the ids of the trees that the graph keeps, or none until a repair has made all its nodes legible. */
export function treesInHistory({ graph }: Project): string[] {
  return unlessIllegible(() => graph.trees()) ?? []
}

/**
 * Cuts the edges that lead to missing nodes, and places each lost checkpoint as if it were a new workspace with that
 * base and head. The workspace then no longer knows what it merged or was forked from, because a wrong guess could make
 * a later merge delete work. Returns how many nodes lost an edge, and the workspaces that got a place.
 */
export function mendHistory(
  store: Store,
  project: Project,
  workspaces: Workspace[],
): { relinked: number; placed: Workspace[] } {
  const { catalog } = store
  const { graph } = project
  const { brokenNodes, unplaced } = checkHistory(store, project, workspaces)
  // The positions are deleted in the same transaction as the broken edges, or after a crash they would look sound.
  catalog.transaction(() => {
    for (const { id, parents } of brokenNodes) setParents(catalog, project.id, id, parents)
    for (const [{ positions }, steps] of unplaced) for (const step of steps) positions.delete(step)
  })
  graph.clearCaches()
  const placed = [...unplaced].flatMap(([workspace, steps]) => {
    const found = graph.commit(
      () => placeAgain(workspace, steps),
      (positions) => {
        for (const [step, position] of positions) workspace.positions.set(step, position)
      },
    )
    return found.size > 0 ? workspace : []
  })
  return { relinked: brokenNodes.length, placed }
}

/** Makes new positions for `steps`, except for checkpoints whose trees are damaged. Call within `Graph.commit`. */
function placeAgain(workspace: Workspace, steps: number[]): Map<number, Position> {
  const { graph } = workspace.project
  const lost = new Set(steps)
  const positions = new Map<number, Position>()
  let branch: Branch | undefined
  for (const [step, state] of statesOf(workspace)) {
    if (!lost.has(step)) continue
    unlessDamaged(() => {
      branch ??= Branch.start(graph, state, graph.host)
      branch.advance(state)
      positions.set(step, { tips: branch.tips, joins: [] })
    })
  }
  return positions
}

/** The states that need a position, by step: each checkpoint that has not expired, and then the present. */
function statesOf({ store, log, state }: Workspace): Map<number, State> {
  const events = log.legible()
  const expired = new Set(events.flatMap(({ type, step }) => (type === 'expired' ? step : [])))
  const states = new Map<number, State>()
  for (const event of events)
    if (event.type === 'ended' && !expired.has(event.step))
      states.set(event.step, { base: store.tree(event.base), head: store.tree(event.head) })
  return states.set(PRESENT, state)
}

function nodesIn({ tips, joins }: Position): number[] {
  const joined = joins.flatMap((join) => ('applied' in join ? [] : [join.before, join.after]))
  const applied = joins.flatMap((join) => ('applied' in join ? join.applied : []))
  return [...[tips, ...joined].flatMap((each) => Object.values(each)), ...applied]
}

/** Calls `read`, and returns undefined if it meets a row that is missing or is not the JSON that it should be. */
function unlessIllegible<T>(read: () => T): T | undefined {
  try {
    return unlessDamaged(read)
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof TypeError) return undefined
    throw error
  }
}
