import type { BytePath } from '../model/paths.ts'
import type { Observation, SupervisorCalls, Touch } from '../protocol/supervisor.ts'
import type { Census } from './census.ts'
import type { Thread } from './thread.ts'
import type { Trace } from './tracer/recorder.ts'
import type { TracerCalls } from './tracer/tracer.ts'
import type { Uppers } from './uppers.ts'

/** Looks at the files that the tracer saw written, and at those that processes hold open. */
export class Observer {
  private readonly census: Census
  private readonly uppers: Uppers
  private readonly tracer: Pick<Thread<TracerCalls>, 'call'>
  /** A traced call may not have finished when its path is looked at, so each is looked at once more. */
  private unsettled: Trace[] = []
  /** Paths for the next peek, by when their writers may have finished. */
  private ripening: BytePath[] = []

  constructor(census: Census, uppers: Uppers, tracer: Pick<Thread<TracerCalls>, 'call'>) {
    this.census = census
    this.uppers = uppers
    this.tracer = tracer
  }

  async observe({ full, hold }: { full: boolean; hold: boolean }): Promise<Omit<Observation, 'stepwise'>> {
    const { census, uppers } = this
    // Processes first: if there are none now, the tracer has seen the last call of each.
    const processes = census.processes()
    const alive = [...new Set(processes.map(({ tag }) => tag))]
    const since = Date.now()
    const open = processes.flatMap(({ pid, tag }) => census.heldForWriting(pid).map((file) => ({ ...file, tag })))
    const { traces, effects, held } = await this.tracer.call('take', { alive, hold, held: open })
    const fresh = [...held.map(({ path, tag }): Trace => ({ path, tags: [tag], deep: false, since })), ...traces]
    const touches = uppers.withAliases(combine([...this.unsettled, ...fresh]))
    this.unsettled = fresh.flatMap(({ path, deep, since, tags, suspect }) => {
      const writer = [...tags, suspect].find((tag) => tag !== undefined && alive.includes(tag))
      return writer === undefined ? [] : { path, deep, since, tags: [], suspect: writer }
    })
    this.ripening = []
    const mapped = [...held.filter((file) => file.mapped), ...traces.filter((trace) => trace.mappable)]
    const volatile = new Set(uppers.withAliases(mapped).map(({ path }) => path))
    return { touches, effects, uppers: uppers.survey(touches, full, volatile), alive }
  }

  async peek(): Promise<ReturnType<SupervisorCalls['peek']>> {
    const { census, ripening } = this
    const processes = ripening.length > 0 ? census.processes() : []
    const held = new Set(processes.flatMap(({ pid }) => census.heldForWriting(pid).map(({ path }) => path)))
    const ripe = ripening.filter((path) => !held.has(path)).map((path) => ({ path, deep: false }))
    const fresh = await this.tracer.call('peek', {})
    this.ripening = [...ripening.filter((path) => held.has(path)), ...fresh]
    return { uppers: this.uppers.survey(ripe, false, new Set()), waiting: fresh.length }
  }
}

/** One touch for each path. A mere suspect counts only where no writer is known. */
function combine(traces: Trace[]): Touch[] {
  const byPath = new Map<BytePath, Trace>()
  for (const trace of traces) {
    const earlier = byPath.get(trace.path)
    const tags = [...(earlier?.tags.filter((tag) => !trace.tags.includes(tag)) ?? []), ...trace.tags]
    const since = Math.min(trace.since, earlier?.since ?? trace.since)
    byPath.set(trace.path, { ...earlier, ...trace, tags, since, deep: trace.deep || earlier?.deep === true })
  }
  return [...byPath.values()].map(({ suspect, mappable: _, ...touch }) =>
    touch.tags.length === 0 && suspect !== undefined ? { ...touch, tags: [suspect] } : touch,
  )
}
