// Starting a workspace's supervisor, finding it again, and stopping it.

import type { Duplex } from 'node:stream'
import { describeBareWorld } from '../engines/native/bare-world.ts'
import { dropUnusedDeltas } from '../engines/native/deltas.ts'
import { buildDisk, type Disk, dropDisk, hasDisk, planMounts } from '../engines/native/disk.ts'
import { startSupervisor } from '../engines/native/launch.ts'
import { describeWorld, type Root } from '../engines/native/world.ts'
import { only } from '../evidence/log.ts'
import { bootId } from '../linux/mount-table.ts'
import { PawlError } from '../model/errors.ts'
import { toBytes } from '../model/paths.ts'
import { LONGEST_TIMER_MS } from '../model/units.ts'
import { type Ending, SUPERVISOR_PROTOCOL, type Tag } from '../protocol/supervisor.ts'
import { usingReserve } from '../store/reserve.ts'
import { openLayer } from '../store/snapshot/layers.ts'
import { Tree } from '../tree/tree.ts'
import { type CaptureOptions, capture } from './capture.ts'
import { Machine, type Running } from './machine.ts'
import { mountRules } from './rules/gates.ts'
import { serviceSpec } from './services.ts'
import { thaw, watchUse } from './sleep.ts'
import { Transaction, updateSettings } from './transaction.ts'
import type { DiskRecord, Workspace } from './workspace.ts'

/** How long a command has to end by itself once its time is up. */
const GRACE_MS = 1000
const SIGTERM = 15

/** Brings the head up to date with whatever ran, also after a crash of the daemon or the supervisor. */
export async function catchUp(workspace: Workspace, options?: CaptureOptions): Promise<void> {
  const machine = await reconnect(workspace)
  if (machine) await capture(workspace, machine, options)
  const orphans = workspace.settings.open.filter((step) => !machine?.runs.has(step) && !machine?.calls.has(step))
  if (orphans.length === 0) return
  const transaction = new Transaction(workspace)
  for (const step of orphans.toReversed())
    transaction.end(step, { cutOff: 'lost', withChildren: workspace.log.started(step)?.agent ? true : undefined })
  transaction.commit()
}

/** The supervisor, started or resumed if need be. Call after `catchUp`. */
export async function wake(workspace: Workspace): Promise<Machine> {
  const { store, layout, project, directory } = workspace
  const recordReads = workspace.policy.record === 'all'
  const rules = mountRules(workspace)
  const purpose = JSON.stringify([layout, recordReads, rules])
  if (workspace.machine?.idle && workspace.settings.disk?.purpose !== purpose) await halt(workspace)
  await thaw(workspace)
  if (workspace.machine) return workspace.machine

  const world = project.isHosted
    ? describeWorld(layout, toBytes(store.home), { recordReads, ...rules })
    : describeBareWorld(layout, toBytes(store.home), recordReads)
  let { disk } = workspace.settings
  if (!disk || JSON.stringify(disk.world.roots) !== JSON.stringify(world.roots)) {
    await fold(workspace)
    if (!openLayer(store, workspace.settings.layer)) await project.refresh()
    const layer = openLayer(store, workspace.settings.layer) ?? project.layer
    const { base, head } = workspace.state
    await buildDisk(store, { directory, world, layer }, base, head)
    disk = { boot: bootId(), world, purpose, mountRules: rules, layer: layer?.id, floor: head.id, condition: 'stored' }
  }
  const machine = await boot(workspace, { ...disk, world, purpose, mountRules: rules })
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
    if (!force) throw error
    await usingReserve(workspace.store.home, () => fold(workspace))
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

/** An agent's `pawl run` makes steps of their own, which must not outlast a timeout or a kill. */
function withChildren({ log }: Workspace, tags: Tag[]): Tag[] {
  const family = [...tags]
  for (const { step, parent } of log.ofType('started', log.ofStep(Math.min(...tags))[0]?.seq))
    if (parent !== undefined && family.includes(parent)) family.push(step)
  return family
}

/** Throws the working files away, and whatever is running with them. They are made again from the head. */
export async function fold(workspace: Workspace): Promise<void> {
  await dismantle(workspace)
  if (workspace.settings.disk) updateSettings(workspace, { disk: undefined })
}

/** As `fold`, but it needs nothing of the store, which may be full or damaged. */
export async function dismantle(workspace: Workspace): Promise<void> {
  await endSupervisor(workspace)
  await dropDisk(workspace.directory)
  await dropUnusedDeltas(workspace.store)
}

export async function endSupervisor(workspace: Workspace): Promise<void> {
  const stream = workspace.machine?.channel.isOpen ? undefined : await workspace.engine.find(workspace.directory)
  const machine = stream ? machineOf(workspace, stream, [], Tree.empty) : workspace.machine
  workspace.machine = undefined
  await machine?.exit()
  await workspace.engine.release(workspace.directory)
}

/** Waits for a command to end, and ends it when its time is up. */
export async function superviseRun(
  workspace: Workspace,
  machine: Machine,
  tag: Tag,
  run: Running,
  deadline: number | undefined,
): Promise<Ending> {
  const ended = machine.channel.call('wait', { tag })
  let killed: Promise<unknown> | undefined
  const expire = async (): Promise<void> => {
    run.cutOff ??= 'timeout'
    void machine.channel.tell('signal', { tag, signal: SIGTERM })
    await Promise.race([ended.catch(() => undefined), new Promise((resolve) => setTimeout(resolve, GRACE_MS))])
    const tags = withChildren(workspace, [tag])
    for (const each of tags.flatMap((child) => machine.runs.get(child) ?? []))
      if (!each.ending) each.cutOff ??= 'killed'
    await machine.channel.tell('kill', { tags })
  }
  const delay = deadline === undefined ? LONGEST_TIMER_MS : deadline - Date.now()
  const timer = delay < LONGEST_TIMER_MS ? setTimeout(() => (killed = expire()), delay) : undefined
  try {
    const ending = await ended
    await killed
    run.ending = ending
    return ending
  } finally {
    clearTimeout(timer)
  }
}

/** Stops an idle supervisor whose work is all stored. The working files stay for the next start. */
async function halt(workspace: Workspace): Promise<void> {
  const { machine, settings } = workspace
  if (!machine || !settings.disk) return
  await capture(workspace, machine, { full: true })
  await endSupervisor(workspace)
  updateSettings(workspace, { disk: { ...settings.disk, condition: 'stored' } })
}

async function reconnect(workspace: Workspace): Promise<Machine | undefined> {
  if (workspace.machine?.channel.isOpen) return workspace.machine
  workspace.machine = undefined
  const { disk } = workspace.settings
  if (!disk) return undefined
  const whole =
    disk.boot === bootId() && hasDisk(workspace.directory) && (!disk.layer || openLayer(workspace.store, disk.layer))
  if (!whole || disk.condition === 'torn') await fold(workspace)
  else if (disk.condition === 'ahead') {
    // If the supervisor died, its upper directories still hold the last writes, and a new one can read them.
    const stream = await workspace.engine.find(workspace.directory)
    workspace.machine = stream && machineOf(workspace, stream, disk.world.roots, workspace.store.tree(disk.floor))
    if (workspace.machine) await adoptRuns(workspace, workspace.machine)
    else await boot(workspace, disk)
  }
  return workspace.machine
}

function machineOf(workspace: Workspace, stream: Duplex, roots: Root[], floor: Tree): Machine {
  return new Machine(stream, roots, floor, (machine) => workspace.services(workspace, machine))
}

async function boot(workspace: Workspace, record: DiskRecord): Promise<Machine> {
  const { store, directory } = workspace
  await endSupervisor(workspace)
  const disk: Disk = { directory, world: record.world, layer: openLayer(store, record.layer) }
  const machine = machineOf(
    workspace,
    await startSupervisor(store.home, directory, await planMounts(store, disk)),
    record.world.roots,
    store.tree(record.floor),
  )
  try {
    updateSettings(workspace, { disk: { ...record, condition: 'ahead' } })
  } catch (error) {
    await machine.exit()
    throw error
  }
  workspace.machine = machine
  watchUse(workspace, machine)
  return machine
}

/** Commands that an earlier daemon started go on, and their steps end when they do. */
async function adoptRuns(workspace: Workspace, machine: Machine): Promise<void> {
  const { version, frozen } = await machine.channel.call('hello', { version: SUPERVISOR_PROTOCOL })
  if (version !== SUPERVISOR_PROTOCOL) {
    machine.channel.close()
    throw new PawlError('newer-format', `another version of pawl is running the workspace ${workspace.name}`, {
      hint: 'stop it with that version, or drop its unstored writes with `pawl stop --force`',
    })
  }
  machine.paused = frozen
  watchUse(workspace, machine)
  const runs = await machine.channel.call('runs', {})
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
      .catch((error) => console.error(error))
  }
}
