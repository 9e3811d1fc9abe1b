// The project and workspace that a request means.
import type { Context } from 'hono'
import { isWithin, toBytes } from '../model/paths.ts'
import type { Registry } from '../workspace/registry.ts'
import type { Scope } from '../workspace/rules/subjects.ts'
import type { Workspace } from '../workspace/workspace.ts'
import { agentOf, notForAgents } from './caller.ts'

/** An agent means its own workspace wherever it has changed directory to, and is refused any other. */
export function agentsWorkspace(
  registry: Registry,
  c: Context,
  directory: string | undefined,
  name: string | undefined,
): Workspace | undefined {
  const workspace = agentOf(c)?.workspace
  if (!workspace) return undefined
  const isElsewhere = (path: string): boolean =>
    !isWithin(toBytes(path), workspace.project.root) &&
    registry.allProjects().some(({ root, layout }) => layout.zones.length > 0 && isWithin(toBytes(path), root))
  if ((name ?? workspace.name) !== workspace.name || (directory !== undefined && isElsewhere(directory)))
    throw notForAgents()
  return workspace
}

export async function scopeOf(
  registry: Registry,
  c: Context,
  given: { project: string; workspace?: string | undefined },
): Promise<Scope> {
  const own = agentsWorkspace(registry, c, given.project, given.workspace)
  const workspace =
    own ?? (given.workspace === undefined ? undefined : await registry.open(given.project, given.workspace))
  workspace?.project.expire()
  return { project: workspace?.project ?? registry.openProject(given.project), workspace }
}
