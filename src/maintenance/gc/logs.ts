// What a workspace's log needs from the store, and which of its checkpoints can expire.
import {
  hasExpired,
  isApplied,
  type Log,
  type Logged,
  only,
  recordsOf,
  takenFrom,
  treesOf,
} from '../../evidence/index.ts'
import { DAY_MS } from '../../model/units.ts'
import type { Catalog, Roots } from '../../store/index.ts'

/** What an apply replaced is kept this long, whatever `keep:` says. */
const APPLY_KEPT_MS = 7 * DAY_MS

export interface Expirable {
  workspace: number
  step: number
  trees: string[]
  endedAt: number
}

/** The records of all the events, and the trees of the checkpoints that have not expired. */
export function rootsOfEvents(events: Logged[]): Roots {
  const expired = new Set(only(events, 'expired').map(({ step }) => step))
  return {
    contents: events.flatMap(recordsOf),
    trees: [...events.flatMap((event) => (expired.has(event.step) ? [] : treesOf(event))), ...applyBases(events)],
  }
}

/**
 * Returns the bases before and after each apply since the oldest checkpoint that has not expired. To restore a
 * checkpoint, pawl must know how each later apply moved the base.
 */
export function applyBases(events: Logged[]): string[] {
  const expired = new Set(only(events, 'expired').map(({ step }) => step))
  const oldest = only(events, 'ended').find(({ step }) => !expired.has(step))
  return only(events, 'changed').flatMap(
    (event) => (oldest && event.seq > oldest.seq && isApplied(event) && event.base) || [],
  )
}

/** Returns the steps that never expire: the latest, the named, those that a fork or merge took, and the last reviewed. */
export function lastingSteps(catalog: Catalog, workspace: number, log: Log): Set<number> {
  const reviewed = log.latest('reviewed', 1).map(({ step }) => step)
  return new Set([log.lastStep, ...log.names().values(), ...takenFrom(catalog, workspace), ...reviewed])
}

/** Splits the checkpoints that have not expired into those that can, and the trees of the rest. */
export function splitByExpiry(catalog: Catalog, workspace: number, log: Log): { expirable: Expirable[]; kept: Roots } {
  const all = log.all()
  const steps = new Map<number, Logged[]>()
  for (const event of all) if (!steps.get(event.step)?.push(event)) steps.set(event.step, [event])
  const lasting = lastingSteps(catalog, workspace, log)
  const expirable: Expirable[] = []
  const kept: string[][] = []
  for (const [step, events] of steps) {
    if (hasExpired(events)) continue
    const endedAt = Date.parse(only(events, 'ended')[0]?.at ?? '')
    const isRecentApply = only(events, 'changed').some(isApplied) && endedAt > Date.now() - APPLY_KEPT_MS
    const trees = events.flatMap(treesOf)
    if (isRecentApply || lasting.has(step) || Number.isNaN(endedAt)) kept.push(trees)
    else expirable.push({ workspace, step, trees, endedAt })
  }
  return { expirable, kept: { trees: kept.flat(), contents: all.flatMap(recordsOf) } }
}
