import type { LimitChanges, Limits } from '../protocol/live.ts'

/** Applies changes to the limits that are set. A limit that goes back to its default is left out. */
export function changedLimits(before: Partial<Limits> | undefined, changes: LimitChanges): Partial<Limits> {
  const given = Object.entries(changes).filter(([, value]) => value !== undefined)
  const all = Object.entries<unknown>({ ...before, ...Object.fromEntries(given) })
  return Object.fromEntries(all.filter(([, value]) => value !== 'default'))
}
