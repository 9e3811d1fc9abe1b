// E2B's templates, from which a sandbox starts: an empty workspace, an image, a saved template, a checkpoint or a snapshot.

import { isSnapshotCalled, reaches, type SnapshotSummary, templateUser, unsupported } from '../../api/index.ts'
import { findImage } from '../../engines/index.ts'
import { ensureReady } from '../../exec/index.ts'
import { createWorkspace, fork, type WorkspaceOptions } from '../../history/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { DEFAULT_IMAGE, randomName } from '../../model/names.ts'
import { nameCheckpoint, unnameCheckpoint } from '../../runtime/index.ts'
import { createFromTemplate, erase, findTemplate } from '../../templates/index.ts'
import type { Workspace } from '../../workspace/index.ts'
import { READY_CHECK, waitUntilReady } from './builds/scripts.ts'
import type { E2bCall } from './call.ts'
import { projectless, projectlessNamed } from './sandboxes.ts'

export const BASE_TEMPLATE = 'base'
/** The name of the one checkpoint in the workspace that holds a snapshot. */
const KEPT = 'snapshot'

/** Makes a sandbox. If its template has a ready command, this starts the sandbox and waits for that. */
export async function instantiate(
  call: E2bCall,
  template: string,
  name: string,
  given: WorkspaceOptions,
): Promise<Workspace> {
  const workspace = await startFrom(call, template, name, given)
  if (workspace.ownership.forkedFrom || !workspace.policy.checks.some((each) => each.name === READY_CHECK))
    return workspace
  try {
    await ensureReady(workspace, call.identity)
    await waitUntilReady(call, workspace)
    return workspace
  } catch (error) {
    await erase(call.registry, workspace)
    throw error
  }
}

export async function startFrom(
  call: E2bCall,
  template: string,
  name: string,
  given: WorkspaceOptions,
): Promise<Workspace> {
  const { registry, identity } = call
  const { tenant } = identity
  if (template === BASE_TEMPLATE)
    return createWorkspace(registry, { tenant }, { ...given, name, needsVm: identity.needsVm })
  if (template === DEFAULT_IMAGE || findImage(template))
    return createWorkspace(registry, { tenant }, { ...given, name, image: template })
  const [user, saved] = [templateUser(identity), template.replace(/:default$/, '')]
  const found = await findTemplate(registry, user, saved)
  // The caller's own snapshot hides the operator's shared template, as its own template does.
  if (found && (user.owns(found) || snapshotsCalled(call, template).length === 0)) {
    if (found.git)
      throw unsupported('sandboxes from a template of a Git URL', "make a workspace from it with pawl's own SDK")
    return createFromTemplate(registry, user, { ...given, name, template: saved, needsVm: identity.needsVm })
  }
  const [workspace = '', checkpoint] = template.split(/:(.*)/)
  const snapshot = snapshotsCalled(call, template).at(-1)
  const source = snapshot ?? (checkpoint === undefined ? undefined : projectlessNamed(registry, tenant, workspace))
  if (!source || !reaches(identity, source))
    throw new PawlError('not-found', `there is no template ${JSON.stringify(template)}`, {
      hint: prose`name ${BASE_TEMPLATE}, an image from ${cli`image ls`}, one from ${cli`template ls`}, a snapshot, or WORKSPACE:CHECKPOINT of a workspace with no project`,
    })
  const options = { ...given, names: [name], at: snapshot ? KEPT : checkpoint || undefined, unlabelled: true }
  return (await source.withLock('none', (locked) => fork(registry, locked, identity, options)))[0] as Workspace
}

export function checkNotBuiltIn(name: string): void {
  if ([BASE_TEMPLATE, DEFAULT_IMAGE].includes(name) || findImage(name))
    throw new PawlError('invalid', `${name} names a template already, so choose another name`)
}

export async function takeSnapshot(
  { registry, identity }: E2bCall,
  sandbox: Workspace,
  name?: string,
): Promise<Workspace> {
  if (name !== undefined) checkNotBuiltIn(name)
  const [user, namesake] = [templateUser(identity), await registry.control.templates.get(identity.tenant, name ?? '')]
  if (namesake && user.owns(namesake))
    throw new PawlError('invalid', `${name} names a template already, so choose another name`)
  const id = randomName('snapshot')
  const snapshot = { name, isShared: identity.scope === null }
  return sandbox.withLock('none', async (locked) => {
    await nameCheckpoint(locked, identity, id)
    const options = { names: [id], at: id, keptAs: KEPT, unlabelled: true, owners: identity.marks, snapshot }
    const [holder] = await fork(registry, locked, identity, options).finally(() => unnameCheckpoint(locked, id))
    return holder as Workspace
  })
}

/** The snapshots that the identity can reach, oldest first. */
export function allSnapshots({ registry, identity }: E2bCall): Workspace[] {
  return projectless(registry, identity.tenant).filter((each) => each.ownership.snapshot && reaches(identity, each))
}

export function snapshotsCalled(call: E2bCall, idOrName: string): Workspace[] {
  return allSnapshots(call).filter((each) => isSnapshotCalled(call.identity, snapshotOf(each), idOrName))
}

export function snapshotOf({ id, name, info, ownership: { snapshot, owners } }: Workspace): SnapshotSummary {
  return {
    id,
    snapshotID: name,
    name: snapshot?.name,
    isShared: snapshot?.isShared === true,
    maker: owners?.[0],
    sandboxID: info.forkedFrom?.name,
  }
}
