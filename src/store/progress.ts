import { setImmediate } from 'node:timers/promises'
import type { Activity } from '../protocol/api.ts'

const BETWEEN_PAUSES_MS = 25
const underWay = new Set<Activity>()

/**
 * Reports progress after each piece of long work. Await it: now and then it yields, so the daemon can answer others.
 */
export type Advance = (pieces?: number) => Promise<void> | undefined

export function activities(): Activity[] {
  return [...underWay]
}

export async function withProgress<T>(
  label: string,
  total: number | undefined,
  work: (advance: Advance, activity: Activity) => Promise<T>,
): Promise<T> {
  const activity: Activity = { label, done: 0, total }
  let paused = performance.now()
  underWay.add(activity)
  try {
    return await work((pieces = 1) => {
      activity.done += pieces
      if (performance.now() - paused < BETWEEN_PAUSES_MS) return undefined
      paused = performance.now()
      return setImmediate()
    }, activity)
  } finally {
    underWay.delete(activity)
  }
}
