// The audit log, in the catalog's table `audit`. An entry is written before its action starts, so the transaction that
// stores the action also flushes the entry: no crash can keep the one and lose the other.
import { outsideRequest } from '../../model/request-context.ts'
import type { AuditEntry } from '../../protocol/schemas/operations.ts'
import { type Catalog, logError } from '../../store/index.ts'

const MOST_ENTRIES = 250_000
/** The share of the entries that goes at once when the log is full. */
const DROPPED_SHARE = 0.02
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
  /** The entries that this daemon deleted to make room, and those that it could not keep. */
  readonly missing = { dropped: 0, lost: 0 }
  private readonly catalog: Catalog
  private readonly mostEntries: number
  private readonly waiting = new Set<Entry>()
  /** The lost entries that the log does not tell of yet. */
  private untold = 0
  private count: number | undefined
  private timer: NodeJS.Timeout | undefined
  private isFailing = false

  constructor(catalog: Catalog, mostEntries = MOST_ENTRIES) {
    this.catalog = catalog
    this.mostEntries = mostEntries
  }

  /**
   * Stores an entry, or what has changed in it. It never throws, because the requests that free space must work on a
   * full disk. The entry then waits in memory.
   */
  keep(entry: Entry): void {
    if (!this.catalog.isOpen) return
    if (this.waiting.size < MOST_WAITING || this.waiting.has(entry)) this.waiting.add(entry)
    else {
      this.untold++
      this.missing.lost++
    }
    if (!this.isFailing) this.write(false)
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
      const entries = [...this.waiting, ...(this.untold > 0 ? [gap('lost', null, { count: this.untold })] : [])]
      this.count ??= this.catalog.get<{ count: number }>('SELECT count(*) AS count FROM audit')?.count ?? 0
      const ids = this.catalog.transaction(() => entries.map((entry) => this.store(entry)), durable)
      this.count += entries.filter(({ id }) => id === undefined).length
      for (const [index, entry] of entries.entries()) entry.id = ids[index] ?? 0
      this.waiting.clear()
      this.untold = 0
      if (this.count > this.mostEntries) this.makeRoom()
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

  /**
   * Deletes the oldest entries of the tenant that has the most, and says so in the log. Callers who were not identified
   * count as one tenant. So a flood of requests pushes out nobody else's entries.
   */
  private makeRoom(): void {
    const { catalog } = this
    const largest = 'SELECT tenant FROM audit GROUP BY tenant ORDER BY count(*) DESC LIMIT 1'
    const tenant = catalog.get<Pick<Row, 'tenant'>>(largest)?.tenant ?? null
    const oldest = 'SELECT id FROM audit WHERE tenant IS ? ORDER BY id LIMIT ?'
    const doomed = catalog.all<Pick<Row, 'id'>>(oldest, tenant, Math.ceil(this.mostEntries * DROPPED_SHARE) + 1)
    const through = doomed.at(-1)?.id ?? 0
    catalog.transaction(() => {
      catalog.run('DELETE FROM audit WHERE tenant IS ? AND id <= ?', tenant, through)
      this.store(gap('dropped', tenant, { count: doomed.length, through }))
    }, false)
    this.count = undefined
    this.missing.dropped += doomed.length
  }
}

function gap(action: 'dropped' | 'lost', tenant: string | null, subject: Record<string, number>): Entry {
  return { at: new Date().toISOString(), tenant, actor: null, action, subject, outcome: 'ok' }
}
