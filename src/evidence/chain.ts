// Makes a log tamper-evident: each event's hash covers the one before, and the last hash is signed. Anyone who alters
// an event can recompute the hashes, so each event also has a keyed seal, which shows which one was altered.
// A signature covers the workspace's global id, so it can be checked in any store. Seals cover the numeric id, so that
// within one store no log can pass for another's.
import type { LogHead } from '../protocol/record.ts'
import { fingerprintOf, isSignedBy, type Store } from '../store/index.ts'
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

interface Head extends Position {
  global_id: string
  signature: string
  /** The signer's public key. It is null, as is the seal, for a head of format 5. */
  key: string | null
  seal: string | null
}

interface Fault {
  problem: string
  /** The log is not known to be altered, but the store's key is not the one that sealed it. */
  hasOtherKey?: true
}

const START: Position = { seq: 0, hash: '' }

export class Chain {
  private readonly store: Store
  private readonly workspace: number
  private readonly globalId: string | undefined
  /** The head that this object last signed or checked, whose signature need not be verified again. */
  private trusted = ''

  /** `globalId` is needed only to append. */
  constructor(store: Store, workspace: number, globalId?: string) {
    this.globalId = globalId
    this.store = store
    this.workspace = workspace
  }

  get head(): LogHead {
    const { seq = 0, hash = '', key } = this.storedHead() ?? {}
    return { events: seq, hash, key: key ? fingerprintOf(key) : this.store.key.fingerprint }
  }

  /**
   * Appends events and signs the new head. Call it inside a transaction. The chain continues from the signed head, so
   * that a new signature cannot hide lost events.
   */
  append(events: [step: number, event: Event][]): void {
    const { catalog } = this.store
    if (!this.globalId) throw new Error('a log needs its global id to be appended to')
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
    this.sign({ seq, hash }, this.globalId)
  }

  /** Signs a head of format 5 again over the global id. A head whose old signature does not hold is left as it is. */
  upgradeHead(): void {
    const head = this.storedHead()
    if (head?.key === null && this.isSigned(head)) this.sign(head, head.global_id)
  }

  /**
   * Verifies the log. `problem` names the first event that differs from what was written. A log that was copied from
   * another store passes only if `origin` gives the global id that it should have, and the public key to trust for it.
   */
  verify(origin?: { globalId: string; key: string }): { events: number } & Partial<Fault> {
    return this.store.catalog.snapshot(() => {
      const [rows, head] = [this.rows(), this.storedHead()]
      const { publicKey } = this.store.key
      if (origin && head?.key === origin.key && head.global_id === origin.globalId && isWhole(rows, head))
        return { events: rows.length }
      if (head?.key && head.key !== publicKey && isWhole(rows, head)) {
        const problem = `the log was signed with another key, ${fingerprintOf(head.key)}`
        return { events: rows.length, problem, hasOtherKey: true }
      }
      return { events: rows.length, ...this.firstFault(rows, head) }
    })
  }

  private firstFault(rows: Row[], head: Head | undefined): Fault | undefined {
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
    return this.store.catalog.get('SELECT * FROM heads WHERE workspace = ?', this.workspace)
  }

  private seal({ seq, step, type, body }: Entry): string {
    return this.store.key.seal(`${this.workspace} ${seq} ${step} ${type} ${body}`)
  }

  private sign({ seq, hash }: Position, globalId: string): void {
    const { catalog, key } = this.store
    const statement = statementOf({ seq, hash, global_id: globalId, key: key.publicKey })
    const signature = key.sign(statement)
    const values = [this.workspace, seq, hash, signature, globalId, key.publicKey, this.sealOfHead(statement)]
    catalog.run('REPLACE INTO heads VALUES (?, ?, ?, ?, ?, ?, ?)', ...values)
    this.trusted = `${statement} ${signature}`
  }

  /** Ties a head to the numeric id. Forks that are made together start with the same events, and so the same hash. */
  private sealOfHead(statement: string): string {
    return this.store.key.seal(`head ${this.workspace} ${statement}`)
  }

  /** Whether this store's own key signed the head for this workspace. */
  private isSigned(head: Head): boolean {
    const { publicKey } = this.store.key
    if (head.key === null)
      return isSignedBy(publicKey, `pawl log 1 ${this.workspace} ${head.seq} ${head.hash}`, head.signature)
    const statement = statementOf(head)
    if (this.trusted === `${statement} ${head.signature}`) return true
    return (
      head.global_id === (this.globalId ?? head.global_id) &&
      head.seal === this.sealOfHead(statement) &&
      isSignedBy(publicKey, statement, head.signature)
    )
  }
}

function statementOf({ global_id, key, seq, hash }: Omit<Head, 'signature' | 'seal'>): string {
  return `pawl log 2 ${global_id} ${key} ${seq} ${hash}`
}

/** Whether the events are exactly those that the key which the head names has signed, and none marks earlier damage. */
function isWhole(rows: Row[], head: Head): boolean {
  let hash = ''
  for (const [at, row] of rows.entries()) {
    hash = link(hash, row)
    if (row.seq !== at + 1 || row.hash !== hash || row.type === 'broken') return false
  }
  return head.seq === rows.length && head.hash === hash && isSignedBy(head.key ?? '', statementOf(head), head.signature)
}

function link(previous: string, { seq, step, type, body }: Entry): string {
  return sha256(`${previous} ${seq} ${step} ${type} ${body}`)
}
