// A thread that lives in the workspace's namespaces. Checks are children of a second one, and all else of the first.
import { parentPort } from 'node:worker_threads'
import { Namespaces } from '../../linux/mounts/handles.ts'
import { refreshOverlay } from '../../linux/mounts/mounts.ts'
import { confineChildren, withCapabilities } from '../../linux/processes/capabilities.ts'
import { installFilter } from '../../linux/seccomp/filter.ts'
import type { BytePath } from '../../model/paths.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import { answer, sayLoaded } from '../thread.ts'
import { type Command, startCommand } from './command.ts'
import { buildWorld, type World } from './world.ts'

const namespaces = new Namespaces()
let world: World | undefined

const calls = {
  build(plan: MountPlan): World & { listener: number } {
    world = buildWorld(plan, namespaces)
    confineChildren()
    return { ...world, listener: installFilter(plan.recordReads ? 'reads' : 'writes') }
  },

  /** For the second. Gives its listener. */
  join(built: World): number {
    world = built
    namespaces.join(built.namespaces.others)
    namespaces.enter(built.namespaces.gated)
    confineChildren()
    return installFilter('looks')
  },

  /** Call before each command. `overlays` are those in the home directory. */
  refresh({ overlays }: { overlays: BytePath[] }): void {
    if (!world) throw new Error('overlays were refreshed before their world was built')
    const { live, namespaces: own } = world
    // Not among the gates, where a remount could hit a read-only one and make it writable.
    withCapabilities(() => namespaces.visit(own.open, own.gated, () => [...live, ...overlays].forEach(refreshOverlay)))
  },

  start(command: Command): ReturnType<typeof startCommand> {
    const built = world
    if (!built) throw new Error('a command was started before its world was built')
    try {
      return startCommand(command, built.lifeline)
    } finally {
      // This leaves the command's directory as `chdir` would, without taking the tracer's time from the command.
      withCapabilities(() => namespaces.enter(built.namespaces.gated))
    }
  },
}

export type KeeperCalls = typeof calls

parentPort?.on('message', (request) => answer(calls, request))
sayLoaded()
