// Keeps the graph, and each workspace's base, in step with the host.

import { projectOf, sameProject, withProject } from '../graph/index.ts'
import type { Project } from '../sources/index.ts'
import { damaged } from '../store/index.ts'
import type { Tree } from '../tree/tree.ts'
import { Transaction } from './transaction.ts'
import type { Workspace } from './workspace.ts'

/**
 * Scans the host with `scanHost`, and records the result as the host's latest node in the graph. It locks out applies
 * meanwhile: a state that was read before an apply and recorded after it would look as if the user had reverted the
 * apply.
 */
export function recordHost(project: Project, scanHost: () => Promise<Tree>): Promise<{ tree: Tree; node: number }> {
  const { graph } = project
  return project.writing.run(async () => {
    const tree = await scanHost()
    return { tree, node: graph.commit(() => graph.addHost(projectOf(tree)), undefined, false) }
  })
}

/**
 * Recomputes the workspace's base from the graph. When one workspace applies work that another also has, that work is
 * no longer pending in the other, and undoing the apply makes it pending again. No file changes, so no step is logged.
 */
export function refreshBase(workspace: Workspace): void {
  const { graph } = workspace.project
  if (workspace.appliesSeen === graph.applies) return
  const { base, head } = workspace.state
  const bases = graph.hostBases([workspace.tips.project])
  // An empty base would make every file pending, and a discard would then delete them all.
  if (bases.length === 0) throw damaged(`the history of ${workspace.name} has lost what it shares with your files`)
  const fresh = withProject(base, graph.treeOf(bases))
  if (!sameProject(base, fresh)) {
    const { store, log } = workspace
    const transaction = new Transaction(workspace)
    transaction.add(log.lastStep, { type: 'applied-elsewhere', base: [store.saveTree(base), store.saveTree(fresh)] })
    transaction.state = { base: fresh, head }
    transaction.commit({ durable: false })
  }
  workspace.appliesSeen = graph.applies
}
