// Starts a workspace's supervisor or reconnects to it, brings the head up to date, and pauses the workspace.

import { forgetLeases, homeOf, recoverLeases } from '../access/index.ts'
import type { Dial, DiskRecord } from '../engines/index.ts'
import { only } from '../evidence/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { outsideRequest } from '../model/request-context.ts'
import { SSH_TRIGGER } from '../protocol/ssh.ts'
import { isReader, SUPERVISOR_PROTOCOL } from '../protocol/supervisor.ts'
import { creation, logError, logFault, loggedUnlessGone } from '../store/index.ts'
import type { Planned } from '../tree/edits.ts'
import { pathOf } from '../tree/layout.ts'
import type { Key } from '../tree/tree.ts'
import {
  type Locked,
  Running,
  refreshBase,
  type SupervisorRequests,
  Transaction,
  updateSettings,
  WorkingCopy,
  type Workspace,
} from '../workspace/index.ts'
import { type CaptureOptions, capture } from './capture/capture.ts'
import { checkNoneLost } from './damage/lost-files.ts'
import { strayChanges, strayNotice } from './damage/stray-changes.ts'
import { salvage } from './damage/working-files.ts'
import { superviseRun } from './deadline.ts'
import { thawRegardless, watchUse } from './idle.ts'
import { takeBackFolders } from './rules/folders.ts'
import { discardWorkingCopy, endSupervisor } from './teardown.ts'
import { bringViewAlong, sendEdits } from './view/edits.ts'
import { tellOfLoss, tellOfStart } from './vm/notices.ts'

/** Brings the head up to date with whatever ran, also after a crash of the daemon or the supervisor. */
export async function captureChanges(workspace: Locked, options?: CaptureOptions): Promise<void> {
  const workingCopy =
    (await reconnect(workspace)) ?? (options?.full || options?.hold ? await reopen(workspace) : undefined)
  if (workingCopy) await capture(workspace, workingCopy, options)
  refreshBase(workspace)
  await takeBackFolders(workspace)
  const orphans = workspace.workingState.open.filter(
    (step) => !workingCopy?.steps.runs.has(step) && !workingCopy?.steps.calls.has(step),
  )
  if (orphans.length === 0) return
  const transaction = new Transaction(workspace)
  for (const step of orphans.toReversed())
    transaction.end(step, { cutOff: 'lost', withChildren: workspace.log.started(step)?.agent ? true : undefined })
  transaction.commit()
}

/**
 * Starts the supervisor of a stopped workspace whose working files hold something that could not be stored. A verb
 * would otherwise take those files for a mere copy of the head, and throw them away.
 */
async function reopen(workspace: Locked): Promise<WorkingCopy | undefined> {
  const { disk } = workspace.workingState
  if (!disk?.unstored) return undefined
  await undoStrayChanges(workspace)
  return workspace.workingCopy ?? boot(workspace, disk)
}

/**
 * Reverts changes that were made to the working files while the workspace was stopped. Call before it starts, or its
 * next checkpoint would record that damage as work.
 */
export async function undoStrayChanges(workspace: Locked): Promise<void> {
  const keys = await strayChanges(workspace)
  if (keys.length === 0) return
  await resetWorkingFiles(workspace, keys)
  workspace.pendingNotices.push(strayNotice(workspace, keys))
}

/** Makes the working files of a stopped workspace agree with its head again, given the `keys` at which they differ. */
export async function resetWorkingFiles(workspace: Locked, keys: Key[]): Promise<void> {
  const { disk } = workspace.workingState
  // If the stored copy is damaged too, the working file is the best that is left, so it stays.
  await salvage(workspace)
  await checkNoneLost(workspace)
  if (!disk?.unstored) return discardWorkingCopy(workspace, { isRebuildable: true })
  // Unstored files exist only in the working files, so keep the working copy and rewrite just the files that differ.
  const workingCopy = await boot(workspace, disk)
  const plan = keys.flatMap((key): Planned[] => {
    const path = pathOf(workspace.layout, key)
    return [{ op: 'erase', path }, ...creation(path, workspace.state.head.at(key))]
  })
  try {
    await sendEdits(workspace, workingCopy, plan)
  } catch (error) {
    await endSupervisor(workspace, true)
    updateSettings(workspace, { workingState: { disk } })
    throw error
  }
}

/**
 * Connects to the workspace's supervisor, or replaces one that died, without capturing anything. Returns undefined if
 * the workspace is stopped.
 */
export async function reconnect(workspace: Locked): Promise<WorkingCopy | undefined> {
  const { workingCopy: lost, engine, workingState } = workspace
  if (lost?.channel.isOpen) return lost
  workspace.workingCopy = undefined
  const { disk } = workingState
  if (!disk) return undefined
  await workspace.readLimits()
  const isUsable = (): boolean => disk.condition !== 'torn' && engine.isWhole(workspace, disk)
  let cause = lost?.instance.failure
  const search = disk.condition === 'ahead' && isUsable() ? engine.find(workspace, disk) : undefined
  const dial = await search?.catch((error: Error) => {
    if (engine.hasPlainFiles) throw error
    cause = error
  })
  if (dial) return adopt(workspace, connect(workspace, dial, disk))
  if (search) await engine.abort(workspace)
  // If a native supervisor died, its upper directories still hold the last writes, and a new one can read them.
  if (isUsable()) return search && boot(workspace, disk)
  if (disk.condition !== 'stored') tellOfLoss(workspace, cause ?? engine.explainLoss?.(workspace))
  await discardWorkingCopy(workspace)
  return undefined
}

function connect(workspace: Workspace, dial: Dial, { world, floor }: DiskRecord): WorkingCopy {
  const services = (workingCopy: WorkingCopy): SupervisorRequests => workspace.services(workspace, workingCopy)
  workspace.workingCopy = new WorkingCopy(dial, world.roots, workspace.store.tree(floor), services)
  workspace.workingCopy.channel.onFailure = (method, failure, isSent) => {
    const message = `the call ${method} between the daemon and the supervisor failed`
    outsideRequest(() => (isSent ? logFault(message, failure) : loggedUnlessGone(message)(failure)), workspace)
  }
  return workspace.workingCopy
}

/** Starts a supervisor on the existing working files that `record` describes. */
export async function boot(workspace: Locked, record: DiskRecord): Promise<WorkingCopy> {
  await endSupervisor(workspace)
  const numbering = workspace.engine.startNumbering?.(workspace)
  const disk = { ...record, numbering, movedFrom: undefined }
  const home = disk.world.builtHome ? homeOf(workspace) : undefined
  const workingCopy = connect(workspace, await workspace.engine.start(workspace, disk, home?.entries), disk)
  workingCopy.inForce.noteHomeBuilt(home)
  forgetLeases(workspace, workingCopy)
  try {
    updateSettings(workspace, { workingState: { disk: { ...disk, condition: 'ahead' } } })
  } catch (error) {
    await endSupervisor(workspace)
    throw error
  }
  watchUse(workspace, workingCopy, freeze)
  await bringViewAlong(workspace, workingCopy)
  tellOfStart(workspace)
  return workingCopy
}

/**
 * Takes over a supervisor that is already running. Commands that an earlier daemon started go on, and their steps end
 * when they do.
 */
async function adopt(workspace: Locked, workingCopy: WorkingCopy): Promise<WorkingCopy> {
  const { instance } = workingCopy
  const wasHibernated = instance.isHibernated === true
  const { version, frozen } = await workingCopy.channel.call('hello', { version: SUPERVISOR_PROTOCOL })
  // A hibernated guest of another version is accepted, so that its workspace can still be inspected.
  if (version !== SUPERVISOR_PROTOCOL && !wasHibernated) {
    workingCopy.channel.close()
    throw new PawlError('newer-format', `another version of pawl is running the workspace ${workspace.name}`, {
      hint: prose`stop it with that version, or drop its unstored writes with ${cli`stop --force`}`,
    })
  }
  if (frozen || wasHibernated) workingCopy.notePause()
  watchUse(workspace, workingCopy, freeze)
  await bringViewAlong(workspace, workingCopy)
  // The last daemon may have ended in the middle of a checkpoint, a fork or a pause.
  if (instance.memory && !wasHibernated) await thawRegardless(workspace)
  const runs = await workingCopy.channel.call('runs', {})
  if (instance.isHibernated && !workspace.workingState.disk?.unstored)
    workingCopy.captures.noteAdoption(
      workspace.workingState.open.length === 0 && (await workingCopy.channel.call('processes', {})).length === 0,
    )
  // Nobody waits any more for what an earlier daemon was reading for the file API.
  for (const { tag } of runs.filter((run) => isReader(run.tag)))
    void workingCopy.channel.tell('kill', { tags: [tag] }).then(() => workingCopy.channel.tell('forget', { tag }))
  for (const { tag, ending, size } of runs.filter((run) => workspace.workingState.open.includes(run.tag))) {
    const [started] = only(workspace.log.ofStep(tag), 'started')
    const { terminal, service, kind, trigger, command = [] } = started ?? {}
    const run = new Running({
      ending,
      // An SSH connection ends with the daemon that served it.
      isLongLived: Boolean(terminal ?? service) || trigger === SSH_TRIGGER,
      isRaw: kind === 'file',
      hasTerminal: Boolean(size),
      hasParts: Boolean(started?.agent ?? terminal),
    })
    if (service) workingCopy.services.noteStart(service, tag, command)
    const deadline = started?.timeoutSeconds && Date.parse(started.at) + started.timeoutSeconds * 1000
    workingCopy.steps.addRun(tag, run)
    superviseRun(workspace, workingCopy, tag, run, deadline || undefined)
      .then(() => workspace.lockAndCapture())
      .catch(
        (error) =>
          workingCopy.channel.isOpen &&
          logError('could not end a step that an earlier daemon started', error, workspace),
      )
  }
  // A hibernated guest is left asleep. Its leases are recovered when it first connects or prints.
  if (!wasHibernated) void recoverLeases(workspace, workingCopy)
  return workingCopy
}

/** Pauses the workspace's processes and captures their changes. A virtual machine also hibernates. */
export async function freeze(workspace: Locked): Promise<void> {
  const { workingCopy } = workspace
  if (!workingCopy || (workingCopy.instance.isHibernated ?? workingCopy.paused)) return
  // Set this first, so that a use which arrives meanwhile resumes the workspace.
  workingCopy.notePause()
  try {
    await workingCopy.instance.pause()
    // Capture now, so that the files survive a reboot even if the processes do not.
    await captureChanges(workspace, { full: true })
    // An empty durable commit flushes the catalog, so that the guest's record survives a power cut too.
    if (workingCopy.instance.hibernate) new Transaction(workspace).commit()
    workspace.meter.sample(workspace)
    await workingCopy.instance.hibernate?.()
  } catch (error) {
    if (workingCopy.instance.hibernate) await thawRegardless(workspace)
    throw error
  } finally {
    workspace.emitStateChange()
  }
}
