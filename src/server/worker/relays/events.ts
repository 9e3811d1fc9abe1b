// Copies a home's events to the cluster's streams, where the clients of every gateway follow them.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Assignment, EventStore, StoredEvent } from '../../../control/index.ts'
import { coalesce } from '../../../model/locks.ts'
import { outsideRequest } from '../../../model/request-context.ts'
import { logFault } from '../../../store/index.ts'
import type { Registry } from '../../../workspace/index.ts'

/** Events are gathered for a moment, so that a quick command's start and end share a transaction, after its answer. */
const GATHER_MS = 100
/** A client reloads its lists after an event, and those change with the push. So events wait for it, for so long. */
const PUSH_PATIENCE_MS = 1000
const RETRY_MS = 1000
const BATCH = 500
/** How many events may wait for PostgreSQL. Beyond that they are dropped, and clients are told of the gap. */
const MOST_WAITING = 2000

export class EventRelay {
  private readonly store: EventStore
  private readonly assignment: Assignment
  private readonly replication: Registry['replication']
  private readonly waiting: (StoredEvent | null)[] = []
  /** A batch that failed is sent again as it was, since it may have been stored after all. */
  private unconfirmed: { batch: string; events: (StoredEvent | null)[] } | undefined
  private timer: NodeJS.Timeout | undefined

  constructor(store: EventStore, assignment: Assignment, { eventBus, replication }: Registry) {
    this.replication = replication
    this.store = store
    this.assignment = assignment
    // The last worker may have ended with events that it had not sent.
    if (assignment.wasLost) this.add(null)
    eventBus.listen(({ id: _id, at, workspace: _workspace, ...body }, about) => this.add({ body, at, about }))
  }

  /** Sends the events that wait. If that fails, it is tried again later. */
  readonly flush = coalesce(async () => {
    const { store, assignment, waiting } = this
    try {
      while (this.unconfirmed || waiting.length > 0) {
        this.unconfirmed ??= { batch: randomUUID(), events: waiting.splice(0, BATCH) }
        // The pusher logs its own failures.
        await Promise.race([this.replication.pushed().catch(() => undefined), sleep(PUSH_PATIENCE_MS)])
        await store.append(assignment, assignment.tenant, this.unconfirmed.batch, this.unconfirmed.events)
        this.unconfirmed = undefined
      }
    } catch (error) {
      logFault('could not publish events', error)
      this.flushAfter(RETRY_MS)
    }
  })

  private add(event: StoredEvent | null): void {
    if (this.waiting.length >= MOST_WAITING) this.waiting.splice(0, Infinity, null)
    this.waiting.push(event)
    this.flushAfter(GATHER_MS)
  }

  private flushAfter(ms: number): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined
      void outsideRequest(this.flush)
    }, ms)
  }
}
