// Finds what a request means in the homes' directories, without waking any. It decides as a daemon's `scope.ts` does.
import { forbidden, type Identity, isLocalTenant, reaches } from '../api/index.ts'
import {
  ambiguousName,
  type DirectoryStore,
  type Listed,
  type Located,
  noSuchRemoved,
  noSuchWorkspace,
  type Selection,
  workspaceIsGone,
} from '../control/index.ts'
import { PawlError } from '../model/errors.ts'
import { DEFAULT_WORKSPACE } from '../model/names.ts'
import type { WorkspaceInfo, WorkspaceListing } from '../protocol/api.ts'
import type { RemovedWorkspace } from '../protocol/record.ts'

export type Found<Info = WorkspaceListing> = Located<Listed<Info>>

export interface Asker {
  directory: DirectoryStore
  identity: Identity
}

/** Selects all that the identity reaches. */
export function reachOf({ tenant, scope, marks: [owner = ''] }: Identity): Selection {
  return { tenant, scope: scope ? { ids: scope, owner } : undefined }
}

function isReached(identity: Identity, { info: { id, name }, tenant, owners }: Found<WorkspaceInfo>): boolean {
  return reaches(identity, { id, name, tenant, ownership: { owners } })
}

export async function workspaceById({ directory, identity }: Asker, id: number): Promise<Found> {
  const found = Number.isSafeInteger(id) ? await directory.workspace(id) : undefined
  if (found && isReached(identity, found)) return found
  // Give the same error for an unreachable workspace whether or not it exists.
  throw identity.scope !== null && !identity.scope.includes(id) ? forbidden(identity) : workspaceIsGone()
}

export async function removedById({ directory, identity }: Asker, id: string): Promise<Found<RemovedWorkspace>> {
  const found = Number.isSafeInteger(Number(id)) ? await directory.removedWorkspace(Number(id)) : undefined
  if (found && isReached(identity, found)) return found
  throw noSuchRemoved(id)
}

/**
 * Finds a workspace by name. One of the identity's own tenant goes before any other. Without a name, it finds the one
 * that the identity was given, or else `default`.
 */
export async function findNamed({ directory, identity }: Asker, name: string | undefined): Promise<Found | undefined> {
  const among = reachOf(identity)
  if (name === undefined && identity.scope?.length) {
    const own = (await directory.workspaces(among)).find(({ info }) => identity.scope?.includes(info.id))
    if (own) return own
  }
  const wanted = name ?? DEFAULT_WORKSPACE
  const found = await directory.workspaces({ ...among, name: wanted })
  const own = found.find(({ tenant }) => tenant === identity.tenant)
  if (own || !isLocalTenant(identity) || wanted === DEFAULT_WORKSPACE) return own
  if (found.length <= 1) return found[0]
  throw ambiguousName(
    wanted,
    found.map(({ tenant }) => tenant),
  )
}

/** As `findNamed`, but it fails if there is none. */
export async function workspaceNamed(asker: Asker, name: string | undefined): Promise<Found> {
  const { directory, identity } = asker
  const found = await findNamed(asker, name)
  if (found) return found
  const wanted = name ?? DEFAULT_WORKSPACE
  if (identity.scope) throw new PawlError('not-found', `the token reaches no workspace named ${JSON.stringify(wanted)}`)
  const others = await directory.workspaces(reachOf(identity))
  throw noSuchWorkspace(
    wanted,
    others.map(({ info }) => info),
    false,
  )
}

/** The workspace of that name, or else the last removed one that had it. `NAME@ID` names a removed workspace. */
export async function evidenceNamed(asker: Asker, name: string): Promise<Found | Found<RemovedWorkspace>> {
  const present = await findNamed(asker, name)
  if (present) return present
  const [plain, id] = name.split('@')
  const removed = await asker.directory.removedWorkspaces({ ...reachOf(asker.identity), name: plain })
  const called = removed.filter(({ info }) => id === undefined || `${info.name}@${info.id}` === name)
  const last = called.sort((a, b) => Date.parse(a.info.removedAt) - Date.parse(b.info.removedAt)).at(-1)
  return last ?? workspaceNamed(asker, name)
}
