import type { BytePath } from '../../model/paths.ts'
import type { EffectOp, Outcome } from '../../protocol/api.ts'
import { EffectWriter, rowsOf } from '../../protocol/effects.ts'
import type { Asker, Observation, Tag, Touch } from '../../protocol/supervisor.ts'

/** Bounds the memory of a step that reads the whole disk. Writes are always recorded. */
const MAX_EFFECTS = 1_000_000
const PSEUDO = /^\/(proc|sys|dev)(\/|$)/

/** A touch, with a step to blame if no other is known to have written the path. */
export interface Trace extends Touch {
  suspect?: Tag | undefined
  /** It may have been written through a mapping, which need not move its times. */
  mappable?: true
}

interface StepRecord {
  effects: EffectWriter
  dropped: number
  /** What it read before it was last asked. */
  read: Set<BytePath>
  /** Paths that it read before a sync changed them, with the step of that sync. */
  stale: Map<BytePath, number>
  /** Its paths cannot be relied on, so it may have written anywhere. */
  opaque: boolean
}

/** What each step did since it was last asked. */
export class Recorder {
  private readonly steps = new Map<Tag, StepRecord>()
  private traces = new Map<BytePath, Trace>()
  private peeked = 0

  effect(caller: Asker, op: EffectOp, path: BytePath, outcome: Outcome, to?: BytePath): void {
    if (PSEUDO.test(path)) return
    const step = this.stepOf(caller.tag)
    if (step.effects.size >= MAX_EFFECTS && (op === 'read' || op === 'list')) {
      step.dropped++
      return
    }
    if (step.stale.size > 0 && op === 'read') step.stale.delete(path)
    step.effects.add(caller, op, to === undefined ? path : `${path}\0${to}`, outcome)
  }

  /** A write that looks bound to fail is still checked afterwards, because the inference may be wrong. */
  touch(tag: Tag, path: BytePath, { deep = false, likely = true, mappable = false } = {}): void {
    if (PSEUDO.test(path)) return
    const trace = this.traces.get(path) ?? { path, tags: [], deep, since: Date.now() }
    this.traces.set(path, trace)
    trace.deep ||= deep
    if (mappable) trace.mappable = true
    trace.suspect = tag
    if (!likely) return
    if (trace.tags.at(-1) !== tag) trace.tags = [...trace.tags.filter((other) => other !== tag), tag]
    const { stale } = this.stepOf(tag)
    trace.staleSince ??= stale.get(path)
    stale.delete(path)
  }

  loseTrack(tag: Tag): void {
    this.stepOf(tag).opaque = true
  }

  /** Call after `take`, while the processes are held. */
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

  take(alive: Tag[]): { traces: Trace[]; effects: Observation['effects'] } {
    const effects: Observation['effects'] = []
    for (const [tag, step] of this.steps) {
      if (step.opaque) this.touch(tag, '/', { deep: true, likely: false })
      const { table } = step.effects
      if (step.effects.size > 0) effects.push({ tag, table, dropped: step.dropped })
      step.effects = new EffectWriter()
      step.dropped = 0
      if (!alive.includes(tag)) this.steps.delete(tag)
      else for (const { op, path } of rowsOf(table)) if (op === 'read') step.read.add(path)
    }
    const traces = [...this.traces.values()]
    this.traces = new Map()
    this.peeked = 0
    return { traces, effects }
  }

  private stepOf(tag: Tag): StepRecord {
    const known = this.steps.get(tag)
    if (known) return known
    const step: StepRecord = {
      effects: new EffectWriter(),
      dropped: 0,
      read: new Set(),
      stale: new Map(),
      opaque: false,
    }
    this.steps.set(tag, step)
    return step
  }
}
