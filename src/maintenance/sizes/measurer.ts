// Brings a workspace's size up to date, and counts its pending changes. Both cost as much as what changed, and both only
// read, so they can run on another thread.
import { Log, recordsOf } from '../../evidence/index.ts'
import { openLayer, type Store } from '../../store/index.ts'
import { listChanges } from '../../tree/changes.ts'
import { ZERO_CHUNK } from '../../tree/content.ts'
import { compare, type Difference } from '../../tree/diff.ts'
import { graft } from '../../tree/draft.ts'
import { countIgnored } from '../../tree/ignore.ts'
import type { Layout } from '../../tree/layout.ts'
import { withoutReads } from '../../tree/sqlite/reads.ts'
import { type Entry, type Key, Tree } from '../../tree/tree.ts'
import type { Counter } from './counters.ts'

export interface Pending {
  pending: number
  /** How many of them add a file that Git ignores. */
  ignored: number
}

/** Each method gives up, and returns undefined, once it has taken `patienceMs`. */
export class Measurer {
  static readonly job = 'sizes'
  private readonly store: Store
  private deadline = 0

  constructor(store: Store) {
    this.store = store
  }

  /** Adds to `counter` the records of later events, and the chunks that each checkpoint has and the one before lacks. */
  count(workspace: number, layer: number | undefined, counter: Counter, patienceMs: number): Counter | undefined {
    const { store } = this
    this.deadline = performance.now() + patienceMs
    const log = new Log(store, workspace)
    // Reading this many events would by itself take too long for the main thread.
    if (log.lastSeq - counter.seq > 100 * patienceMs) return undefined
    const expired = log.expired()
    const lastOf = (type: 'ended' | 'remembered'): Tree | undefined => {
      const event = log.lastBefore(type, counter.seq + 1)
      const id = event && !expired.has(event.step) && (event.type === 'ended' ? event.head : event.pages)
      return id ? store.tree(id) : undefined
    }
    const last = {
      ended: lastOf('ended') ?? openLayer(store, layer)?.tree ?? Tree.empty,
      remembered: lastOf('remembered') ?? Tree.empty,
    }
    const seen = new Set([ZERO_CHUNK])
    let { seq, bytes } = counter
    for (const event of log.after(counter.seq)) {
      seq = event.seq
      for (const { size } of recordsOf(event)) bytes += size
      if ((event.type !== 'ended' && event.type !== 'remembered') || expired.has(event.step)) continue
      const tree = store.tree(event.type === 'ended' ? event.head : event.pages)
      const differences = this.differences(last[event.type], tree)
      if (!differences) return undefined
      last[event.type] = tree
      // These steps bring back files that an earlier checkpoint was counted for, unless that one has expired.
      if (expired.size > 0 || !['undo', 'restore', 'discard'].includes(log.started(event.step)?.kind ?? ''))
        bytes += this.addedBy(differences, seen)
    }
    return { seq, bytes }
  }

  /** Counts the changes between two trees, by their ids, apart from those at or below `leftOut`. */
  pending(baseId: string, headId: string, leftOut: Key[], layout: Layout, patienceMs: number): Pending | undefined {
    const { store } = this
    this.deadline = performance.now() + patienceMs
    const base = store.tree(baseId)
    const head = graft(store.tree(headId), base, leftOut)
    if (!this.differences(base, head)) return undefined
    const changes = listChanges(base, withoutReads(store, base, head))
    return { pending: changes.length, ignored: countIgnored(store, layout, [base, head], changes) }
  }

  private differences(before: Tree, after: Tree): Difference[] | undefined {
    const found: Difference[] = []
    const hasTime = (): boolean => performance.now() < this.deadline
    compare(before, after, (difference) => found.push(difference) > 0 && hasTime())
    return hasTime() ? found : undefined
  }

  private addedBy(differences: Difference[], seen: Set<string>): number {
    const { store } = this
    const chunksOf = (entry: Entry | undefined): string[] => (entry?.type === 'file' && store.storedChunks(entry)) || []
    // A file that was only moved, or appended to, keeps its chunks.
    for (const { before } of differences) for (const id of chunksOf(before)) seen.add(id)
    let bytes = 0
    for (const id of differences.flatMap(({ after }) => chunksOf(after)))
      if (!seen.has(id) && seen.add(id)) bytes += store.packs.lengthOf(id) ?? 0
    return bytes
  }
}
