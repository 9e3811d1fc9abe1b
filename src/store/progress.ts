import { setImmediate } from 'node:timers/promises'
import { requestContext } from '../model/request-context.ts'
import type { Activity } from '../protocol/api.ts'

const BETWEEN_PAUSES_MS = 10
/** Each piece of long work, with the client that asked for it. */
const underWay = new Map<Activity, string | undefined>()

/**
 * Reports progress after each piece of long work. Await it: now and then it yields, so the daemon can answer others.
 */
export type Advance = (pieces?: number) => Promise<void> | undefined

/** The long work that is under way for the client that is asking. */
export function activities(): Activity[] {
  const client = requestContext.getStore()?.client
  return [...underWay].flatMap(([activity, owner]) => (client && owner === client ? activity : []))
}

export async function withProgress<T>(
  label: string,
  total: number | undefined,
  work: (advance: Advance, activity: Activity) => Promise<T>,
): Promise<T> {
  const activity: Activity = { label, done: 0, total }
  let paused = performance.now()
  underWay.set(activity, requestContext.getStore()?.client)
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
