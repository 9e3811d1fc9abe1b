// Marks what garbage collection must keep for a workspace whose removal can still be undone.
import { treesOf } from '../../evidence/index.ts'
import { type Reach, unlessDamaged } from '../../store/index.ts'
import type { Workspace } from '../../workspace/index.ts'

/** Marks every checkpoint that the workspace had when it was removed. */
export function markRemoved({ log, state }: Workspace, reach: Reach): void {
  const events = log.legible()
  const expired = new Set(events.flatMap(({ type, step }) => (type === 'expired' ? step : [])))
  const trees = events.flatMap((event) => {
    // A restore needs to know how each apply moved the base, even if that apply has expired.
    if (expired.has(event.step)) return (event.type === 'changed' && event.host && event.base) || []
    return treesOf(event)
  })
  for (const id of new Set([state.base.id, state.head.id, ...trees])) reach.addTree(id)
}

/** Whether every event of the workspace's log can be read. */
export function hasLegibleLog({ log }: Workspace): boolean {
  return unlessDamaged(() => log.all()) !== undefined
}
