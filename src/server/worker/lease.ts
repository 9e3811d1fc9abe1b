// Keeps a worker's row alive in PostgreSQL, and with it the lease on its home.
import type { Assignment, WorkerStore } from '../../control/index.ts'
import { outsideRequest } from '../../model/request-context.ts'
import { logFault } from '../../store/index.ts'
import type { Watchdog } from './watchdog.ts'

/** Several renewals in a row may fail before the lease runs out. */
const RENEWALS_PER_LEASE = 5
/** The worker counts on this share of a lease, so that its commands have ended before another worker can have the home. */
const TRUSTED_SHARE = 0.9

export class LeaseKeeper {
  /** Resolves when a gateway has given this worker a home. */
  readonly assigned: Promise<Assignment>
  /** Resolves when the lease has run out once. It can still be renewed, unless a gateway has ended it. */
  readonly lapsed: Promise<void>
  /** Resolves when a gateway has ended this worker. It can then publish nothing. */
  readonly ended: Promise<void>
  private readonly workers: WorkerStore
  private readonly id: string
  private readonly leaseMs: number
  private readonly watchdog: Watchdog
  private onAssignment: (assignment: Assignment) => void = () => undefined
  private onLapse: () => void = () => undefined
  private onEnd: () => void = () => undefined
  private readonly waiting: (() => void)[] = []
  private isAssigned = false
  private isStopped = false
  /** By `performance.now`. */
  private heldUntil = 0
  private expiry: NodeJS.Timeout | undefined

  constructor(workers: WorkerStore, id: string, leaseMs: number, watchdog: Watchdog) {
    this.workers = workers
    this.id = id
    this.leaseMs = leaseMs
    this.watchdog = watchdog
    this.assigned = new Promise((resolve) => (this.onAssignment = resolve))
    this.lapsed = new Promise((resolve) => (this.onLapse = resolve))
    this.ended = new Promise((resolve) => (this.onEnd = resolve))
  }

  /** This reads the clock, because a process that was suspended may get a request before its timers run. */
  get isHeld(): boolean {
    return performance.now() < this.heldUntil
  }

  start(): void {
    const renew = (): void => void outsideRequest(() => this.renew())
    this.workers.watch(this.id, renew)
    setInterval(renew, this.leaseMs / RENEWALS_PER_LEASE)
    renew()
  }

  /** Call before the worker ends its own row, so that this is not taken for the loss of the lease. */
  stop(): void {
    this.isStopped = true
  }

  async untilHeld(): Promise<void> {
    if (!this.isHeld) await new Promise<void>((resolve) => this.waiting.push(resolve))
  }

  /** Renewals may overlap, so that one on a dead connection does not hold up the next. */
  private async renew(): Promise<void> {
    if (this.isStopped) return
    const until = performance.now() + this.leaseMs * TRUSTED_SHARE
    const answer = await this.workers
      .renew(this.id, this.leaseMs)
      .catch((error) => logFault('could not renew the lease', error))
    if (answer === undefined || this.isStopped) return
    if (answer === 'ended') return this.onEnd()
    if (until > this.heldUntil) this.extend(until)
    if (answer === 'spare') return
    this.isAssigned = true
    this.onAssignment(answer)
  }

  private extend(until: number): void {
    const left = until - performance.now()
    this.heldUntil = until
    this.watchdog.allow(left)
    clearTimeout(this.expiry)
    this.expiry = setTimeout(() => this.isAssigned && this.onLapse(), left)
    if (left > 0) for (const resume of this.waiting.splice(0)) resume()
  }
}
