// Starts a workspace's supervisor, and builds its working copy first if there is none.

import { mountRules } from '../access/index.ts'
import { bootId } from '../linux/boot-id.ts'
import { PawlError } from '../model/errors.ts'
import { isDamage, openLayer } from '../store/index.ts'
import { Tree } from '../tree/tree.ts'
import {
  type Locked,
  linkedEditNotices,
  substituteLost,
  Transaction,
  type WorkingCopy,
  type Workspace,
} from '../workspace/index.ts'
import { checkNoneLost } from './damage/lost-files.ts'
import { thaw } from './idle.ts'
import { boot, captureChanges, undoStrayChanges } from './lifecycle.ts'
import { halt } from './stop.ts'
import { discardWorkingCopy } from './teardown.ts'
import { refreshIndexes } from './view/view.ts'
import { checkImage } from './vm/notices.ts'

/** Returns the workspace's supervisor, starting or resuming it if need be. Call after `captureChanges`. */
export function wake(workspace: Locked): Promise<WorkingCopy> {
  // It has no time to live, so what ran in it would outlast the tenant's limit on that.
  if (workspace.ownership.snapshot)
    throw new PawlError('refused', `${workspace.name} keeps an E2B snapshot, so nothing can run in it`, {
      hint: 'make a sandbox from the snapshot, or fork the workspace',
    })
  return workspace.withRoomToWake(() => startOrRebuild(workspace))
}

async function startOrRebuild(workspace: Locked): Promise<WorkingCopy> {
  try {
    return await start(workspace, true)
  } catch (error) {
    if (!(error instanceof PawlError && error.code === 'expired') || workspace.workingCopy) throw error
    // The host has edited a linked file in place. A guest's disk can then no longer be made from the snapshot.
    await discardWorkingCopy(workspace)
    takePresentVersions(workspace)
    return start(workspace, workspace.engine.mountsSnapshot)
  }
}

function takePresentVersions(workspace: Workspace): void {
  const { base, head } = workspace.state
  const substitution = substituteLost(workspace, Tree.empty, head)
  if (!substitution) return
  const transaction = new Transaction(workspace)
  transaction.state = { base: substitution.applyTo(base), head: substitution.applyTo(head) }
  transaction.commit()
  workspace.pendingNotices.push(...substitution.notices)
}

async function start(workspace: Locked, usesSnapshot: boolean): Promise<WorkingCopy> {
  const { store, layout, project, engine } = workspace
  const recordReads = workspace.policy.record === 'all'
  const rules = mountRules(workspace)
  const purpose = JSON.stringify([layout, recordReads, rules])
  if (!workspace.workingCopy && workspace.workingState.disk?.unstored) await captureChanges(workspace, { full: true })
  if (workspace.workingCopy?.idle && workspace.workingState.disk?.purpose !== purpose) await halt(workspace)
  await thaw(workspace)
  if (workspace.workingCopy) return workspace.workingCopy

  await undoStrayChanges(workspace)
  await checkImage(workspace)
  const world = engine.describe(workspace, {
    showsHost: project.source.hostAccess !== undefined,
    recordReads,
    ...rules,
  })
  let { disk } = workspace.workingState
  const isNew = !disk || JSON.stringify(disk.world.roots) !== JSON.stringify(world.roots)
  if (!disk || isNew) {
    await discardWorkingCopy(workspace)
    // A workspace from a template has all its files in the template's delta, and needs no clone of its Git URL to run.
    const isWhole = project.source.remote !== undefined && workspace.workingState.layer === undefined
    if (!isWhole && !openLayer(store, workspace.workingState.layer)) await project.refresh()
    const layer =
      usesSnapshot && !isWhole ? (openLayer(store, workspace.workingState.layer) ?? project.layer) : undefined
    const closed = Object.keys(workspace.workingState.closed ?? {})
    const isProjectless = !project.source.hostAccess && !project.source.remote
    const plan = { ...workspace.state, world, layer, closed, isProjectless }
    const built = await engine.build(workspace, plan).catch(async (error) => {
      // The store knows a damaged file only by its hash, and the user needs its path.
      if (isDamage(error)) await checkNoneLost(workspace)
      throw error
    })
    disk = { boot: bootId(), world, purpose, mountRules: rules, ...built, condition: 'stored' }
  }
  const workingCopy = await boot(workspace, { ...disk, world, purpose, mountRules: rules })
  // A workspace that follows the host needs no notice: it has just synced the host's in-place edits.
  if (!workspace.config.follow) workspace.pendingNotices.push(...(await linkedEditNotices(workspace)))
  workingCopy.captures.noteCleanStart()
  // On a disk of its own, every file has a new inode.
  const shown = isNew && !engine.mountsSnapshot ? Tree.empty : undefined
  if (isNew || disk.shows) workspace.pendingNotices.push(...(await refreshIndexes(workspace, shown)))
  return workingCopy
}
