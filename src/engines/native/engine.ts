import type { Socket } from 'node:net'
import { bootId } from '../../linux/boot-id.ts'
import { untilEnded } from '../../linux/processes/processes.ts'
import { peerOf } from '../../linux/sockets.ts'
import { shareOfQuotas } from '../../linux/user-quotas.ts'
import { toBytes } from '../../model/paths.ts'
import { Channel } from '../../protocol/channel.ts'
import type { SupervisorCalls, SupervisorEvents } from '../../protocol/supervisor.ts'
import { loggedUnlessGone, openLayer } from '../../store/index.ts'
import { type Dial, type Engine, type EngineContext, FILES_ONLY, IN_MEMORY } from '../engine.ts'
import { limitGroups, removeGroups } from './cgroups.ts'
import { describeBareMounts } from './describe-bare-mounts.ts'
import { describeMounts } from './describe-mounts.ts'
import { buildDisk, dropDisk, hasDisk, planMounts, UpperReader } from './disk.ts'
import { findSupervisor, killSupervisor, startSupervisor } from './launch.ts'
import { measureProcesses, strainOn } from './measure.ts'
import { removeTenantGroups } from './tenant-groups.ts'

/** Tenants run as the daemon's user, so each of their workspaces gets only this much of the kernel's quotas for that user. */
const TENANT_WORKSPACE_SHARE = 1 / 4

export const nativeEngine: Engine = {
  name: 'native',
  preserves: { fork: FILES_ONLY, stop: FILES_ONLY, pause: IN_MEMORY, resize: IN_MEMORY },
  patienceMs: 3000,
  usesHostSystem: true,
  hasPlainFiles: true,
  mountsSnapshot: true,
  updatesOnStart: false,
  hibernates: false,
  describe: ({ layout, store }, mountOptions) =>
    mountOptions.showsHost
      ? describeMounts(layout, toBytes(store.home), mountOptions)
      : describeBareMounts(layout, toBytes(store.home), mountOptions.recordReads),
  async build({ store, directory }, { world, layer, base, head }) {
    await buildDisk(store, { directory, world, layer }, base, head)
    return { layer: layer?.id, floor: head.id }
  },
  // The working files are never flushed, so they cannot be trusted after a reboot.
  isWhole: ({ store, directory }, { boot, layer }) =>
    boot === bootId() && hasDisk(directory) && (!layer || openLayer(store, layer) !== undefined),
  drop: ({ directory }) => dropDisk(directory),
  async start(context, { world, layer }, entries = []) {
    const { store, directory } = context
    const home = world.builtHome ? { path: world.builtHome, entries } : undefined
    const plan = await planMounts(store, { directory, world, layer: openLayer(store, layer) })
    const isTenants = context.tenantResources !== undefined
    const confinement = {
      masksProc: isTenants,
      quotas: isTenants ? shareOfQuotas(TENANT_WORKSPACE_SHARE) : undefined,
    }
    return dial(context, await startSupervisor(store.home, directory, { ...plan, home, ...confinement }))
  },
  isRunning: async ({ directory }) => (await findSupervisor(directory))?.destroy() !== undefined,
  async find(context) {
    const stream = await findSupervisor(context.directory)
    return stream && dial(context, stream)
  },
  abort: ({ directory }) => killSupervisor(directory),
  async release({ directory, tenantResources }) {
    await removeGroups(directory)
    if (tenantResources) removeTenantGroups(tenantResources.key)
  },
}

function dial(context: EngineContext, stream: Socket): Dial {
  const { directory } = context
  const supervisor = peerOf(stream)
  return (handlers) => {
    const channel = new Channel<SupervisorCalls, SupervisorEvents>(stream, "the workspace's supervisor", handlers)
    return {
      channel,
      pause: () => channel.call('freeze', { frozen: true }),
      resume: () => channel.call('freeze', { frozen: false }),
      readUppers: (windowBytes) => new UpperReader(directory, windowBytes),
      async limit(resources) {
        const { files, obstacle } = await limitGroups(directory, resources, supervisor, context.tenantResources)
        if (files.length > 0) await channel.call('enclose', { files })
        return obstacle
      },
      measure: () => measureProcesses(directory, supervisor),
      strain: () => strainOn(directory),
      async end() {
        const { pids = [] } =
          (await channel.call('exit', {}).catch(loggedUnlessGone('the supervisor failed to exit'))) ?? {}
        await channel.closed
        await untilEnded(pids)
      },
    }
  }
}
