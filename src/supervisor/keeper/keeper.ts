// The one thread that lives in the workspace's namespaces. Every command is its child.
import { parentPort } from 'node:worker_threads'
import { confineChildren, withCapabilities } from '../../linux/capabilities.ts'
import { refreshOverlay } from '../../linux/mounts.ts'
import { installFilter } from '../../linux/seccomp-filter.ts'
import type { BytePath } from '../../model/paths.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import { answer } from '../thread.ts'
import { type Command, startCommand } from './command.ts'
import { buildWorld } from './world.ts'

let live: BytePath[] = []

const calls = {
  build(plan: MountPlan): { init: number; listener: number } {
    const init = buildWorld(plan)
    live = plan.overlays.filter((overlay) => overlay.live).map((overlay) => overlay.target)
    confineChildren()
    return { init, listener: installFilter({ reads: plan.recordReads }) }
  },

  start(command: Command): ReturnType<typeof startCommand> {
    withCapabilities(() => live.forEach(refreshOverlay))
    return startCommand(command)
  },
}

export type KeeperCalls = typeof calls

parentPort?.on('message', (request) => answer(calls, request))
