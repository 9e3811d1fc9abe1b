import { eachLine, stateFrom } from '../graph/index.ts'
import { takeChanges } from '../tree/partial.ts'
import { same, type Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'
import { learnFrom } from './merge-states.ts'

/** Finds the pending changes that neither the host nor any of `others` has. Returns the head without and with them. */
export function unsharedWork(workspace: Workspace, others: Workspace[]): [before: Tree, after: Tree] {
  const { project, state, tips } = workspace
  const { graph } = project
  const takers = (line: keyof typeof tips): number[] => [...graph.host, ...others.map((other) => other.tips[line])]
  const shared = stateFrom(eachLine((line) => graph.treeOf(graph.mergeBases([tips[line]], takers(line)))))
  const { head } = learnFrom(shared, state)
  return [takeChanges(state.head, state.base, (key) => !same(head.at(key), state.head.at(key))), state.head]
}
