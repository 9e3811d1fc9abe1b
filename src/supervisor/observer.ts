import { Mutex } from '../model/locks.ts'
import type { BytePath } from '../model/paths.ts'
import type { Observation, Observing, SupervisorCalls, Tag, Touch } from '../protocol/supervisor.ts'
import type { Freezer } from './freezer.ts'
import { InFlightCalls } from './in-flight.ts'
import type { ProcessTable } from './process-table.ts'
import type { Runs } from './runs.ts'
import type { Thread } from './thread.ts'
import type { Trace } from './tracer/recorder.ts'
import type { TracerCalls } from './tracer/tracer.ts'
import type { Uppers } from './uppers.ts'

/**
 * How long a file is still scanned after it was last seen open. A scan of /proc can miss a descriptor that a shell is
 * just moving.
 */
const WATCH_CLOSED_MS = 1000

/** A path to scan again, because its writer may not have finished. */
interface Rescan {
  trace: Trace & { suspect: Tag }
  /** The path is dropped after the first scan that is later than this time. */
  until: number
}

interface ObserverDependencies {
  processTable: ProcessTable
  uppers: Uppers
  runs: Runs
  freezer: Freezer
  tracer: Pick<Thread<TracerCalls>, 'call'>
}

/** Scans the files that the tracer saw written, and those that processes hold open, for the daemon to capture. */
export class Observer {
  private readonly parts: ObserverDependencies
  private readonly inFlight = new InFlightCalls()
  /** Makes `proceed` wait for a scan in progress, which may not have stopped the processes yet. */
  private readonly scanning = new Mutex()
  private rescans: Rescan[] = []
  /** Written paths that the next `peek` scans, by which time their writers may have finished. */
  private recentlyWritten: BytePath[] = []

  constructor(parts: ObserverDependencies) {
    this.parts = parts
  }

  observe(how: Observing): Promise<Observation> {
    return this.scanning.run(() => this.scan(how))
  }

  /** Releases the processes and the writes that `observe` stopped because of its `stop` option. */
  proceed(): Promise<void> {
    return this.scanning.run(async () => {
      await this.parts.freezer.thaw('checkpoint')
      await this.parts.tracer.call('releaseWrites', {})
    })
  }

  /** Scans the files that were written before the last peek and are now closed, so that they can be stored early. */
  async peek(): Promise<ReturnType<SupervisorCalls['peek']>> {
    const { processTable, tracer, uppers } = this.parts
    const { recentlyWritten } = this
    const held = new Set(recentlyWritten.length > 0 ? processTable.writers().held.map(({ path }) => path) : [])
    const closed = recentlyWritten.filter((path) => !held.has(path)).map((path) => ({ path, deep: false }))
    const fresh = await tracer.call('peek', {})
    this.recentlyWritten = [...recentlyWritten.filter((path) => held.has(path)), ...fresh]
    return { uppers: uppers.scan(closed, false, new Set()).uppers, waiting: fresh.length }
  }

  private async scan({ full, hold, stop }: Observing): Promise<Observation> {
    const { processTable, uppers, runs, freezer, tracer } = this.parts
    // A service that has failed has no process, and may start again at any moment.
    const isEmpty = processTable.isEmpty && !runs.isRestarting
    const isStopping = stop !== undefined && !isEmpty
    const inCalls = await this.inFlight.waitFor(isStopping ? await tracer.call('holdWrites', {}) : [])
    if (isStopping && stop === 'processes') await freezer.freeze('checkpoint')

    // List the processes first: if there are none now, the tracer has already seen the last call of each.
    const { held: open, alive } = isEmpty ? { held: [], alive: [] } : processTable.writers()
    const since = Date.now()
    const { traces, effects, held } = await tracer.call('take', { alive, hold, held: open })
    const holds = held.map(({ path, tag }): Trace => ({ path, tags: [tag], deep: false, since }))
    const touches = uppers.withAliases(combine([...this.rescans.map(({ trace }) => trace), ...holds, ...traces]))

    const isHeld = new Set(held.map(({ path }) => path))
    this.rescans = [
      ...this.rescans.filter(
        ({ trace: { path, suspect }, until }) =>
          alive.includes(suspect) && !isHeld.has(path) && (since < until || inCalls.has(suspect)),
      ),
      ...rescansAmong(holds, alive, since + WATCH_CLOSED_MS),
      ...rescansAmong(traces, alive, since),
    ]
    this.recentlyWritten = []

    const pathsOf = (files: { path: BytePath }[]): Set<BytePath> =>
      new Set(uppers.withAliases(files).map(({ path }) => path))
    const volatile = pathsOf([...held.filter((file) => file.mapped), ...traces.filter((trace) => trace.mappable)])
    const scanResults = uppers.scan(touches, full, volatile)
    const opening = this.rescans.flatMap(({ trace }) => (inCalls.has(trace.suspect) ? trace : []))
    // If the daemon has nothing to read, writes can go on without waiting for its `proceed`.
    const isIdle = isStopping && stop === 'writes' && !full && touches.length === 0
    if (isIdle) void tracer.call('releaseWrites', {})
    const writing = isStopping && !isIdle ? [...pathsOf([...held, ...opening])] : undefined
    return { touches, effects, ...scanResults, alive, stepwise: runs.stepwise(), late: runs.printingLate(), writing }
  }
}

function rescansAmong(traces: Trace[], alive: Tag[], until: number): Rescan[] {
  return traces.flatMap(({ path, deep, since, tags, suspect }) => {
    const writer = [...tags, suspect].find((tag) => tag !== undefined && alive.includes(tag))
    return writer === undefined ? [] : { trace: { path, deep, since, tags: [], suspect: writer }, until }
  })
}

/** Merges the traces into one touch for each path. A suspect counts as the writer only where no writer is known. */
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
