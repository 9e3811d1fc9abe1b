// The keeper: a thread that lives in the workspace's namespaces and starts commands. A second keeper starts checks,
// under a seccomp filter that reports more calls.
import { parentPort } from 'node:worker_threads'
import { Namespaces } from '../../linux/mounts/handles.ts'
import { refreshOverlay } from '../../linux/mounts/mounts.ts'
import { confineChildren, withCapabilities } from '../../linux/processes/capabilities.ts'
import { installFilter } from '../../linux/seccomp/filter.ts'
import type { BytePath } from '../../model/paths.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import { answer, sayLoaded } from '../thread.ts'
import { type BuiltMounts, buildMounts } from './build-mounts.ts'
import { type Command, startCommand } from './command.ts'

const namespaces = new Namespaces()
let builtMounts: BuiltMounts | undefined

const calls = {
  build(plan: MountPlan): BuiltMounts & { listener: number } {
    builtMounts = buildMounts(plan, namespaces)
    confineChildren()
    return { ...builtMounts, listener: installFilter(plan.recordReads ? 'reads' : 'writes', builtMounts.hidesHost) }
  },

  /** Sets up the second keeper in the first one's namespaces. Returns the listener of its seccomp filter. */
  join(built: BuiltMounts): number {
    builtMounts = built
    namespaces.join(built.namespaces.others)
    namespaces.enter(built.namespaces.gated)
    confineChildren()
    return installFilter('looks', built.hidesHost)
  },

  /**
   * Remounts the overlays over live directories, so that the next command sees the host's changes. `overlays` are those
   * in the home directory.
   */
  refresh({ overlays }: { overlays: BytePath[] }): void {
    if (!builtMounts) throw new Error('overlays were refreshed before their mounts were built')
    const { live, namespaces: own } = builtMounts
    // Remount in the namespace without gates. Elsewhere a remount could hit a read-only gate and make it writable.
    withCapabilities(() => namespaces.visit(own.open, own.gated, () => [...live, ...overlays].forEach(refreshOverlay)))
  },

  start(command: Command): ReturnType<typeof startCommand> {
    const built = builtMounts
    if (!built) throw new Error('a command was started before its mounts were built')
    try {
      return startCommand(command, built.lifeline)
    } finally {
      // Entering the namespace again leaves the command's directory. A `chdir` is traced, and would delay the command.
      withCapabilities(() => namespaces.enter(built.namespaces.gated))
    }
  },
}

export type KeeperCalls = typeof calls

parentPort?.on('message', (request) => answer(calls, request))
sayLoaded()
