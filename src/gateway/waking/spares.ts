// Keeps the scheduler's jobs in step with the rows of workers. Every gateway does this, and the rows decide which acts.

import type { Job, Scheduler } from '../../cluster/index.ts'
import type { HomeStore } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'

/** How long a job has to join, and how long a spare stays once no gateway wants it. */
const START_MS = 60_000
/** How long one gateway has to stop a job, before another may try. */
const STOP_MS = 10_000
const LONGEST_PAUSE_MS = 5000

export class Spares {
  readonly #homes: HomeStore
  readonly #scheduler: Scheduler
  readonly #release: string
  #lastFill = Promise.resolve()
  #nextFill: Promise<void> | undefined
  #endedJobs = new Set<string>()
  /** The starts that have failed in a row. Each doubles the pause before the next, so that a fault floods nothing. */
  #failures: { count: number; until: number; error: unknown } | undefined

  constructor(homes: HomeStore, scheduler: Scheduler, release: string) {
    this.#homes = homes
    this.#scheduler = scheduler
    this.#release = release
  }

  /**
   * Starts jobs until `wanted` workers are spare or on their way, and throws while starting them fails. Calls take
   * turns, and those that wait share one, so that a burst of requests does not fill the pool of connections.
   */
  fill(wanted: () => number): Promise<void> {
    const fill = async (): Promise<void> => {
      this.#nextFill = undefined
      if (this.#failures && performance.now() < this.#failures.until) throw this.#failures.error
      const added = await this.#homes.addWorkers(this.#release, wanted(), START_MS)
      await Promise.all(added.map((id) => this.#start(id)))
    }
    this.#nextFill ??= this.#lastFill.then(fill, fill)
    this.#lastFill = this.#nextFill
    return this.#nextFill
  }

  async #start(id: string): Promise<void> {
    try {
      await this.#scheduler.start(id)
    } catch (error) {
      this.#noteFailure(error)
      await this.#homes.dismiss(id)
      throw error
    }
  }

  #noteFailure(error: unknown): void {
    if (this.#failures && performance.now() < this.#failures.until) return
    const isInRow = this.#failures && performance.now() < this.#failures.until + LONGEST_PAUSE_MS
    const count = (isInRow ? (this.#failures?.count ?? 0) : 0) + 1
    this.#failures = { count, until: performance.now() + Math.min(100 * 2 ** count, LONGEST_PAUSE_MS), error }
  }

  /** Replaces the spares whose jobs have ended. A worker that holds a home keeps it until its lease runs out. */
  async noteJobs(jobs: Job[]): Promise<void> {
    const known = this.#endedJobs
    this.#endedJobs = new Set(jobs.filter(({ state }) => state === 'ended').map(({ id }) => id))
    for (const id of [...this.#endedJobs].filter((each) => !known.has(each))) {
      const worker = await this.#homes.worker(id)
      if (!worker) await this.#scheduler.stop(id)
      else if (worker.state !== 'starting') await this.#homes.dismiss(id)
      else if (await this.#homes.dismiss(id)) this.#noteFailure(exitedEarly(id))
    }
  }

  /** Stops the jobs of the workers that have ended, or whose time has run out. */
  async reap(): Promise<void> {
    const stop = async (id: string): Promise<void> => {
      await this.#scheduler.stop(id)
      await this.#homes.forget(id)
    }
    await Promise.all((await this.#homes.reap(STOP_MS)).map(stop))
  }
}

function exitedEarly(id: string): PawlError {
  return new PawlError('unavailable', `the cluster's worker ${id} exited as it started`, {
    hint: 'try again. If this goes on, the operator finds the cause in the log of its job',
  })
}
