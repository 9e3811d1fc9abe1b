// Starting a workspace's supervisor, finding it again, and stopping it.

import { dropUnusedDeltas } from '../engines/deltas.ts'
import type { Dial, DiskRecord } from '../engines/engine.ts'
import { only } from '../evidence/log.ts'
import { bootId } from '../linux/mount-table.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import type { Notice } from '../protocol/api.ts'
import { SUPERVISOR_PROTOCOL, type Tag } from '../protocol/supervisor.ts'
import { creation } from '../store/materialize.ts'
import { isDamage } from '../store/packs.ts'
import { usingReserve } from '../store/reserve.ts'
import { openLayer } from '../store/snapshot/layers.ts'
import type { Planned } from '../tree/edits.ts'
import { pathOf } from '../tree/layout.ts'
import { type Key, Tree } from '../tree/tree.ts'
import { type CaptureOptions, capture } from './capture.ts'
import { lossNotices } from './capturing/unstored.ts'
import { superviseRun, withChildren } from './deadline.ts'
import { refreshBase } from './history/host-line.ts'
import { linkedEditNotices, substituteLost } from './host/linked.ts'
import { Machine, type MachineServices, type Running } from './machine.ts'
import { checkNoneLost } from './repair/advice.ts'
import { strayChanges, strayNotice } from './repair/stray-changes.ts'
import { salvage } from './repair/working-files.ts'
import { homeOf, mountRules } from './rules/gates.ts'
import { takeBackFolders } from './rules/home/folders.ts'
import { serviceSpec } from './services.ts'
import { freeze, thaw, watchUse } from './sleep.ts'
import { Transaction, updateSettings } from './transaction.ts'
import { bringViewAlong, sendEdits } from './view.ts'
import { checkImage, tellOfLoss, tellOfStart } from './vm/news.ts'
import type { Workspace } from './workspace.ts'

/** Brings the head up to date with whatever ran, also after a crash of the daemon or the supervisor. */
export async function catchUp(workspace: Workspace, options?: CaptureOptions): Promise<void> {
  const machine = (await reconnect(workspace)) ?? (options?.full || options?.hold ? await reopen(workspace) : undefined)
  if (machine) await capture(workspace, machine, options)
  refreshBase(workspace)
  await takeBackFolders(workspace)
  const orphans = workspace.settings.open.filter((step) => !machine?.runs.has(step) && !machine?.calls.has(step))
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
async function reopen(workspace: Workspace): Promise<Machine | undefined> {
  const { disk } = workspace.settings
  if (!disk?.unstored) return undefined
  await undoStrayChanges(workspace)
  return workspace.machine ?? boot(workspace, disk)
}

/** Call before a stopped workspace starts, or its next checkpoint would take damage to the working files for work. */
async function undoStrayChanges(workspace: Workspace): Promise<void> {
  const keys = await strayChanges(workspace)
  if (keys.length === 0) return
  await resetWorkingFiles(workspace, keys)
  workspace.untold.push(strayNotice(workspace, keys))
}

/** Makes the working files of a stopped workspace agree with its head again, given the `keys` at which they differ. */
export async function resetWorkingFiles(workspace: Workspace, keys: Key[]): Promise<void> {
  const { disk } = workspace.settings
  // If the stored copy is damaged too, the working file is the best that is left, so it stays.
  await salvage(workspace)
  await checkNoneLost(workspace)
  if (!disk?.unstored) return fold(workspace, { isRebuildable: true })
  // Files that could not be stored exist only there, so the others are rewritten around them.
  const machine = await boot(workspace, disk)
  const plan = keys.flatMap((key): Planned[] => {
    const path = pathOf(workspace.layout, key)
    return [{ op: 'erase', path }, ...creation(path, workspace.state.head.at(key))]
  })
  try {
    await sendEdits(workspace, machine, plan)
  } catch (error) {
    await endSupervisor(workspace, true)
    updateSettings(workspace, { disk })
    throw error
  }
}

/** The supervisor, started or resumed if need be. Call after `catchUp`. */
export async function wake(workspace: Workspace): Promise<Machine> {
  try {
    return await start(workspace, true)
  } catch (error) {
    if (!(error instanceof PawlError && error.code === 'expired') || workspace.machine) throw error
    // The host has edited a linked file in place. A guest's disk can then no longer be made from the snapshot.
    await fold(workspace)
    takePresentVersions(workspace)
    return start(workspace, !workspace.image)
  }
}

function takePresentVersions(workspace: Workspace): void {
  const { base, head } = workspace.state
  const substitution = substituteLost(workspace, Tree.empty, head)
  if (!substitution) return
  const transaction = new Transaction(workspace)
  transaction.state = { base: substitution.applyTo(base), head: substitution.applyTo(head) }
  transaction.commit()
  workspace.untold.push(...substitution.notices)
}

async function start(workspace: Workspace, usesSnapshot: boolean): Promise<Machine> {
  const { store, layout, project, engine } = workspace
  const recordReads = workspace.policy.record === 'all'
  const rules = mountRules(workspace)
  const purpose = JSON.stringify([layout, recordReads, rules])
  if (!workspace.machine && workspace.settings.disk?.unstored) await catchUp(workspace, { full: true })
  if (workspace.machine?.idle && workspace.settings.disk?.purpose !== purpose) await halt(workspace)
  await thaw(workspace)
  if (workspace.machine) return workspace.machine

  await undoStrayChanges(workspace)
  await checkImage(workspace)
  const world = engine.describe(workspace, { isHosted: project.isHosted, recordReads, ...rules })
  let { disk } = workspace.settings
  if (!disk || JSON.stringify(disk.world.roots) !== JSON.stringify(world.roots)) {
    await fold(workspace)
    if (!openLayer(store, workspace.settings.layer)) await project.refresh()
    const layer = usesSnapshot ? (openLayer(store, workspace.settings.layer) ?? project.layer) : undefined
    const closed = Object.keys(workspace.settings.closed ?? {})
    const built = await engine.build(workspace, { ...workspace.state, world, layer, closed }).catch(async (error) => {
      // The store knows a damaged file only by its hash, and the user needs its path.
      if (isDamage(error)) await checkNoneLost(workspace)
      throw error
    })
    disk = { boot: bootId(), world, purpose, mountRules: rules, ...built, condition: 'stored' }
  }
  const machine = await boot(workspace, { ...disk, world, purpose, mountRules: rules })
  // A workspace that follows the host has just taken such edits as a sync.
  if (!workspace.settings.follow) workspace.untold.push(...(await linkedEditNotices(workspace)))
  return Object.assign(machine, { idle: true, scanned: true, unsure: false })
}

/** Ends every process and the supervisor. With `force`, writes that cannot be stored are dropped. */
export async function stop(workspace: Workspace, force = false): Promise<void> {
  workspace.forwards.remove()
  try {
    await killSteps(workspace, undefined)
    await catchUp(workspace, { full: true })
    await halt(workspace)
  } catch (error) {
    // One that cannot be woken stored all its files before it hibernated.
    if (!force && !workspace.machine?.guest?.isHibernated) throw error
    await usingReserve(workspace.store.home, () => fold(workspace))
  } finally {
    await workspace.secrets.endAll()
  }
}

/** For the end of the daemon. A virtual machine hibernates, or else is left running for the next one. */
export async function shutDown(workspace: Workspace): Promise<Notice[]> {
  try {
    // What a native one cannot store now stays on disk, where its next start finds it.
    await (workspace.image ? catchUp(workspace).then(() => freeze(workspace)) : stop(workspace).catch(() => undefined))
    await endSupervisor(workspace)
    return []
  } catch (error) {
    workspace.machine?.channel.close()
    workspace.machine = undefined
    if (!(await workspace.engine.isRunning(workspace))) throw error
    const message = `the virtual machine ${workspace.name} still runs, because it could not hibernate: ${toPawlError(error).message}`
    return [
      {
        message,
        hint: `try \`pawl pause${workspace.flag}\` again, or end it with \`pawl stop${workspace.flag} --force\``,
      },
    ]
  } finally {
    await workspace.secrets.endAll()
  }
}

/** Ends the processes of some steps, or of all, and waits until their commands are known to have ended. */
export async function killSteps(workspace: Workspace, chosen: Tag[] | undefined): Promise<void> {
  const machine = await reconnect(workspace)
  if (!machine) return
  const tags = chosen && withChildren(workspace, chosen)
  const runs = [...machine.runs].filter(([tag, run]) => !run.ending && (!tags || tags.includes(tag)))
  for (const [, run] of runs) run.cutOff ??= 'killed'
  await machine.channel.call('kill', { tags })
  for (const [tag, run] of runs) run.ending ??= await machine.channel.call('wait', { tag })
}

/** Throws the working files away, and whatever is running with them. They are made again from the head. */
export async function fold(workspace: Workspace, { isRebuildable = false } = {}): Promise<void> {
  // On a full disk this may be what makes room, so nothing holds it up.
  if (!isRebuildable) await salvage(workspace).catch(console.error)
  workspace.untold.push(...lossNotices(workspace))
  await dismantle(workspace)
  if (workspace.settings.disk) updateSettings(workspace, { disk: undefined })
}

/** As `fold`, but it needs nothing of the store, which may be full or damaged. */
export async function dismantle(workspace: Workspace): Promise<void> {
  await endSupervisor(workspace)
  await workspace.engine.drop(workspace)
  await dropUnusedDeltas(workspace.store)
}

/** Only with `keep` need its working files stay whole. */
export async function endSupervisor(workspace: Workspace, keep = false): Promise<void> {
  const { machine, engine } = workspace
  workspace.machine = undefined
  if (machine?.channel.isOpen) await machine.instance.end(keep)
  await engine.abort(workspace)
  await engine.release(workspace)
}

/** Stops a supervisor that has no processes. The working files stay for the next start. */
async function halt(workspace: Workspace): Promise<void> {
  const { machine } = workspace
  if (!machine) return
  await capture(workspace, machine, { full: true })
  const { settings } = workspace
  if (!settings.disk) return
  await endSupervisor(workspace, true)
  const disk: DiskRecord = { ...settings.disk, condition: 'stored' }
  if (workspace.engine.isWhole(workspace, disk)) updateSettings(workspace, { disk })
  else await fold(workspace)
}

/** Finds the supervisor, and stores nothing. */
export async function reconnect(workspace: Workspace): Promise<Machine | undefined> {
  const { machine: lost, engine, settings } = workspace
  if (lost?.channel.isOpen) return lost
  workspace.machine = undefined
  const { disk } = settings
  if (!disk) return undefined
  const isUsable = (): boolean => disk.condition !== 'torn' && engine.isWhole(workspace, disk)
  let cause = lost?.guest?.vm.stream.errored
  const search = disk.condition === 'ahead' && isUsable() ? engine.find(workspace, disk) : undefined
  const dial = await search?.catch((error: Error) => {
    if (!workspace.image) throw error
    cause = error
  })
  if (dial) return adopt(workspace, connect(workspace, dial, disk))
  if (search) await engine.abort(workspace)
  // If a native supervisor died, its upper directories still hold the last writes, and a new one can read them.
  if (isUsable()) return search && boot(workspace, disk)
  if (disk.condition !== 'stored') tellOfLoss(workspace, cause)
  await fold(workspace)
  return undefined
}

function connect(workspace: Workspace, dial: Dial, { world, floor }: DiskRecord): Machine {
  const services = (machine: Machine): MachineServices => workspace.services(workspace, machine)
  workspace.machine = new Machine(dial, world.roots, workspace.store.tree(floor), services)
  return workspace.machine
}

async function boot(workspace: Workspace, record: DiskRecord): Promise<Machine> {
  await endSupervisor(workspace)
  const numbering = workspace.image && { inherited: [], after: workspace.log.lastStep, shift: 0 }
  const disk = { ...record, numbering, movedFrom: undefined }
  const home = disk.world.builtHome ? homeOf(workspace) : undefined
  const machine = connect(workspace, await workspace.engine.start(workspace, disk, home?.entries), disk)
  machine.home = home
  try {
    updateSettings(workspace, { disk: { ...disk, condition: 'ahead' } })
  } catch (error) {
    await endSupervisor(workspace)
    throw error
  }
  watchUse(workspace, machine)
  await bringViewAlong(workspace, machine)
  tellOfStart(workspace)
  return machine
}

/** Commands that an earlier daemon started go on, and their steps end when they do. */
async function adopt(workspace: Workspace, machine: Machine): Promise<Machine> {
  const { guest } = machine
  const wasHibernated = guest?.isHibernated === true
  const { version, frozen } = await machine.channel.call('hello', { version: SUPERVISOR_PROTOCOL })
  // A hibernated one of another version can still be looked at.
  if (version !== SUPERVISOR_PROTOCOL && !wasHibernated) {
    machine.channel.close()
    throw new PawlError('newer-format', `another version of pawl is running the workspace ${workspace.name}`, {
      hint: 'stop it with that version, or drop its unstored writes with `pawl stop --force`',
    })
  }
  machine.paused = frozen || wasHibernated
  watchUse(workspace, machine)
  await bringViewAlong(workspace, machine)
  // The last daemon may have ended in the middle of a checkpoint, a fork or a pause.
  if (guest && !wasHibernated) await thaw(workspace)
  const runs = await machine.channel.call('runs', {})
  if (guest?.isHibernated && !workspace.settings.disk?.unstored)
    machine.idle = workspace.settings.open.length === 0 && (await machine.channel.call('processes', {})).length === 0
  for (const { tag, ending, size } of runs.filter((run) => workspace.settings.open.includes(run.tag))) {
    const [started] = only(workspace.log.ofStep(tag), 'started')
    const { terminal, service, kind, command = [] } = started ?? {}
    const run: Running = {
      ending,
      denied: [],
      isStanding: Boolean(terminal ?? service),
      isRaw: kind === 'file',
      hasTerminal: Boolean(size),
      hasParts: Boolean(started?.agent ?? terminal),
    }
    if (service) machine.services.set(service, { step: tag, spec: serviceSpec(command) })
    const deadline = started?.timeoutSeconds && Date.parse(started.at) + started.timeoutSeconds * 1000
    machine.runs.set(tag, run)
    superviseRun(workspace, machine, tag, run, deadline || undefined)
      .then(() => workspace.inTurn(() => catchUp(workspace)))
      .catch((error) => machine.channel.isOpen && console.error(error))
  }
  return machine
}
