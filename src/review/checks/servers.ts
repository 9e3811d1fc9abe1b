// Finds what the servers that a check connected to have read. The check depends on those files too, even if a server in
// another step read them long before the check began.
import { effectTables, type Logged, only } from '../../evidence/index.ts'
import { type EffectTable, serversIn, subjectsOf, withRows } from '../../protocol/effects.ts'
import { fromShown, isOutside, keyOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { signatureIn } from './signatures.ts'
import { usesIn } from './uses.ts'

/** Stands for a version that no checkpoint has any more. No file has this signature. */
const EARLIER_VERSION = 'earlier'

export interface Servers {
  /** The effects of the servers' processes. */
  tables: EffectTable[]
  /** Each project file that the servers read, with the signature that it had when they last read it. */
  versions: Map<Key, string>
  /** Some of the servers' reads were not recorded. */
  isPartial: boolean
}

/** Finds the servers that `tables` has connections to, and those that these servers connected to in turn. */
export function serversAsked(workspace: Workspace, tables: EffectTable[]): Servers {
  const { log, store, workingCopy, policy } = workspace
  const found: Servers = { tables: [], versions: new Map(), isPartial: false }
  const waiting = tables.flatMap(serversIn)
  const seen = new Set<string>()
  for (const { tag, pid } of waiting) {
    if (seen.has(`${tag} ${pid}`)) continue
    seen.add(`${tag} ${pid}`)
    const step = workingCopy?.instance.ownStepOf ? workingCopy.instance.ownStepOf(tag) : tag
    const events = step ? log.family(step, new Map()) : []
    const observed = only(events, 'observed')
    found.isPartial ||= !step || policy.record !== 'all' || observed.some(({ dropped }) => dropped)
    const all = effectTables(store, observed)
    // A terminal or a session runs many commands under one step, and only one of them is the server.
    const own = only(events, 'started').length > 1 ? ofProcessTree(all, pid) : all
    found.tables.push(...own)
    waiting.push(...own.flatMap(serversIn))
    for (const [key, signature] of versionsRead(workspace, observed, own)) found.versions.set(key, signature)
  }
  return found
}

function ofProcessTree(tables: EffectTable[], root: number): EffectTable[] {
  const pids = new Set([root])
  for (const { pid, parent } of tables.flatMap(({ programs }) => programs))
    if (parent !== undefined && pids.has(parent)) pids.add(pid)
  return tables.map((table) => withRows(table, ({ pid }, op) => op === 'outdated' || pids.has(pid)))
}

/**
 * Returns the signature that each project file had when it was last read. `tables[i]` has the effects of `observed[i]`.
 */
function versionsRead({ log, store, layout, state }: Workspace, observed: Logged[], tables: EffectTable[]) {
  const moves = log.ofType('changed', observed[0]?.seq ?? log.lastSeq).filter(({ head }) => head)
  const expired = log.expired()
  const versions = new Map<Key, string>()
  for (const [at, table] of [...tables.entries()].reverse()) {
    const unseen = [...usesIn(layout, [table]).read].filter((key) => !isOutside(key) && !versions.has(key))
    if (unseen.length === 0) continue
    // The head at the time of an event is the one that the next change started from.
    const next = moves.find(({ seq }) => seq > (observed[at]?.seq ?? 0))
    const head = next?.head ? (expired.has(next.step) ? undefined : store.tree(next.head[0])) : state.head
    const outdated = new Set(subjectsOf(table, 'outdated').map((path) => keyOf(layout, fromShown(layout, path))))
    for (const key of unseen)
      versions.set(key, head && !outdated.has(key) ? signatureIn(layout, head, key) : EARLIER_VERSION)
  }
  return versions
}
