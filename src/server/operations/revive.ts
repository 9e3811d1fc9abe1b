// Starts the services of always-on workspaces when the daemon starts.
import { alwaysOnWorkspaces, ensureReady, forgetAlwaysOn, isAlwaysOn } from '../../exec/index.ts'
import { fewAtOnce } from '../../model/locks.ts'
import { outsideRequest } from '../../model/request-context.ts'
import { logged } from '../../store/index.ts'
import type { Registry } from '../../workspace/index.ts'

/** Services that outlived the last daemon go on as they are. */
export function reviveServices(registry: Registry, isLeaving: () => boolean): void {
  const { store } = registry
  const throttled = fewAtOnce()
  for (const { id, starter } of alwaysOnWorkspaces(registry)) {
    const revive = async (): Promise<void> => {
      if (isLeaving()) return
      const workspace = registry.has(id) ? registry.get(id) : undefined
      workspace?.project.rulebook.reloadIfValid()
      if (workspace && isAlwaysOn(workspace)) await ensureReady(workspace, { ...starter, trigger: 'service' })
      else forgetAlwaysOn({ store, id })
    }
    outsideRequest(() => throttled(revive), { id }).catch(logged('could not start always-on services', { id }))
  }
  registry.eventBus.listen(({ type }, { id }) => {
    // The event comes in the midst of a removal, which must not fail for this.
    if (type === 'removed')
      Promise.resolve({ store, id }).then(forgetAlwaysOn).catch(logged('could not forget a workspace'))
  })
}
