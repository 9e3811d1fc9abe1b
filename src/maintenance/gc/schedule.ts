// Decides when the daemon collects garbage by itself.

import { readdirSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import { native } from '../../model/paths.ts'
import { DAY_MS, HOUR_MS } from '../../model/units.ts'
import type { Project } from '../../sources/index.ts'
import type { Store } from '../../store/index.ts'
import { type Registry, rootsOf, type Workspace, whyNotUndoable } from '../../workspace/index.ts'
import { collect, storedBytes, unfinished } from './collect.ts'
import { isIllegible } from './damage.ts'
import { lastingSteps } from './logs.ts'
import type { Expiring } from './marker.ts'
import { limitsOf, withoutRejections } from './prune.ts'

const withGarbage = new WeakSet<Store>()

/** Has the store collected within about an hour, because something was erased. */
export function noteGarbage(store: Store): void {
  withGarbage.add(store)
}

/** A collection reads the whole store, so it must be likely to free something, and not too frequent. */
export class CollectionSchedule {
  private readonly registry: Registry
  private last = { at: 0, stored: 0 }
  /** When every workspace was last searched for old checkpoints. */
  private searchedAt = 0
  private isCollecting = false

  constructor(registry: Registry) {
    this.registry = registry
  }

  async collectIfDue(): Promise<void> {
    if (this.isCollecting) return
    this.isCollecting = true
    try {
      // Damage can hide whether there is anything to free, so it is then tried every hour.
      const isDue = await this.isDue().catch((error) =>
        isIllegible(error) ? Date.now() - this.last.at >= HOUR_MS : Promise.reject(error),
      )
      if (!isDue) return
      withGarbage.delete(this.registry.store)
      await collect(this.registry)
      this.last = { at: Date.now(), stored: await storedBytes(this.registry.store) }
    } finally {
      this.isCollecting = false
    }
  }

  private async isDue(): Promise<boolean> {
    const { registry, last } = this
    const { store } = registry
    const stored = await storedBytes(store)
    const isTooLarge = ({ id, policy }: Project): boolean => stored > policy.keep.size && registry.table.hasAnyIn(id)
    if (stored > last.stored * 1.1 && registry.projects.all().some(isTooLarge)) return true
    if (unfinished.has(store) && store.pins.isIdle) return true
    if (Date.now() - last.at < HOUR_MS) return false
    if (unfinished.has(store) || withGarbage.has(store) || registry.removed.withFiles().some(whyNotUndoable))
      return true
    const mounted = registry.projects
      .all()
      .filter(({ snapshot }) => snapshot)
      .flatMap((project) => [project.layer?.id, ...registry.withFiles(project).flatMap((each) => rootsOf(each).layers)])
    if (readdirSync(native(store.path('layers'))).some((name) => !mounted.includes(Number(name)))) return true
    if (Date.now() - this.searchedAt < HOUR_MS) return false
    this.searchedAt = Date.now()
    for (const id of registry.table.ids()) {
      const workspace = registry.has(id) && registry.get(id)
      const old = workspace ? oldCheckpoints(workspace) : []
      if (workspace && old.length > 0 && withoutRejections(registry.all(workspace.project), old).length > 0) return true
      await setImmediate()
    }
    return false
  }
}

function oldCheckpoints({ id, project, log, store }: Workspace): Expiring[] {
  const [lasting, expired] = [lastingSteps(store.catalog, id, log), log.expired()]
  const limit = Date.now() - limitsOf(project).days * DAY_MS
  return log
    .ofType('ended')
    .filter(({ step, at }) => !lasting.has(step) && !expired.has(step) && Date.parse(at) < limit)
    .map(({ step }) => ({ workspace: id, step }))
}
