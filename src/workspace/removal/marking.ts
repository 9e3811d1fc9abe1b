// What a collection keeps for a workspace whose removal can be undone.
import { treesOf } from '../../evidence/events.ts'
import { PawlError } from '../../model/errors.ts'
import { Reach } from '../../store/reach.ts'
import type { Store } from '../../store/store.ts'
import type { Workspace } from '../workspace.ts'

/**
 * Marks every checkpoint that the workspace had when it was removed. Removal is the way out of a damaged store, so
 * what cannot be read is skipped, and the collection goes on.
 */
export function markRemoved({ store, log, state }: Workspace, reach: Reach): void {
  const events = log.legible()
  const expired = new Set(events.flatMap(({ type, step }) => (type === 'expired' ? step : [])))
  const trees = events.flatMap((event) => {
    // A restore needs to know how each apply moved the base, even if that apply has expired.
    if (expired.has(event.step)) return (event.type === 'changed' && event.host && event.base) || []
    return treesOf(event)
  })
  for (const id of new Set([state.base.id, state.head.id, ...trees])) markReadable(store, id, reach)
}

/** Whether every event of the workspace's log can be read. */
export function hasLegibleLog({ log }: Workspace): boolean {
  return unlessDamaged(() => log.all()) !== undefined
}

/** Marks a tree, or as much of it as can be read. */
export function markReadable(store: Store, id: string, reach: Reach): void {
  // A walk that fails halfway must not count as done for the workspaces that share its trees.
  const trial = new Reach(store, reach)
  if (unlessDamaged(() => trial.addTree(id) ?? true)) {
    reach.absorb(trial)
    return
  }
  const entries = unlessDamaged(() => store.tree(id).entries)
  if (entries) reach.objects.add(id)
  for (const entry of entries?.values() ?? []) {
    if (entry.type === 'dir') markReadable(store, entry.tree.id, reach)
    else if (entry.type === 'file') unlessDamaged(() => reach.addContent(entry))
  }
}

function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read()
  } catch (error) {
    if (error instanceof PawlError && error.code === 'damaged') return undefined
    throw error
  }
}
