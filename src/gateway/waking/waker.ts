// Finds the worker that serves a home, and has a spare open the home if it sleeps.

import { randomUUID } from 'node:crypto'
import { addAbortListener } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Scheduler } from '../../cluster/index.ts'
import type { HomeStore, WorkerRow } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import { logError, logged, loggedUnlessGone } from '../../system/index.ts'
import { findWorker } from './search.ts'
import { Spares } from './spares.ts'

export interface WakerOptions {
  homes: HomeStore
  scheduler: Scheduler
  /** Names the program that this gateway's jobs run. */
  release: string
  /** How many workers to keep waiting for a home. */
  spares: number
  /** How long a request waits for its home. */
  patienceMs?: number | undefined
}

export interface AwakeHome {
  home: string
  /** The id of the worker that serves it. */
  id: string
  address: string
}

interface WakeOptions {
  signal?: AbortSignal | undefined
  /** A worker that could not be reached. It is returned again only once it has renewed its lease. */
  not?: string | undefined
}

const PATIENCE_MS = 120_000
const UPKEEP_MS = 500
/** How many due homes one gateway wakes at a time, and how long the others leave them to it. */
const DUE_AT_ONCE = 32
const DUE_HOLD_MS = 10_000

export class Waker {
  readonly #options: WakerOptions
  readonly #spares: Spares
  readonly #stopping = new AbortController()
  /** The requests for one home share a search, so that a crowd costs the database no more than one does. */
  readonly #searches = new Map<string, Promise<WorkerRow>>()
  readonly #needingSpare = new Set<string>()
  #wakingDue = 0
  #loops: Promise<void>[] = []

  constructor(options: WakerOptions) {
    this.#options = options
    this.#spares = new Spares(options.homes, options.scheduler, options.release)
  }

  /** Begins to keep spares, to stop the jobs of ended workers, and to wake the homes that are due. */
  start(): void {
    const failed = logged('could not replace the workers that have exited')
    this.#options.scheduler.watch((jobs) => void this.#spares.noteJobs(jobs).catch(failed), this.#stopping.signal)
    this.#loops = [
      this.#repeat('could not start spare workers', () => this.#fill()),
      this.#repeat('could not stop the jobs of ended workers', () => this.#spares.reap()),
      this.#repeat('could not look for homes that are due', () => this.#wakeDue()),
    ]
  }

  /** Leaves the workers running, for the other gateways. */
  async stop(): Promise<void> {
    this.#stopping.abort()
    await Promise.allSettled([...this.#loops, ...this.#searches.values()])
  }

  /** Makes an empty home, and wakes it. */
  async create(tenant: string, options: Pick<WakeOptions, 'signal'> = {}): Promise<AwakeHome> {
    const home = randomUUID()
    await this.#options.homes.add(home, tenant)
    return this.wake(home, options)
  }

  /** Waits until a worker serves the home. */
  async wake(home: string, { signal, not }: WakeOptions = {}): Promise<AwakeHome> {
    const key = `${home} ${not ?? ''}`
    const search = this.#searches.get(key) ?? this.#search(home, not).finally(() => this.#searches.delete(key))
    this.#searches.set(key, search)
    const { id, address } = await (signal ? unlessAborted(search, signal) : search)
    return { home, id, address: address ?? '' }
  }

  #search(home: string, not: string | undefined): Promise<WorkerRow> {
    const { homes, patienceMs = PATIENCE_MS } = this.#options
    const deadline = performance.now() + patienceMs
    const isOver = (): boolean => performance.now() > deadline || this.#stopping.signal.aborted
    const search = findWorker({ homes, not, isOver, assign: () => this.#assign(home) })
    return search.finally(() => this.#needingSpare.delete(home))
  }

  async #assign(home: string): Promise<WorkerRow | undefined> {
    const holder = await this.#options.homes.assign(home, this.#options.release)
    if (holder === 'no-home') throw new PawlError('not-found', 'the workspace has been removed')
    if (holder !== 'no-spare') {
      this.#needingSpare.delete(home)
      return holder
    }
    this.#needingSpare.add(home)
    await this.#fill()
    return undefined
  }

  #fill(): Promise<void> {
    return this.#spares.fill(() => this.#options.spares + this.#needingSpare.size)
  }

  async #wakeDue(): Promise<void> {
    for (const home of await this.#options.homes.takeDue(DUE_AT_ONCE - this.#wakingDue, DUE_HOLD_MS)) {
      this.#wakingDue++
      void this.wake(home)
        .catch(loggedUnlessGone(`could not wake the home ${home}, which is due`))
        .finally(() => this.#wakingDue--)
    }
  }

  /** Only the first failure in a row is logged, because an outage repeats it twice a second. */
  async #repeat(failure: string, work: () => Promise<void>): Promise<void> {
    const { signal } = this.#stopping
    let isFailing = false
    while (!signal.aborted) {
      try {
        await work()
        isFailing = false
      } catch (error) {
        if (!isFailing) logError(failure, error)
        isFailing = true
      }
      // It rejects only when the gateway stops.
      await sleep(UPKEEP_MS, undefined, { signal }).catch(() => undefined)
    }
  }
}

function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(new PawlError('aborted', 'the request was cancelled')))
    void promise.then(resolve, reject).finally(() => listener[Symbol.dispose]())
  })
}
