// Drops what one project no longer needs from the catalog: old checkpoints, nodes of its history, and results of `setup:`.
import { Sources } from '../../evidence/index.ts'
import { deleteSetups, pruneSetups } from '../../exec/index.ts'
import { stepsOfRejection } from '../../history/index.ts'
import { PawlError } from '../../model/errors.ts'
import type { Project } from '../../sources/index.ts'
import { unlessDamaged } from '../../store/index.ts'
import { type Registry, Transaction, type Workspace } from '../../workspace/index.ts'
import { resetSize } from '../sizes/counters.ts'
import { lastingSteps } from './logs.ts'
import type { Expiring } from './marker.ts'

/** Returns the project's `keep:` limits. If the policy cannot be read there are no limits, so that nothing expires. */
export function limitsOf(project: Project): Project['policy']['keep'] {
  try {
    project.expire()
    project.reload()
    return project.policy.keep
  } catch (error) {
    if (error instanceof PawlError) return { days: Number.POSITIVE_INFINITY, size: Number.POSITIVE_INFINITY }
    throw error
  }
}

/** Prunes a project whose lock is held exclusively, and returns how many checkpoints expired. */
export function prune(registry: Registry, project: Project, expiring: Expiring[]): number {
  const { catalog } = registry.store
  if (project.isStale || project.imports > 0) return 0
  const [workspaces, removed] = [registry.all(project), registry.recoverable(project)]
  for (const { workingCopy } of workspaces) workingCopy?.captures.forgetStoredAhead()
  if (workspaces.length === 0) project.close()
  if (workspaces.length + removed.length === 0) {
    catalog.transaction(() => {
      deleteSetups(catalog, project)
      registry.projects.retire(project)
    })
    return 0
  }
  let expired = 0
  // The mark phase meets the same damage, and reports it.
  unlessDamaged(() => {
    const all = [...workspaces, ...removed]
    new Sources(catalog, project.id).keepFor(all.map(({ id }) => id))
    const expiredIn = new Map(all.map((each) => [each, unlessDamaged(() => each.log.expired())]))
    const legible = all.filter((each) => unlessDamaged(() => each.log.ofType('prepared')) || !each.removed)
    pruneSetups(catalog, project, legible)
    const unneeded = withoutRejections(workspaces, expiring)
    for (const workspace of workspaces) {
      const steps = expire(workspace, unneeded)
      for (const step of steps) expiredIn.get(workspace)?.add(step)
      expired += steps.length
    }
    project.graph.prune(all.flatMap((each) => each.positions.keepAllBut(expiredIn.get(each) ?? new Set())))
  })
  return expired
}

/** Leaves out of `expiring` the checkpoints that a rejection in one of `workspaces` still needs. */
export function withoutRejections(workspaces: Workspace[], expiring: Expiring[]): Expiring[] {
  if (expiring.length === 0) return []
  const name = ({ workspace, step }: Expiring): string => `${workspace} ${step}`
  const needed = new Set(workspaces.flatMap((each) => unlessDamaged(() => stepsOfRejection(each)) ?? []).map(name))
  return expiring.filter((each) => !needed.has(name(each)))
}

function expire(workspace: Workspace, expiring: Expiring[]): number[] {
  const { id, log, store } = workspace
  const chosen = expiring.flatMap((each) => (each.workspace === id ? each.step : []))
  if (chosen.length === 0) return []
  // A checkpoint may have been named or forked since it was chosen.
  const lasting = lastingSteps(store.catalog, id, log)
  const steps = chosen.filter((step) => !lasting.has(step)).reverse()
  const transaction = new Transaction(workspace)
  for (const step of steps) transaction.add(step, { type: 'expired' })
  if (!transaction.isEmpty) transaction.commit({ within: () => resetSize(store.catalog, id) })
  return steps
}
