// Finds the project and workspace that a request refers to.

import type { Scope } from '../access/index.ts'
import { forbidden, type Identity, isLocalTenant, ownsHost, reaches, tenantOfSecrets } from '../api/index.ts'
import { ambiguousName, noSuchRemoved, noSuchWorkspace } from '../control/index.ts'
import { createWorkspace, gitPlace, openByName } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import { DEFAULT_WORKSPACE } from '../model/names.ts'
import { innermost, isWithin, toBytes, toText } from '../model/paths.ts'
import type { GitOrigin, Project } from '../sources/index.ts'
import { lastCalled, type Place, type Registry, type RemovedRecord, type Workspace } from '../workspace/index.ts'

/**
 * Any directory in a project. Null: the workspaces that have none. Absent: whatever the identity reaches. Only the local
 * tenant has projects, so for any other all three mean the same.
 */
export type Where = string | null | undefined

interface Asker {
  registry: Registry
  identity: Identity
}

/** For a request's `project`, where null means the identity's own workspaces with no project. */
export function placeOf(identity: Identity, where: string | null): Place {
  return where !== null && isLocalTenant(identity) ? where : { tenant: identity.tenant }
}

/** For a request's `git`. It refuses a secret or a local path that the identity may not use. */
export function gitPlaceFor(identity: Identity, git: GitOrigin): Place {
  return gitPlace(git.secret === undefined ? identity.tenant : tenantOfSecrets(identity), git, ownsHost(identity))
}

export function workspaceById({ registry, identity }: Asker, id: number): Workspace {
  const isKnown = Number.isSafeInteger(id) && registry.has(id)
  if (isKnown && reaches(identity, registry.get(id))) return registry.get(id)
  // Give the same error for an unreachable workspace whether or not it exists.
  if (identity.scope !== null && !identity.scope.includes(id)) throw forbidden(identity)
  return registry.get(0)
}

/**
 * The workspaces at `where` that the identity can reach. For anyone but the host's owner, the path only filters those,
 * and the host's files are not read.
 */
export function workspacesAt(asker: Asker, where: Where): Workspace[] {
  const { registry, identity } = asker
  if (!isLocalTenant(identity)) return reachable(asker)
  if (where === null) return reachable(asker).filter(({ project }) => !project.source.directory)
  if (where !== undefined && ownsHost(identity)) {
    const project = registry.projects.find(where)
    return project ? reachable(asker, project) : []
  }
  const reached = reachable(asker)
  if (where === undefined) return reached
  // An agent means its own project, whatever its current directory is, unless that lies in another project.
  const known = registry.projects.all().filter(({ source, layout }) => source.directory && layout.zones.length > 0)
  const project = innermost(
    [...reached.map((each) => each.project), ...(identity.inside ? known : [])],
    ({ root }) => root,
    toBytes(where),
  )
  const there = reached.filter((each) => each.project === project)
  if (there.length > 0) return there
  if (identity.isScoped && !project) return reached
  throw forbidden(identity, 'host')
}

/** Opens a workspace by name. Without a name, opens the one that the identity was given, or else `default`. */
export async function openWorkspace(
  asker: Asker,
  where: Where,
  name: string | undefined,
  existing?: boolean,
): Promise<Workspace> {
  const { registry, identity } = asker
  const known =
    name === undefined || (isLocalTenant(identity) && where !== null) ? undefined : withNoProject(asker, name)
  if (known) return known
  if (ownsHost(identity) && where !== undefined) {
    const wanted = name ?? DEFAULT_WORKSPACE
    // `default` is made on first use. If the identity needs virtual machines, it must be made as one.
    const makesVm = identity.needsVm && where === null && wanted === DEFAULT_WORKSPACE && !existing
    return makesVm && !workspacesAt(asker, null).some((each) => each.name === wanted)
      ? createWorkspace(registry, placeOf(identity, null), { name: wanted, mayExist: true, needsVm: true })
      : openByName(registry, placeOf(identity, where), wanted, existing)
  }
  const among = workspacesAt(asker, where)
  const own = name === undefined && among.find(({ id }) => identity.scope?.includes(id))
  const [found, namesake] = own ? [own] : among.filter((each) => each.name === (name ?? DEFAULT_WORKSPACE))
  if (!found && identity.token && identity.scope)
    throw new PawlError(
      'not-found',
      `the token reaches no workspace named ${JSON.stringify(name ?? DEFAULT_WORKSPACE)}`,
    )
  if (!found && identity.inside) throw forbidden(identity)
  if (!found) throw noSuchWorkspace(name ?? DEFAULT_WORKSPACE, among, isLocalTenant(identity) && where !== null)
  if (namesake)
    throw new PawlError('invalid', `several projects have a workspace named ${found.name}`, {
      hint: 'name the project too',
    })
  return found
}

/** Finds a workspace that has no project directory. One of the identity's own tenant goes before any other. */
function withNoProject({ registry, identity }: Asker, name: string): Workspace | undefined {
  const named = registry.namedAt({ tenant: identity.tenant }, name)
  if (named && reaches(identity, named)) return named
  if (!isLocalTenant(identity) || name === DEFAULT_WORKSPACE) return undefined
  const found = registry.table
    .idsNamed(name)
    .map((id) => registry.get(id))
    .filter((each) => !each.project.source.directory && reaches(identity, each))
  if (found.length <= 1) return found[0]
  throw ambiguousName(
    name,
    found.map(({ tenant }) => tenant),
  )
}

/** The project that a request means, and its workspace if any. An identity with a scope always means one workspace. */
export async function scopeOf(
  asker: Asker,
  given: { project?: Where; workspace?: string | undefined },
): Promise<Scope> {
  const { registry, identity } = asker
  const { project: where, workspace: name } = given
  const workspace = name !== undefined || identity.scope ? await openWorkspace(asker, where, name) : undefined
  const project =
    workspace?.project ??
    (typeof where === 'string' && isLocalTenant(identity) && !ownsHost(identity)
      ? workspacesAt(asker, where)[0]?.project
      : registry.projects.open(placeOf(identity, where ?? null)))
  if (!project) throw forbidden(identity, 'host')
  project.expire()
  return { project, workspace }
}

/** A workspace of the same project, by name. Undefined if there is none, or the identity cannot reach it. */
export function sibling({ registry, identity }: Asker, workspace: Workspace, name: string): Workspace | undefined {
  const found = registry.named(workspace.project, name)
  return found && reaches(identity, found) ? found : undefined
}

/** As `sibling`, but it fails if there is none. The host's owner is told if the workspace was removed. */
export async function siblingOrFail(asker: Asker, workspace: Workspace, name: string): Promise<Workspace> {
  const { project, layout } = workspace
  const found = sibling(asker, workspace, name)
  if (found) return found
  if (!ownsHost(asker.identity)) throw noSuchWorkspace(name, reachable(asker, project), workspace.info.project !== null)
  return openByName(
    asker.registry,
    project.source.directory ? toText(layout.project) : { tenant: project.tenant },
    name,
    true,
  )
}

/** The workspaces that the identity can reach, in one project or in all. */
export function reachable({ registry, identity }: Asker, project?: Project): Workspace[] {
  const projects = project ? [project] : registry.projects.reachedBy(identity.tenant)
  return projects.flatMap((each) => registry.all(each)).filter((each) => reaches(identity, each))
}

/**
 * The removed workspaces at `where`, oldest first. For anyone but the host's owner, the path only filters those that
 * they can reach.
 */
export function removedRecordsAt(asker: Asker, where: Where): RemovedRecord[] {
  const { registry, identity } = asker
  if (typeof where === 'string' && ownsHost(identity)) return registry.removed.all(registry.projects.rootFor(where))
  const reached = registry.removed.reachedBy(identity.tenant).filter((each) => reaches(identity, each))
  if (where === null) return reached.filter(({ info }) => info.project === null)
  if (where === undefined || identity.isScoped) return reached
  return reached.filter(({ info }) => info.project !== null && isWithin(where, info.project))
}

export function removedRecordById({
  registry,
  identity,
  param,
}: Asker & { param(name: string): string }): RemovedRecord {
  const found = registry.removed.get(Number(param('id')) || 0)
  if (found && reaches(identity, found)) return found
  throw noSuchRemoved(param('id'))
}

/** The workspace of that name, or else the last removed one that had it. `NAME@ID` names a removed workspace. */
export async function evidenceNamed(asker: Asker, where: Where, name: string): Promise<Workspace | RemovedRecord> {
  const isThere = (): boolean => workspacesAt(asker, where).some((each) => each.name === name)
  const removed = isThere() ? [] : removedRecordsAt(asker, where)
  return lastCalled(removed, name) ?? openWorkspace(asker, where, name)
}
