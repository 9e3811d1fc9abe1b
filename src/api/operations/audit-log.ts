// The audit log. Entries go to the control plane at once, and wait in memory while that cannot be written. `Refusals`
// and `ChangeLimit` bound how many a caller can add.
import type { AuditQuery, AuditStore, NewAuditEntry } from '../../control/index.ts'
import { outsideRequest } from '../../model/request-context.ts'
import type { AuditEntry } from '../../protocol/schemas/operations.ts'
import { logError } from '../../system/index.ts'

const MOST_WAITING = 10_000
const FLUSH_MS = 1000

export class AuditLog {
  /** The number of entries that this process could not keep. */
  lost = 0
  private readonly store: AuditStore
  private readonly waiting = new Set<NewAuditEntry>()
  /** The lost entries that the log does not tell of yet. */
  private untold = 0
  private timer: NodeJS.Timeout | undefined
  private isFailing = false

  constructor(store: AuditStore) {
    this.store = store
  }

  /**
   * Stores an entry, or what has changed in it. It never throws, because the requests that free space must work on a
   * full disk. The entry then waits in memory.
   */
  keep(entry: NewAuditEntry): void {
    this.keepSoon(entry)
    if (!this.isFailing) void this.write(false)
  }

  /** As `keep`, but leaves the writing to the next flush. */
  keepSoon(entry: NewAuditEntry): void {
    if (this.waiting.size < MOST_WAITING || this.waiting.has(entry)) this.waiting.add(entry)
    else {
      this.untold++
      this.lost++
    }
    this.flushSoon()
  }

  /** Makes every entry so far durable. It never throws: after a failure it tries again by itself. */
  flush(): Promise<void> {
    clearTimeout(this.timer)
    this.timer = undefined
    return this.write(true)
  }

  /** Lists entries, oldest first: those that follow `after`, or else the latest. */
  async list({ tenant, after, limit = 100 }: AuditQuery): Promise<AuditEntry[]> {
    if (!this.isFailing) await this.write(false)
    return this.store.list({ tenant, after, limit })
  }

  private flushSoon(): void {
    this.timer ??= outsideRequest(() => setTimeout(() => this.flush(), FLUSH_MS).unref())
  }

  private async write(isFlush: boolean): Promise<void> {
    const [entries, untold] = [[...this.waiting], this.untold]
    this.waiting.clear()
    this.untold = 0
    try {
      await this.store.write(untold > 0 ? [...entries, gap(untold)] : entries, isFlush)
      this.isFailing = false
    } catch (error) {
      if (!this.isFailing) logError('could not write the audit log', error)
      this.isFailing = true
      this.untold += untold
      for (const entry of entries) this.keepSoon(entry)
      this.flushSoon()
    }
  }
}

function gap(count: number): NewAuditEntry {
  return { at: new Date().toISOString(), tenant: null, actor: null, action: 'lost', outcome: 'ok', count }
}
