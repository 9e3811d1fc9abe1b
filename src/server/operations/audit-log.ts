// The audit log, in the catalog's table `audit`. An entry is written before its action starts, so the transaction that
// stores the action also flushes the entry: no crash can keep the one and lose the other. Only their age deletes entries,
// so no caller can push any out. `Refusals` and `ChangeLimit` bound how many a caller can add.
import { outsideRequest } from '../../model/request-context.ts'
import { DAY_MS } from '../../model/units.ts'
import type { AuditEntry } from '../../protocol/schemas/operations.ts'
import { type Catalog, logError } from '../../store/index.ts'

const KEPT_MS = 90 * DAY_MS
/** Each flush deletes at most this many old entries, so that it stays short. */
const EXPIRED_AT_ONCE = 1000
/** How many entries wait in memory while the catalog cannot be written. */
const MOST_WAITING = 10_000
const FLUSH_MS = 1000

/** An entry gets its id when it is first stored. */
export type Entry = Omit<AuditEntry, 'id'> & { id?: number }

interface Row {
  id: number
  tenant: string | null
  body: string
}

export interface AuditQuery {
  tenant?: string | undefined
  after?: number | undefined
  limit?: number | undefined
}

export class AuditLog {
  /** The number of entries that this daemon could not keep. */
  lost = 0
  private readonly catalog: Catalog
  private readonly waiting = new Set<Entry>()
  /** The lost entries that the log does not tell of yet. */
  private untold = 0
  private timer: NodeJS.Timeout | undefined
  private isFailing = false

  constructor(catalog: Catalog) {
    this.catalog = catalog
  }

  /**
   * Stores an entry, or what has changed in it. It never throws, because the requests that free space must work on a
   * full disk. The entry then waits in memory.
   */
  keep(entry: Entry): void {
    this.keepSoon(entry)
    if (this.catalog.isOpen && !this.isFailing) this.write(false)
  }

  /** As `keep`, but leaves the writing to the next flush. */
  keepSoon(entry: Entry): void {
    if (!this.catalog.isOpen) return
    if (this.waiting.size < MOST_WAITING || this.waiting.has(entry)) this.waiting.add(entry)
    else {
      this.untold++
      this.lost++
    }
    this.flushSoon()
  }

  /** Makes every entry so far durable. */
  flush(): void {
    clearTimeout(this.timer)
    this.timer = undefined
    if (this.catalog.isOpen) this.write(true)
    if (this.catalog.isOpen && this.isFailing) this.flushSoon()
  }

  /** Lists entries, oldest first: those that follow `after`, or else the latest. */
  list({ tenant, after, limit = 100 }: AuditQuery): AuditEntry[] {
    if (this.waiting.size > 0 && !this.isFailing) this.write(false)
    const ofTenant = tenant === undefined ? '' : 'AND tenant = ?'
    const sql = `SELECT * FROM audit WHERE id > ? ${ofTenant} ORDER BY id ${after === undefined ? 'DESC' : 'ASC'} LIMIT ?`
    return this.catalog
      .all<Row>(sql, after ?? 0, ...(tenant === undefined ? [] : [tenant]), limit)
      .map(({ id, body }): AuditEntry => ({ id, ...JSON.parse(body) }))
      .sort((a, b) => a.id - b.id)
  }

  private flushSoon(): void {
    this.timer ??= outsideRequest(() => setTimeout(() => this.flush(), FLUSH_MS).unref())
  }

  private write(durable: boolean): void {
    try {
      const entries = [...this.waiting, ...(this.untold > 0 ? [gap(this.untold)] : [])]
      const ids = this.catalog.transaction(() => {
        if (durable) this.expire()
        return entries.map((entry) => this.store(entry))
      }, durable)
      for (const [index, entry] of entries.entries()) entry.id = ids[index] ?? 0
      this.waiting.clear()
      this.untold = 0
      this.isFailing = false
    } catch (error) {
      if (!this.isFailing) logError('could not write the audit log', error)
      this.isFailing = true
    }
  }

  private store({ id, ...entry }: Entry): number {
    const values = [entry.tenant, JSON.stringify(entry)]
    if (id === undefined) return this.catalog.run('INSERT INTO audit (tenant, body) VALUES (?, ?)', ...values)
    this.catalog.run('UPDATE audit SET tenant = ?, body = ? WHERE id = ?', ...values, id)
    return id
  }

  private expire(): void {
    const oldest = `SELECT id FROM audit ORDER BY id LIMIT ${EXPIRED_AT_ONCE}`
    const sql = `DELETE FROM audit WHERE id IN (${oldest}) AND iif(json_valid(body), body ->> 'at', NULL) < ?`
    this.catalog.run(sql, new Date(Date.now() - KEPT_MS).toISOString())
  }
}

function gap(count: number): Entry {
  return { at: new Date().toISOString(), tenant: null, actor: null, action: 'lost', outcome: 'ok', count }
}
