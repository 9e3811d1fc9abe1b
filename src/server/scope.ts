// The project and workspace that a request means.

import type { Scope } from '../access/index.ts'
import { createWorkspace, noSuchWorkspace, openByName } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import { DEFAULT_WORKSPACE } from '../model/names.ts'
import { innermost, isWithin, toBytes, toText } from '../model/paths.ts'
import type { Project } from '../sources/index.ts'
import { lastCalled, type Registry, type RemovedRecord, type Workspace } from '../workspace/index.ts'
import { forbidden, type Identity, ownsHost, reaches } from './identity.ts'

/** Any directory in a project. Null: the workspaces that have none. Absent: whatever the identity reaches. */
export type Where = string | null | undefined

interface Asker {
  registry: Registry
  identity: Identity
}

export function workspaceById({ registry, identity }: Asker, id: number): Workspace {
  const isKnown = Number.isSafeInteger(id) && registry.has(id)
  // One that it does not reach looks the same whether or not it exists.
  if (identity.isScoped && !identity.scope?.includes(id) && !(isKnown && reaches(identity, registry.get(id))))
    throw forbidden(identity)
  return registry.get(isKnown ? id : 0)
}

/** For anyone but the host's owner, a path only picks among what they reach. The host is not looked at. */
export function workspacesAt(asker: Asker, where: Where): Workspace[] {
  const { registry, identity } = asker
  if (where !== undefined && (ownsHost(identity) || where === null)) {
    const project = registry.projects.find(where)
    return project ? reachable(asker, project) : []
  }
  const reached = reachable(asker)
  if (typeof where !== 'string') return reached
  // An agent means its own project wherever it has changed directory to, unless that is into another.
  const known = registry.projects.all().filter(({ isHosted, layout }) => isHosted && layout.zones.length > 0)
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

/** Without a name it is `default`, or the one that the identity was given. */
export async function openWorkspace(
  asker: Asker,
  where: Where,
  name: string | undefined,
  existing?: boolean,
): Promise<Workspace> {
  const { registry, identity } = asker
  if (ownsHost(identity) && where !== undefined) {
    const wanted = name ?? DEFAULT_WORKSPACE
    // `default` is made on first use, and then it too must be a virtual machine.
    const makesVm = identity.needsVm && where === null && wanted === DEFAULT_WORKSPACE && !existing
    return makesVm && !workspacesAt(asker, null).some((each) => each.name === wanted)
      ? createWorkspace(registry, null, { name: wanted, mayExist: true, needsVm: true })
      : openByName(registry, where, wanted, existing)
  }
  const among = workspacesAt(asker, where)
  const own = name === undefined && among.find(({ id }) => identity.scope?.includes(id))
  const [found, namesake] = own ? [own] : among.filter((each) => each.name === (name ?? DEFAULT_WORKSPACE))
  if (!found && identity.token && identity.isScoped)
    throw new PawlError(
      'not-found',
      `the token reaches no workspace named ${JSON.stringify(name ?? DEFAULT_WORKSPACE)}`,
    )
  if (!found) throw identity.inside ? forbidden(identity) : noSuchWorkspace(name ?? DEFAULT_WORKSPACE, among)
  if (namesake)
    throw new PawlError('invalid', `several projects have a workspace named ${found.name}`, {
      hint: 'name the project too',
    })
  return found
}

/** An identity that is tied to workspaces never means a whole project. */
export async function scopeOf(
  asker: Asker,
  given: { project?: Where; workspace?: string | undefined },
): Promise<Scope> {
  const { registry, identity } = asker
  const { project: where, workspace: name } = given
  const workspace = name !== undefined || identity.isScoped ? await openWorkspace(asker, where, name) : undefined
  const project =
    workspace?.project ??
    (typeof where === 'string' && !ownsHost(identity)
      ? workspacesAt(asker, where)[0]?.project
      : registry.projects.open(where ?? null))
  if (!project) throw forbidden(identity, 'host')
  project.expire()
  return { project, workspace }
}

/** A workspace of the same project, by name. One that the identity does not reach does not exist. */
export function sibling({ registry, identity }: Asker, workspace: Workspace, name: string): Workspace | undefined {
  const found = registry.named(workspace.project, name)
  return found && reaches(identity, found) ? found : undefined
}

/** As `sibling`, but it fails if there is none. The host's owner is told if the workspace was removed. */
export async function siblingOrFail(asker: Asker, workspace: Workspace, name: string): Promise<Workspace> {
  const { project, layout } = workspace
  const found = sibling(asker, workspace, name)
  if (found) return found
  if (!ownsHost(asker.identity)) throw noSuchWorkspace(name, reachable(asker, project))
  return openByName(asker.registry, project.isHosted ? toText(layout.project) : null, name, true)
}

/** Those that the identity reaches, of one project or of all. */
export function reachable({ registry, identity }: Asker, project?: Project): Workspace[] {
  return registry.all(project).filter((each) => reaches(identity, each))
}

/** Oldest first. For anyone but the host's owner, a path only picks among what they reach. */
export function removedRecordsAt(asker: Asker, where: Where): RemovedRecord[] {
  const { registry, identity } = asker
  if (where === null || (where !== undefined && ownsHost(identity)))
    return registry.removed.all(registry.projects.rootFor(where)).filter((each) => reaches(identity, each))
  const reached = registry.removed.all().filter((each) => reaches(identity, each))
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
  throw new PawlError('not-found', `no removed workspace has the id ${param('id')}`, {
    hint: 'list them with `pawl ls --removed`',
  })
}

/** The workspace of that name, or else the last that had it. `NAME@ID` is one that was removed. */
export async function evidenceNamed(asker: Asker, where: Where, name: string): Promise<Workspace | RemovedRecord> {
  const isThere = (): boolean => workspacesAt(asker, where).some((each) => each.name === name)
  const removed = isThere() ? [] : removedRecordsAt(asker, where)
  return lastCalled(removed, name) ?? openWorkspace(asker, where, name)
}
