// Erases what this host stores for a tenant. Every step can be repeated, so a removal that was cut off can start again.
import { deleteArtifactsOf, deleteSetups, withWatchdog } from '../../exec/index.ts'
import { fewAtOnce } from '../../model/locks.ts'
import { eraseProvenance } from '../../review/index.ts'
import type { Registry, Workspace } from '../../workspace/index.ts'
import { removeWorkspace } from './remove.ts'

const ERASE = { force: true, keep: 'nothing' } as const

/** Ends and erases the tenant's workspaces. That also ends the requests that wait for something in them. */
export async function eraseWorkspacesOf(registry: Registry, tenant: string): Promise<void> {
  const throttled = fewAtOnce()
  const erase = (workspace: Workspace): Promise<unknown> =>
    withWatchdog(
      workspace,
      workspace.withLock('none', (locked) => removeWorkspace(registry, locked, ERASE)),
    ).catch((error) => workspace.removed || Promise.reject(error))
  await Promise.all(registry.ofTenant(tenant).map((each) => throttled(() => erase(each))))
}

/** Erases all that is left of a tenant that can make nothing new. The next garbage collection frees the stored data. */
export async function eraseTenant(registry: Registry, tenant: string): Promise<void> {
  const { store, projects, removed } = registry
  const { catalog } = store
  // The tenant's rules outlast its stand-in project, and are erased through it.
  projects.open({ tenant })
  await registry.withProjectsLocked(projects.ofTenant(tenant), async (exclusive) => {
    for (const project of projects.ofTenant(tenant))
      for (const workspace of exclusive.all(project)) await removeWorkspace(registry, workspace, ERASE)
    catalog.transaction(() => {
      for (const { id } of removed.reachedBy(tenant)) {
        eraseProvenance(registry, id)
        removed.forget(id)
      }
      for (const project of projects.ofTenant(tenant)) {
        deleteSetups(catalog, project)
        project.rulebook.erase()
        projects.drop(project)
      }
    })
  })
  await registry.registrations.release()
  await deleteArtifactsOf(store, tenant)
  registry.eventBus.forget(tenant)
}
