import type { Event } from '../evidence/index.ts'
import type { Store } from '../store/index.ts'
import { Branch } from './branch.ts'
import type { Graph } from './graph.ts'
import type { State } from './state.ts'

/**
 * Places an imported log in the graph, as one line of steps. Its syncs and applies were with another machine's files,
 * so it has no ancestor in common with this host's workspaces. Call within `Graph.commit`.
 */
export function placeImported(store: Store, graph: Graph, log: [number, Event][], present: State): Branch {
  const expired = new Set(log.flatMap(([step, { type }]) => (type === 'expired' ? step : [])))
  let branch: Branch | undefined
  for (const [step, event] of log) {
    if (event.type !== 'ended' || expired.has(step)) continue
    const state = { base: store.tree(event.base), head: store.tree(event.head) }
    branch ??= Branch.start(graph, state, [])
    branch.advance(state)
    branch.mark(step)
  }
  branch ??= Branch.start(graph, present, [])
  branch.advance(present)
  return branch
}
