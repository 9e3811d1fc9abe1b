// The parts of garbage collection that read much and write nothing to the catalog. They run on a thread of their own.
import { Log, loggedWorkspaces, recordsOf } from '../../evidence/index.ts'
import { DAY_MS } from '../../model/units.ts'
import { type Garbage, listGarbage, PackCopier, Reach, type Roots, unlessDamaged } from '../../store/index.ts'
import { type Expirable, rootsOfEvents, splitByExpiry } from './logs.ts'

export interface ExpiryQuery {
  workspaces: number[]
  /** What the project keeps in any case. It does not count against `size`. */
  roots: Roots
  days: number
  size: number
}

export interface MarkQuery {
  /** What the catalog refers to, apart from the logs. */
  roots: Roots
  pinned: Roots
  /** The workspaces that are in use. If one of their logs is damaged, it is not known what is needed. */
  living: number[]
  /** The removed workspaces of which only the log and its records are kept. */
  withoutFiles: number[]
}

export type Expiring = Pick<Expirable, 'workspace' | 'step'>

export class Marker extends PackCopier {
  static readonly job = 'gc'
  private garbage: Garbage[] = []

  catalogProblems(): string[] {
    return this.store.catalog.problems()
  }

  /** Chooses the checkpoints of one project that are too old, or that do not fit. The newest get the room. */
  chooseExpiring({ workspaces, roots, days, size }: ExpiryQuery): Expiring[] {
    const { store } = this
    const logs = unlessDamaged(() => workspaces.map((id) => splitByExpiry(store.catalog, id, new Log(store, id)))) ?? []
    const candidates = logs.flatMap(({ expirable }) => expirable)
    // Weighing checkpoints takes a walk of all their trees, which is needless while the whole store would fit.
    const reach = candidates.length > 0 && store.packs.totalBytes() > size ? new Reach(store) : undefined
    for (const each of [roots, ...logs.map(({ kept }) => kept)]) reach?.addRoots(each)
    let room = size
    const doesNotFit = ({ trees, endedAt }: Expirable): boolean => {
      if (room < 0 || endedAt < Date.now() - days * DAY_MS) return true
      if (!reach) return false
      const own = new Reach(store, reach)
      own.addRoots({ trees })
      room -= own.bytes
      if (room >= 0) reach.absorb(own)
      return room < 0
    }
    return candidates
      .sort((a, b) => b.endedAt - a.endedAt || b.step - a.step)
      .filter(doesNotFit)
      .map(({ workspace, step }) => ({ workspace, step }))
  }

  /**
   * Finds all that nothing refers to, for `nextGarbage`. Returns false, and finds nothing, if the walk met damage: a
   * repair may yet make the rest reachable.
   */
  mark({ roots, pinned, living, withoutFiles }: MarkQuery): boolean {
    const { store } = this
    return store.catalog.snapshot(() => {
      const reach = new Reach(store)
      reach.addRoots(roots)
      // A pinned tree is missing if it was never committed, or was lost to damage and replaced.
      reach.addRoots({ ...pinned, trees: pinned.trees?.filter((id) => store.packs.contains(id)) ?? [] })
      const [isLiving, hasNoFiles] = [new Set(living), new Set(withoutFiles)]
      for (const id of loggedWorkspaces(store.catalog)) {
        const log = new Log(store, id)
        const events = isLiving.has(id) ? unlessDamaged(() => log.all()) : log.legible()
        if (!events) return false
        reach.addRoots(hasNoFiles.has(id) ? { contents: events.flatMap(recordsOf) } : rootsOfEvents(events))
      }
      if (reach.unwalked.size > 0) return false
      this.garbage = listGarbage(store, reach).reverse()
      return true
    })
  }

  nextGarbage(): Garbage | undefined {
    return this.garbage.pop()
  }
}
