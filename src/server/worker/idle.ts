// Notices that a home is no longer in use, so that its worker can give the machine back.
import { setTimeout as sleep } from 'node:timers/promises'
import { collect } from '../../maintenance/index.ts'
import { type Workspace, whyNotUndoable } from '../../workspace/index.ts'
import type { DaemonServices } from '../route.ts'
import { wakeAtOf } from './directory.ts'
import type { Entrance } from './entrance.ts'

const MOST_BETWEEN_CHECKS_MS = 1000
/** A home whose creation failed, or whose last workspace was erased, has no use for its machine. */
const EMPTY_MS = 1000

/** Resolves when no request is open, no process runs, nothing is due soon, and everything is pushed. */
export async function untilIdle(parts: DaemonServices, entrance: Entrance, idleMs: number): Promise<void> {
  const { registry } = parts
  const isUnused = (): boolean =>
    entrance.idleMs >= (entrance.wasUsed && !registry.table.count() ? Math.min(idleMs, EMPTY_MS) : idleMs)
  const isDueSoon = (): boolean =>
    parts.triggers.areStarting || Date.parse(wakeAtOf(parts) ?? '') <= Date.now() + idleMs
  const isIdle = async (): Promise<boolean> => {
    if (!isUnused()) return false
    // The home would be woken again at once for files that are still to be freed.
    if (registry.removed.withFiles().some(whyNotUndoable)) await collect(registry, { thorough: true })
    if (isDueSoon() || (await Promise.all(registry.inUse().map(hasRunningProcesses))).includes(true)) return false
    // While S3 or PostgreSQL is away the home cannot be put to sleep, so it goes on serving.
    await registry.replication.pushed()
    return isUnused()
  }
  do await sleep(Math.min(MOST_BETWEEN_CHECKS_MS, idleMs / 4))
  while (
    // A check that fails is made again.
    !(await isIdle().catch(() => false))
  )
}

/** Processes that do nothing are paused after the workspace's own idle timeout, and then no longer count. */
async function hasRunningProcesses({ condition, workingCopy }: Workspace): Promise<boolean> {
  return condition === 'running' && ((await workingCopy?.channel.call('processes', {}))?.length ?? 0) > 0
}
