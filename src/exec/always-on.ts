// A workspace with `services:` and no idle timeout is always on. The catalog has a fact for each whose services were
// started, and which nobody has paused or stopped since. So a new daemon finds them without reading the others.
import type { Caller, Registry, Workspace } from '../workspace/index.ts'

const FACT = 'always on '

/** Who started the services. They start again in the same name. */
type Starter = Pick<Caller, 'actor' | 'role'>

export function isAlwaysOn({ policy }: Workspace): boolean {
  return policy.services.length > 0 && policy.idleTimeoutSeconds === null
}

/** Call when the workspace's services have been started. */
export function rememberAlwaysOn(workspace: Workspace, { actor, role }: Caller): void {
  const { catalog } = workspace.store
  if (!isAlwaysOn(workspace)) forgetAlwaysOn(workspace)
  else if (!catalog.fact(FACT + workspace.id)) catalog.keepFact<Starter>(FACT + workspace.id, { actor, role })
}

/** Call when the workspace is put to rest on purpose. */
export function forgetAlwaysOn({ store: { catalog }, id }: Pick<Workspace, 'store' | 'id'>): void {
  if (catalog.fact(FACT + id)) catalog.deleteFact(FACT + id)
}

export function alwaysOnWorkspaces({ store: { catalog } }: Registry): { id: number; starter: Starter }[] {
  return catalog.factNames(FACT).flatMap((name) => {
    const starter = catalog.fact<Starter>(name)
    return starter ? { id: Number(name.slice(FACT.length)), starter } : []
  })
}
