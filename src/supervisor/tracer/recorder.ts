import type { BytePath } from '../../model/paths.ts'
import type { Outcome } from '../../protocol/api.ts'
import { EffectWriter, type Server, serverSubject, subjectsOf, type TracedOp } from '../../protocol/effects.ts'
import type { Asker, Observation, Tag, Touch } from '../../protocol/supervisor.ts'
import { ToolCalls, type Use } from './tool-calls.ts'

/** Bounds the memory of a step that reads the whole disk. Writes are always recorded. */
const MAX_EFFECTS = 1_000_000
const USES: Partial<Record<TracedOp, Use>> = {
  read: 'read',
  list: 'read',
  look: 'read',
  exec: 'read',
  connect: 'connect',
  request: 'connect',
  output: 'connect',
}
/** The program given for an effect that no process caused. */
const NO_PROGRAM = { pid: 0, exe: '' }
const PSEUDO = /^\/(proc|sys|dev)(\/|$)/

/** A touch, with a step to blame if no other is known to have written the path. */
export interface Trace extends Touch {
  suspect?: Tag | undefined
  /** The file may have been written through a memory mapping, which need not update its timestamps. */
  mappable?: true
}

interface StepRecord {
  effects: EffectWriter
  dropped: number
  /** The paths that the step read before the last `take`. */
  read: Set<BytePath>
  /** Paths that the step read before a sync changed them, with the step number of that sync. */
  stale: Map<BytePath, number>
  /** Paths in `effects` that another step has written since this step last read them. */
  outdated: Set<BytePath>
  /** The tracer cannot resolve this step's paths reliably, so it may have written anywhere. */
  opaque: boolean
}

/** Records what each step has done since the last `take`. */
export class Recorder {
  readonly calls = new ToolCalls()
  /** Called for each write that looks bound to succeed. */
  onWrite: ((tag: Tag) => void) | undefined
  private readonly steps = new Map<Tag, StepRecord>()
  private traces = new Map<BytePath, Trace>()
  private peeked = 0

  effect(caller: Asker, op: TracedOp, path: BytePath, outcome: Outcome, to?: BytePath): void {
    if (PSEUDO.test(path)) return
    const use = USES[op] ?? 'write'
    const step = this.stepOf(this.calls.isEmpty ? caller.tag : this.calls.effectOwner(caller, use, path))
    if (step.effects.size >= MAX_EFFECTS && use === 'read' && op !== 'exec') {
      step.dropped++
      return
    }
    if (step.stale.size > 0 && op === 'read') step.stale.delete(path)
    if (step.outdated.size > 0 && (op === 'read' || op === 'exec')) step.outdated.delete(path)
    step.effects.add(caller, op, to === undefined ? path : `${path}\0${to}`, outcome)
  }

  /** Records a write with its expected outcome. Returns a function that corrects it, which is valid until `take`. */
  attempt(
    caller: Asker,
    op: TracedOp,
    path: BytePath,
    expected: Outcome,
    to?: BytePath,
  ): ((outcome: Outcome) => void) | undefined {
    if (PSEUDO.test(path)) return undefined
    const { effects } = this.stepOf(this.calls.isEmpty ? caller.tag : this.calls.effectOwner(caller, 'write', path))
    const subject = to === undefined ? path : `${path}\0${to}`
    const row = effects.add(caller, op, subject, expected)
    // A repeated call shares its row with an earlier one, so its correction adds a row and changes none.
    return (outcome) =>
      row === undefined ? void effects.add(caller, op, subject, outcome) : effects.correct(caller, row, outcome)
  }

  /** Records a connection to another step's server in the workspace. */
  request(caller: Asker, server: Server): void {
    if (server.tag !== caller.tag) this.effect(caller, 'request', serverSubject(server), 'ok')
  }

  /**
   * Marks a path for the next scan. A write that is not `likely` to succeed is marked too, because that guess may be
   * wrong.
   */
  touch(tag: Tag, path: BytePath, { deep = false, likely = true, mappable = false } = {}): void {
    if (PSEUDO.test(path)) return
    const trace = this.traces.get(path) ?? { path, tags: [], deep, since: Date.now() }
    this.traces.set(path, trace)
    trace.deep ||= deep
    if (mappable) trace.mappable = true
    trace.suspect = tag
    if (!likely) return
    for (const owner of this.calls.ownersOf(tag, 'write', path))
      if (trace.tags.at(-1) !== owner) trace.tags = [...trace.tags.filter((other) => other !== owner), owner]
    for (const [other, step] of this.steps) if (other !== tag && step.effects.mentions(path)) step.outdated.add(path)
    this.onWrite?.(tag)
    const { stale } = this.stepOf(tag)
    trace.staleSince ??= stale.get(path)
    stale.delete(path)
  }

  loseTrack(tag: Tag): void {
    this.stepOf(tag).opaque = true
  }

  hasLostTrack(tag: Tag): boolean {
    return this.stepOf(tag).opaque
  }

  /** Notes which paths a sync changed after a step had read them. Call it after `take`, while processes are held. */
  synced(step: number, paths: BytePath[]): void {
    for (const { read, stale } of this.steps.values()) {
      for (const path of paths) if (read.has(path) && !stale.has(path)) stale.set(path, step)
    }
  }

  /** The paths that were first touched since the last peek. */
  peek(): BytePath[] {
    const paths = this.traces.size > this.peeked ? [...this.traces.values()].slice(this.peeked) : []
    this.peeked = this.traces.size
    return paths.flatMap(({ path, mappable }) => (mappable ? [] : path))
  }

  /**
   * Whether any process has probably written a file that no capture has taken yet. The private files and the scratch of
   * the agent whose step is `run` do not count.
   */
  hasUnstored(run: Tag): boolean {
    return [...this.traces.values()].some(({ path, tags }) => tags.length > 0 && !this.calls.isOwn(run, path))
  }

  take(alive: Tag[]): { traces: Trace[]; effects: Observation['effects'] } {
    const effects: Observation['effects'] = []
    for (const [tag, step] of this.steps) {
      if (step.opaque) this.touch(tag, '/', { deep: true, likely: false })
      for (const path of step.outdated) step.effects.add(NO_PROGRAM, 'outdated', path, 'ok')
      step.outdated.clear()
      const { table } = step.effects
      if (step.effects.size > 0) effects.push({ tag, table, dropped: step.dropped })
      step.effects = new EffectWriter()
      step.dropped = 0
      if (!alive.includes(tag)) this.steps.delete(tag)
      if (alive.includes(this.calls.runOf(tag))) for (const path of subjectsOf(table, 'read')) step.read.add(path)
    }
    this.calls.keep(alive)
    const traces = [...this.traces.values()]
    this.traces = new Map()
    this.peeked = 0
    return { traces, effects }
  }

  private stepOf(tag: Tag): StepRecord {
    const known = this.steps.get(tag)
    if (known) return known
    // Tool calls share these sets with their run, because an agent reads in one call what it writes in another.
    const run = this.calls.runOf(tag)
    const { read, stale } = run === tag ? { read: new Set<BytePath>(), stale: new Map() } : this.stepOf(run)
    const step: StepRecord = {
      effects: new EffectWriter(),
      dropped: 0,
      read,
      stale,
      outdated: new Set(),
      opaque: false,
    }
    this.steps.set(tag, step)
    return step
  }
}
