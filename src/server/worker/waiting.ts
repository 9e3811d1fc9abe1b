// Makes the verbs that must survive their machine wait until the home is pushed. All others are answered at once.
import type { ControlPlane } from '../../control/index.ts'
import { removeWorkspace } from '../../maintenance/index.ts'
import { PawlError } from '../../model/errors.ts'
import { logged } from '../../store/index.ts'
import type { Registry, Replication } from '../../workspace/index.ts'
import type { Route } from '../route.ts'

/** Their answers name the workspaces that they made. */
const MAKING: Route['at'][] = [
  'POST /workspaces',
  'POST /workspaces/:workspace/forks',
  'POST /imports',
  'POST /imports/s3',
]

/** These promise that something is kept, or change what gateways know of the home, or what its commands may do. */
const WAITING: Route['at'][] = [
  ...MAKING,
  // A gateway passes this on only to make `default`. It may also find a workspace, so it is never taken back.
  'POST /workspaces/open',
  'PATCH /workspaces/:workspace',
  'DELETE /workspaces/:workspace',
  'POST /removed/:id/undo',
  'DELETE /removed/:id',
  'DELETE /removed/:id/files',
  'POST /workspaces/:workspace/checkpoints',
  'DELETE /workspaces/:workspace/checkpoints/:name',
  'POST /workspaces/:workspace/commit',
  'POST /workspaces/:workspace/approvals',
  'POST /workspaces/:workspace/pause',
  'POST /workspaces/:workspace/stop',
  'POST /workspaces/:workspace/previews',
  'DELETE /workspaces/:workspace/previews/:port',
  'POST /workspaces/:workspace/triggers',
  'DELETE /workspaces/:workspace/triggers/:trigger',
  'PUT /workspaces/:workspace/policy',
  'POST /rules',
]

export function waitingForPush(route: Route): Route {
  if (!WAITING.includes(route.at)) return route
  return {
    ...route,
    async handle(call) {
      const { registry } = call
      // Every command of pawl's inside a workspace begins by opening it, which makes nothing.
      if (call.identity.inside && route.at === 'POST /workspaces/open') return route.handle(call)
      const newest = registry.table.newestId()
      // While pushes fail, refuse before anything is done, so that the request can simply be sent again.
      if (registry.replication.isFailing) await registry.replication.pushed()
      const answer = await route.handle(call)
      try {
        await registry.replication.pushed()
      } catch (cause) {
        if (!MAKING.includes(route.at)) throw notSafeYet(cause)
        await takeBack(
          registry,
          ([answer].flat() as { id: number }[]).filter(({ id }) => id > newest),
        )
        throw cause
      }
      return answer
    },
  }
}

/** Removes workspaces whose making could not be pushed. A second try would otherwise find their names taken. */
async function takeBack(registry: Registry, made: { id: number }[]): Promise<void> {
  for (const { id } of made.filter((each) => registry.has(each.id)))
    await registry
      .get(id)
      .withLock('none', (locked) => removeWorkspace(registry, locked, { force: true, keep: 'nothing' }))
      .catch(logged('could not take back a workspace that was not pushed', { id }))
  // A new home has no ledger to lose, so its name need not wait for a push. The second try goes to another home.
  if (registry.table.count() === 0 && registry.removed.countWithFiles() === 0)
    await registry.registrations.reconcile().catch(logged('could not free the name of a workspace that was not pushed'))
}

function notSafeYet(cause: unknown): PawlError {
  const message = `it was done on the workspace's machine, but would not yet survive that machine: ${(cause as Error).message}`
  return new PawlError('unavailable', message, {
    hint: 'the push is being repeated; try again to know that it is safe',
    cause,
  })
}

/**
 * Frees a name only once the removal is pushed. The last name of a family takes the ledger and the claims with it, so a
 * workspace that came back after a loss could otherwise run its side effects again.
 */
export function releasingAfterPush(control: ControlPlane, replication: Replication): ControlPlane {
  const { workspaces } = control
  const release: typeof workspaces.release = (id, canComeBack) =>
    replication.pushed().then(() => workspaces.release(id, canComeBack))
  return { ...control, workspaces: { ...workspaces, release } }
}
