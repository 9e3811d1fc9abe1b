import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import type { Provenance } from '../protocol/record.ts'
import type { Catalog, Store } from '../store/index.ts'
import { Chain, type Row } from './chain.ts'
import type { CheckResult, Event, EventOf, Logged, Started } from './events.ts'
import { Prompts } from './prompts.ts'

type Selected = Pick<Row, 'seq' | 'step' | 'body'>

/** Reads one workspace's events. Only `chain` appends to them. */
export class Log {
  readonly chain: Chain
  readonly prompts: Prompts
  private readonly catalog: Catalog
  readonly workspace: number
  private readonly checked = { seq: 0, byName: new Map<string, Logged<CheckResult>>() }

  /** `globalId` is needed only to append. */
  constructor(store: Store, workspace: number, globalId?: string) {
    this.chain = new Chain(store, workspace, globalId)
    this.prompts = new Prompts(store.catalog, workspace)
    this.catalog = store.catalog
    this.workspace = workspace
  }

  get lastStep(): number {
    return this.select('ORDER BY step DESC LIMIT 1')[0]?.step ?? 0
  }

  get lastSeq(): number {
    return this.select('ORDER BY seq DESC LIMIT 1')[0]?.seq ?? 0
  }

  all(): Logged[] {
    return this.select('ORDER BY seq').map(parse)
  }

  after(seq: number): Logged[] {
    return this.select('AND seq > ? ORDER BY seq', seq).map(parse)
  }

  lastBefore<T extends Event['type']>(type: T, seq: number): Logged<EventOf<T>> | undefined {
    return only(
      this.select('AND type = ? AND seq < ? ORDER BY type DESC, seq DESC LIMIT 1', type, seq).map(parse),
      type,
    )[0]
  }

  /** All the events that are not damaged. */
  legible(): Logged[] {
    return this.select('AND json_valid(body) ORDER BY seq').map(parse)
  }

  /** The events after `afterSeq`, without `changed` and `observed`, which make up half of a log. */
  outlined(afterSeq = 0): Logged[] {
    return this.select("AND seq > ? AND +type NOT IN ('changed', 'observed') ORDER BY seq", afterSeq).map(parse)
  }

  ofStep(step: number): Logged[] {
    return this.select('AND step = ? ORDER BY step, seq', step).map(parse)
  }

  ofType<T extends Event['type']>(type: T, afterSeq = 0): Logged<EventOf<T>>[] {
    return this.select('AND type = ? AND seq > ? ORDER BY type, seq', type, afterSeq).map(parse) as Logged<EventOf<T>>[]
  }

  /** The last `most` events of a type, latest first. */
  latest<T extends Event['type']>(type: T, most: number): Logged<EventOf<T>>[] {
    // Without the plus, SQLite compiles the statement again whenever the limit is bound.
    const rest = 'AND type = ? ORDER BY type DESC, seq DESC LIMIT +?'
    return this.select(rest, type, most).map(parse) as Logged<EventOf<T>>[]
  }

  /** The starts of the steps of one kind. */
  startsOfKind(kind: Started['kind']): Logged<Started>[] {
    const rest = "AND type = 'started' AND body ->> 'kind' = ? ORDER BY type, seq"
    return only(this.select(rest, kind).map(parse), 'started')
  }

  started(step: number): Logged<Started> | undefined {
    return this.firstOf(step, 'started')
  }

  firstOf<T extends Event['type']>(step: number, type: T): Logged<EventOf<T>> | undefined {
    // The plus makes SQLite use the index by step, and not the one by type.
    return only(this.select('AND step = ? AND +type = ? ORDER BY step, seq LIMIT 1', step, type).map(parse), type)[0]
  }

  /** The highest of the steps that ended between two events, or 0. */
  highestEnded(afterSeq: number, beforeSeq: number): number {
    const sql = "SELECT max(+step) AS step FROM events WHERE workspace = ? AND type = 'ended' AND seq > ? AND seq < ?"
    return this.catalog.all<{ step: number | null }>(sql, this.workspace, afterSeq, beforeSeq)[0]?.step ?? 0
  }

  /** A step's `fetched` events. They are looked up by type, because they are few and a session's events are many. */
  fetches(step: number): Logged<EventOf<'fetched'>>[] {
    if (this.latest('fetched', 1).length === 0) return []
    const rest = "AND type = 'fetched' AND seq > ? AND +step = ? ORDER BY type, seq"
    return only(this.select(rest, this.started(step)?.seq ?? 0, step).map(parse), 'fetched')
  }

  /** The `started` events of a step, of its parent, and so on up. */
  ancestry(step: number | undefined): Logged<Started>[] {
    const started = step === undefined ? undefined : this.started(step)
    return started ? [started, ...this.ancestry(started.parent)] : []
  }

  /** The events of a step and of its descendants, apart from those descendants that are undone. */
  family(step: number, undone = this.undone()): Logged[] {
    const family = new Set([step])
    for (const { step: later, parent } of this.ofType('started', this.started(step)?.seq))
      if (parent !== undefined && family.has(parent) && !undone.has(later)) family.add(later)
    return [...family].flatMap((member) => this.ofStep(member)).sort((a, b) => a.seq - b.seq)
  }

  /** The undo step that reverted a step or one of its ancestors. */
  undoneBy(step: number, undone: Map<number, number>): number | undefined {
    return undone.size === 0 ? undefined : this.ancestry(step).flatMap((each) => undone.get(each.step) ?? [])[0]
  }

  /** The latest result of each check. Events never change, so only new ones are read. */
  checks(): ReadonlyMap<string, Logged<CheckResult>> {
    for (const result of this.ofType('checked', this.checked.seq)) {
      this.checked.byName.set(result.name, result)
      this.checked.seq = result.seq
    }
    return this.checked.byName
  }

  /** Maps each checkpoint name to its step. */
  names(): Map<string, number> {
    const names = new Map<string, number>()
    for (const { name, step, removed } of this.ofType('named')) {
      if (removed) names.delete(name)
      else names.set(name, step)
    }
    return names
  }

  /** Maps each undone step to the undo that reverted it. An undo that was itself undone does not count. */
  undone(upTo = Number.MAX_SAFE_INTEGER): Map<number, number> {
    const undone = new Map<number, number>()
    for (const { step, target } of this.ofType('undid').reverse())
      if (step <= upTo && !undone.has(step)) undone.set(target, step)
    return undone
  }

  /** The events of one type that were still in effect at the end of step `upTo`: neither undone nor rewound. */
  standing<T extends 'prepared'>(type: T, upTo = Number.MAX_SAFE_INTEGER): Logged<EventOf<T>>[] {
    const own = this.ofType(type)
    const undone = own.length > 0 ? this.undone(upTo) : new Map()
    const moves = ([...own, ...(own.length > 0 ? this.ofType('rewound') : [])] as Logged[])
      .filter(({ step }) => step <= upTo && !undone.has(step))
      .sort((a, b) => a.seq - b.seq)
    const history: { step: number; events: Logged[] }[] = []
    for (const move of moves) {
      const from = move.type === 'rewound' ? history.findLast(({ step }) => step <= move.to) : history.at(-1)
      history.push({ step: move.step, events: [...(from?.events ?? []), ...(move.type === 'rewound' ? [] : [move])] })
    }
    return (history.at(-1)?.events ?? []) as typeof own
  }

  /** Where the workspace came from, if it was imported. */
  get provenance(): Provenance | undefined {
    return this.latest('imported', 1).map(({ type: _type, seq: _seq, step: _step, ...from }) => from)[0]
  }

  /** The last of the steps that came with an import, or -1. */
  get lastImported(): number {
    return this.latest('imported', 1)[0]?.step ?? -1
  }

  /** The steps whose trees are no longer kept. */
  expired(): Set<number> {
    return new Set(this.ofType('expired').map(({ step }) => step))
  }

  /** The step that a number or a name stands for. */
  resolve(reference: string): number {
    const step = /^\d+$/.test(reference) ? Number(reference) : this.names().get(reference)
    if (step !== undefined && step <= this.lastStep) return step
    const missing =
      step === undefined ? `no checkpoint is named ${JSON.stringify(reference)}` : `there is no step ${reference}`
    throw new PawlError('not-found', missing, { hint: prose`list the steps with ${cli`log`}` })
  }

  private select(rest: string, ...values: (string | number)[]): Selected[] {
    return this.catalog.all(`SELECT seq, step, body FROM events WHERE workspace = ? ${rest}`, this.workspace, ...values)
  }
}

/** The ids of all the workspaces that have a log. */
export function loggedWorkspaces(catalog: Catalog): number[] {
  return catalog.all<{ workspace: number }>('SELECT DISTINCT workspace FROM events').map(({ workspace }) => workspace)
}

/** The ids of the workspaces whose logs have the report with this evidence id. */
export function workspacesThatReported(catalog: Catalog, id: string): number[] {
  const sql = "SELECT workspace FROM events WHERE type = 'reported' AND body ->> 'id' = ? ORDER BY workspace"
  return catalog.all<{ workspace: number }>(sql, id).map(({ workspace }) => workspace)
}

export function deleteLog(catalog: Catalog, workspace: number): void {
  new Prompts(catalog, workspace).erase()
  catalog.run('DELETE FROM events WHERE workspace = ?', workspace)
  catalog.run('DELETE FROM heads WHERE workspace = ?', workspace)
}

function parse({ seq, step, body }: Selected): Logged {
  try {
    return { ...(JSON.parse(body) as Event), seq, step }
  } catch (cause) {
    throw new PawlError('damaged', `event ${seq} of the log is damaged`, {
      hint: prose`check the store with ${cli`fsck`}`,
      cause,
    })
  }
}

export function only<T extends Event['type'], E extends Event>(events: E[], type: T): (E & EventOf<T>)[] {
  return events.filter((event): event is E & EventOf<T> => event.type === type)
}
