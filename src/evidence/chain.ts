// Makes a log tamper-evident: each event's hash covers the one before, and the last hash is signed. Anyone who alters
// an event can recompute the hashes, so each event also has a keyed seal, which shows which one was altered.
import type { LogHead } from '../protocol/record.ts'
import { isSignedBy, type Store } from '../store/index.ts'
import { sha256 } from '../tree/content.ts'
import type { Event } from './events.ts'

export interface Row {
  seq: number
  step: number
  type: string
  body: string
  hash: string
  seal: string
}

type Entry = Pick<Row, 'seq' | 'step' | 'type' | 'body'>
type Position = Pick<Row, 'seq' | 'hash'>
type Head = Position & { signature: string }

interface Fault {
  problem: string
  /** The log is not known to be altered, but the store's key is not the one that sealed it. */
  hasOtherKey?: true
}

const START: Position = { seq: 0, hash: '' }

export class Chain {
  private readonly store: Store
  private readonly workspace: number
  /** The head that this object last signed or checked, whose signature need not be verified again. */
  private trusted = ''

  constructor(store: Store, workspace: number) {
    this.store = store
    this.workspace = workspace
  }

  get head(): LogHead {
    const { seq = 0, hash = '' } = this.storedHead() ?? {}
    return { events: seq, hash, key: this.store.key.fingerprint }
  }

  /**
   * Appends events and signs the new head. Call it inside a transaction. The chain continues from the signed head, so
   * that a new signature cannot hide lost events.
   */
  append(events: [step: number, event: Event][]): void {
    const { catalog } = this.store
    const head = this.storedHead()
    const sql = 'SELECT seq, step, hash FROM events WHERE workspace = ? ORDER BY seq DESC LIMIT 1'
    const last = catalog.get<Position & { step: number }>(sql, this.workspace)
    const isSound = head ? this.isSigned(head) && head.seq >= (last?.seq ?? 0) : !last
    let { seq, hash } = (isSound ? head : last) ?? START
    const mark: typeof events = isSound ? [] : [[last?.step ?? 0, { type: 'broken' }]]
    for (const [step, event] of [...mark, ...events]) {
      const entry = { seq: ++seq, step, type: event.type, body: JSON.stringify(event) }
      hash = link(hash, entry)
      const values = [this.workspace, seq, step, entry.type, entry.body, hash, this.seal(entry)]
      catalog.run('INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)', ...values)
    }
    this.sign({ seq, hash })
  }

  /** Verifies the log. `problem` names the first event that differs from what was written. */
  verify(): { events: number } & Partial<Fault> {
    return this.store.catalog.snapshot(() => {
      const rows = this.rows()
      return { events: rows.length, ...this.firstFault(rows) }
    })
  }

  private firstFault(rows: Row[]): Fault | undefined {
    const head = this.storedHead()
    let hash = ''
    for (const [at, row] of rows.entries()) {
      hash = link(hash, row)
      const where = `event ${at + 1}, in step ${row.step}`
      if (row.seq !== at + 1 || row.seal !== this.seal(row) || row.hash !== hash) {
        if (this.store.key.isForeign(row.seal))
          return { problem: `the log was sealed with another key at ${where}`, hasOtherKey: true }
        return { problem: `the log was altered at ${where}: ${this.whatHappened(rows, at + 1, row, head?.seq ?? 0)}` }
      }
      if (row.type === 'broken') return { problem: `the log's head was forged or missing before ${where}` }
    }
    const missing = `the end of the log is missing: event ${rows.length + 1}`
    if (!head || !this.isSigned(head))
      return { problem: `${missing} may have been removed, as the head's signature does not hold` }
    if (head.seq > rows.length) return { problem: `${missing} was removed, of ${head.seq}` }
    return head.hash === hash ? undefined : { problem: `the log's signed head is not its last event, ${rows.length}` }
  }

  /** Works out how the log was altered, given that `found` stands where event `seq` should. */
  private whatHappened(rows: Row[], seq: number, found: Row, signed: number): string {
    const belongsHere = (row: Row): boolean => [row.seal, found.seal].includes(this.seal({ ...row, seq }))
    const moved = rows.find((row) => row.seq !== seq && belongsHere(row))
    if (moved) return `it was reordered, and now stands at ${moved.seq}`
    for (let later = seq + 1; later <= Math.max(signed, found.seq); later++)
      if (found.seal === this.seal({ ...found, seq: later })) return 'it was removed'
    if (found.seq > seq) return 'it was removed'
    return seq > signed && signed > 0 ? 'it was added' : 'it was changed'
  }

  private rows(): Row[] {
    return this.store.catalog.all('SELECT * FROM events WHERE workspace = ? ORDER BY seq', this.workspace)
  }

  private storedHead(): Head | undefined {
    return this.store.catalog.get('SELECT seq, hash, signature FROM heads WHERE workspace = ?', this.workspace)
  }

  private seal({ seq, step, type, body }: Entry): string {
    return this.store.key.seal(`${this.workspace} ${seq} ${step} ${type} ${body}`)
  }

  private statement({ seq, hash }: Position): string {
    return `pawl log 1 ${this.workspace} ${seq} ${hash}`
  }

  private sign(position: Position): void {
    const { catalog, key } = this.store
    const signature = key.sign(this.statement(position))
    catalog.run('REPLACE INTO heads VALUES (?, ?, ?, ?)', this.workspace, position.seq, position.hash, signature)
    this.trusted = `${this.statement(position)} ${signature}`
  }

  private isSigned(head: Head): boolean {
    const statement = this.statement(head)
    return (
      this.trusted === `${statement} ${head.signature}` ||
      isSignedBy(this.store.key.publicKey, statement, head.signature)
    )
  }
}

function link(previous: string, { seq, step, type, body }: Entry): string {
  return sha256(`${previous} ${seq} ${step} ${type} ${body}`)
}
