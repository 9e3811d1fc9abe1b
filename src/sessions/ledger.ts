// The ledger of a project's side effects, from all its workspaces. An entry is stored as unsettled before its side
// effect starts.

import { randomUUID } from 'node:crypto'
import { setTimeout } from 'node:timers/promises'
import { z } from 'zod'
import { vet } from '../blob/index.ts'
import { effectTables, only } from '../evidence/index.ts'
import { PawlError } from '../model/errors.ts'
import { hasConnected } from '../protocol/effects.ts'
import type { LedgerEntry, Settlement, Turn } from '../protocol/handoff.ts'
import * as shapes from '../protocol/shapes.ts'
import { rootOf } from '../review/index.ts'
import { captureChanges } from '../runtime/index.ts'
import { checkSettleable, type Outcome } from '../state/once.ts'
import type { Registry, Workspace } from '../workspace/index.ts'

const POLL_MS = 50
/** The result that is replayed in place of output that an export left out. */
const LEFT_BEHIND = { output: { stdout: '', stderr: '', cut: true } }

interface Entry extends LedgerEntry {
  attempt: string
  workspaceId: number
  /** The id of the workspace at the root of that workspace's tree of forks. */
  family: number
  /** The attempt was granted for a command that pawl runs. Until the entry has a `step`, nothing has happened. */
  isForCommand?: true | undefined
  /** `status` is final for this attempt, so the command's step need not be consulted again. */
  isConcluded?: true | undefined
}

type Result = Pick<Turn, 'value' | 'output'>
type Sharer = Parameters<typeof rootOf>[0]
/** A moment in a workspace, by `performance.now` and by the last event of its log. */
type Moment = { at: number; seq: number }
type Row = { key: string; status: Outcome['status']; body: string }

export class Ledger {
  private readonly registry: Registry
  /** Reference counts of the attempts whose program is still connected, or whose command this daemon waits for. */
  private readonly attended = new Map<string, number>()
  /** When each attended attempt began. */
  private readonly beginnings = new Map<string, Moment>()

  constructor(registry: Registry) {
    this.registry = registry
  }

  list(workspace: Workspace, which?: 'unfinished'): LedgerEntry[] {
    const sql = `SELECT key, status, body FROM ledger WHERE root = ? ${which ? "AND status = 'unsettled'" : ''} ORDER BY rowid`
    return this.registry.store.catalog.all<Row>(sql, rootOf(workspace)).map((row) => {
      const { key, status, startedAt, command, workspace: name, step, settledBy } = this.resolve(workspace, row)
      return { key, status, startedAt, command, workspace: name, step, settledBy }
    })
  }

  /**
   * Ends the steps of side effects whose supervisor has died. They would otherwise count as running until somebody used
   * their workspace again. Takes the workspace's lock itself.
   */
  async captureChanges(workspace: Workspace, key?: string): Promise<void> {
    const { registry } = this
    const keys = key === undefined ? this.list(workspace, 'unfinished').map((entry) => entry.key) : [key]
    for (const entry of keys.map((each) => this.find(workspace, each))) {
      if (entry?.status !== 'running' || entry.step === undefined || !registry.has(entry.workspaceId)) continue
      const place = registry.get(entry.workspaceId)
      const run = place.workingCopy?.channel.isOpen && place.workingCopy.steps.runs.get(entry.step)
      if (run && !run.ending) continue
      await place.withLock((locked) => captureChanges(locked)).catch((error) => place.removed || Promise.reject(error))
    }
  }

  /**
   * Asks to run the side effect `key`, first waiting for any attempt that is running. A granted attempt counts as
   * running until `gone` aborts. `earlier` is what the caller knows from a ledger of its own.
   */
  async take(
    workspace: Workspace,
    key: string,
    gone: AbortSignal,
    { earlier, forCommand }: { earlier: Turn | undefined; forCommand: boolean | undefined },
  ): Promise<Turn> {
    while (!gone.aborted && this.find(workspace, key)?.status === 'running') {
      await this.captureChanges(workspace, key)
      await setTimeout(POLL_MS)
    }
    if (gone.aborted) throw new PawlError('aborted', 'the client left')
    const fresh = { key, startedAt: new Date().toISOString(), ...placeOf(workspace) }
    const status = this.find(workspace, key)?.status
    if ((earlier?.status === 'done' && status !== 'done') || (earlier?.status === 'unsettled' && !status)) {
      const { attempt, value } = earlier
      this.keep(workspace, { ...fresh, status: earlier.status, attempt, isConcluded: true }, { value })
    }
    const known = this.find(workspace, key)
    if (known?.status === 'done') return { status: 'done', attempt: known.attempt, ...this.resultOf(workspace, key) }
    if (known?.status === 'unsettled') return { status: 'unsettled', attempt: known.attempt }
    const attempt = randomUUID()
    this.keep(workspace, { ...fresh, status: 'unsettled', attempt, isForCommand: forCommand || undefined })
    gone.addEventListener('abort', this.attend(attempt))
    return { status: 'granted', attempt }
  }

  /** Makes the attempt count as running until the returned function is called. */
  attend(attempt: string): () => void {
    const add = (amount: number): void => {
      const count = (this.attended.get(attempt) ?? 0) + amount
      if (count > 0) this.attended.set(attempt, count)
      else for (const known of [this.attended, this.beginnings]) known.delete(attempt)
    }
    add(1)
    return () => add(-1)
  }

  /** Marks the start of an attempt. Call it after a checkpoint, so that earlier connections are already in the log. */
  begin({ log }: Workspace, attempt: string): void {
    if (this.attended.has(attempt)) this.beginnings.set(attempt, { at: performance.now(), seq: log.lastSeq })
  }

  /**
   * Whether a step has connected to a server since the attempt began, or has sent data to a host on an older
   * connection. Also true if that is unknown, as for an attempt that an earlier daemon granted. Call after a
   * checkpoint.
   */
  mayHaveSent({ store, log, workingCopy }: Workspace, attempt: string, step: number): boolean {
    const beginning = this.beginnings.get(attempt)
    if (!beginning || (workingCopy?.steps.sentAt.get(step) ?? 0) > beginning.at) return true
    const events = log.family(step, new Map()).filter(({ seq }) => seq > beginning.seq)
    return (
      only(events, 'observed').some(({ dropped }) => dropped) ||
      effectTables(store, events).some((table) => hasConnected(table, 'ok'))
    )
  }

  /** Ties a granted attempt to the one command that uses it. */
  bind(workspace: Workspace, key: string, attempt: string, started: Pick<Entry, 'step' | 'command'>): void {
    const entry = this.find(workspace, key)
    if (entry?.attempt !== attempt || entry.status !== 'running' || entry.step !== undefined)
      throw new PawlError('conflict', `it is not this command's turn to run the effect ${key}`)
    this.keep(workspace, { ...entry, ...started, ...placeOf(workspace) })
  }

  /** Records an attempt's outcome. Only the first report counts, except that a later success overrides it. */
  report(workspace: Workspace, key: string, attempt: string, status: Outcome['status'], result?: Result): void {
    const entry = this.find(workspace, key)
    if (entry?.attempt === attempt && (status === 'done' || (entry.status !== 'done' && !entry.isConcluded)))
      this.keep(workspace, { ...entry, status, isConcluded: true }, result)
  }

  /** Marks an attempt as failed if its command never started, since the side effect cannot have happened. */
  withdraw(workspace: Workspace, key: string, attempt: string): void {
    if (this.find(workspace, key)?.step === undefined) this.report(workspace, key, attempt, 'failed')
  }

  settle(workspace: Workspace, key: string, as: Settlement, by: string, attempt?: string): void {
    const entry = this.find(workspace, key)
    if (attempt && (entry?.attempt !== attempt || entry.status !== 'unsettled')) return
    checkSettleable(key, entry?.status)
    if (entry)
      this.keep(workspace, { ...entry, status: as === 'done' ? 'done' : 'failed', settledBy: by, isConcluded: true })
  }

  /**
   * Serializes the ledger for an export, where a running side effect counts as unsettled. The commands and results of
   * unrelated workspaces are left out.
   */
  pack(workspace: Workspace): string {
    const entries = this.list(workspace).map((entry) =>
      this.find(workspace, entry.key)?.family === workspace.family
        ? { ...entry, result: this.resultOf(workspace, entry.key) }
        : { ...entry, command: undefined, result: LEFT_BEHIND },
    )
    return JSON.stringify(entries)
  }

  /**
   * Parses an export's ledger, and returns a function that stores its entries for the imported workspace. That function
   * returns the keys that can no longer run as a result. An import never frees a side effect to run again, and never
   * settles one.
   */
  unpack(json: Buffer): (sharer: Sharer) => string[] {
    const result = shapes.turn.pick({ value: true, output: true })
    const entries = vet(z.array(shapes.ledgerEntry.extend({ result })), json, 'its ledger')
    return (sharer) => {
      const { family } = sharer
      const added: string[] = []
      for (const { result: kept, ...entry } of entries) {
        const known = this.find(sharer, entry.key)
        if (known && (known.status !== 'failed' || entry.status === 'failed')) continue
        this.keep(sharer, { ...entry, attempt: randomUUID(), workspaceId: family, family, isConcluded: true }, kept)
        if (entry.status !== 'failed') added.push(entry.key)
      }
      return added
    }
  }

  private find(workspace: Sharer, key: string): Entry | undefined {
    const row = this.registry.store.catalog.get<Row>(
      'SELECT key, status, body FROM ledger WHERE root = ? AND key = ?',
      rootOf(workspace),
      key,
    )
    return row && this.resolve(workspace, row)
  }

  /**
   * Works out an entry's current status. A command can outlive a crash of the daemon, and its step then says how it
   * ended.
   */
  private resolve(workspace: Sharer, { key, status, body }: Row): Entry {
    const entry = { ...(JSON.parse(body) as Entry), key, status }
    const { registry } = this
    if (status !== 'unsettled' || entry.isConcluded) return entry
    if (this.attended.has(entry.attempt)) return { ...entry, status: 'running' }
    if (entry.step === undefined) return entry.isForCommand ? { ...entry, status: 'failed' } : entry
    const place = registry.has(entry.workspaceId) ? registry.get(entry.workspaceId) : undefined
    const log = (place ?? registry.removed.get(entry.workspaceId))?.log
    // If the daemon crashed before the step was stored, its number now belongs to another step.
    if (log?.started(entry.step)?.once !== key) return entry
    if (place?.settings.open.includes(entry.step)) return { ...entry, status: 'running' }
    const ended = log.firstOf(entry.step, 'ended')
    if (ended?.exitCode !== 0 || ended.cutOff) return entry
    const stdout = ended.output ? registry.store.readRecord(ended.output.record).toString('base64') : ''
    this.keep(
      workspace,
      { ...entry, status: 'done' },
      { output: { stdout, stderr: '', cut: Boolean(ended.output?.cut) } },
    )
    return { ...entry, status: 'done' }
  }

  private resultOf(workspace: Workspace, key: string): Result {
    const row = this.registry.store.catalog.get<{ result: string | null }>(
      'SELECT result FROM ledger WHERE root = ? AND key = ?',
      rootOf(workspace),
      key,
    )
    return JSON.parse(row?.result ?? '{}') as Result
  }

  private keep(sharer: Sharer, { key, status, ...body }: Entry, result?: Result): void {
    const { catalog } = this.registry.store
    const stored = [
      status === 'running' ? 'unsettled' : status,
      JSON.stringify(body),
      result ? JSON.stringify(result) : null,
    ]
    catalog.transaction(() =>
      catalog.run('INSERT OR REPLACE INTO ledger VALUES (?, ?, ?, ?, ?)', rootOf(sharer), key, ...stored),
    )
  }
}

function placeOf({ name, id, family }: Workspace): Pick<Entry, 'workspace' | 'workspaceId' | 'family'> {
  return { workspace: name, workspaceId: id, family }
}
