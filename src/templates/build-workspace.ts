// A template is built in a temporary workspace of its tenant, so that the tenant's rules and limits hold for the build.
import { withWatchdog } from '../exec/index.ts'
import { removeWorkspace } from '../maintenance/index.ts'
import { randomName } from '../model/names.ts'
import { logged } from '../store/index.ts'
import type { Registry, Workspace } from '../workspace/index.ts'

/** The time to live of a build's workspace. */
export const BUILD_SECONDS = 3600

export function buildName(): string {
  return randomName('build')
}

/** Does `work`, and then erases the workspace, also if the work failed. */
export function usingUp<T>(registry: Registry, workspace: Workspace, work: () => Promise<T>): Promise<T> {
  return work().finally(() => erase(registry, workspace))
}

export async function erase(registry: Registry, workspace: Workspace): Promise<void> {
  if (workspace.removed) return
  await withWatchdog(
    workspace,
    workspace.withLock('none', (locked) => removeWorkspace(registry, locked, { force: true, keep: 'nothing' })),
  ).catch(logged("could not remove a build's workspace", workspace))
}
