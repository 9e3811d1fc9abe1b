// The Git that pawl runs for a tenant is within that tenant's limits. Git is started from many places, so the limits
// travel with the verb's asynchronous context.
import { AsyncLocalStorage } from 'node:async_hooks'
import { setTimeout } from 'node:timers/promises'
import { diskUse } from '../linux/directories.ts'
import { prose } from '../model/hints.ts'
import { overLimit } from '../model/limits.ts'
import type { BytePath } from '../model/paths.ts'

export interface Enclosure {
  /** Calls `start` with the `cgroup.procs` files of the control groups that its process must join. */
  run<T>(start: (groups: string[]) => Promise<T>): Promise<T>
  /** How many bytes Git may write to a temporary repository. */
  room(): Promise<number>
}

export const gitEnclosure = new AsyncLocalStorage<Enclosure | undefined>()

const MEASURE_MS = 200

/** Runs `work`, and fails as soon as it has added more to `directory` than the tenant has room for. */
export async function withinRoom<T>(directory: BytePath, work: (signal?: AbortSignal) => Promise<T>): Promise<T> {
  const room = await gitEnclosure.getStore()?.room()
  if (room === undefined || room === Number.POSITIVE_INFINITY) return work()
  const most = room + (await diskUse(directory))
  const controller = new AbortController()
  const check = async (): Promise<void> => {
    if ((await diskUse(directory)) > most)
      controller.abort(overLimit('disk space', 'Git was stopped, and nothing was changed.', prose`remove workspaces`))
  }
  let isRunning = true
  const watch = async (): Promise<void> => {
    while (await setTimeout(MEASURE_MS).then(() => isRunning)) await check()
  }
  watch().catch((error) => controller.abort(error))
  const result = await work(controller.signal).finally(() => (isRunning = false))
  await check()
  controller.signal.throwIfAborted()
  return result
}
