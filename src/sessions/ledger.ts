// The side effects of a project, whichever workspace they came from. An entry is stored as unsettled before its effect starts.

import { randomUUID } from 'node:crypto'
import { setTimeout } from 'node:timers/promises'
import { z } from 'zod'
import { PawlError } from '../model/errors.ts'
import type { LedgerEntry, Settlement, Turn } from '../protocol/handoff.ts'
import * as shapes from '../protocol/shapes.ts'
import { vet } from '../record/bundle/manifest.ts'
import { checkSettleable, type Outcome } from '../state/once.ts'
import { rootOf } from '../workspace/memory/provenance.ts'
import type { Registry } from '../workspace/registry.ts'
import type { Workspace } from '../workspace/workspace.ts'

const POLL_MS = 50

interface Entry extends LedgerEntry {
  attempt: string
  workspaceId: number
  /** The workspace from which that one's line of forks began. */
  family: number
  /** Its command's step has been looked at, and says no more than `status`. */
  isConcluded?: true | undefined
}

type Result = Pick<Turn, 'value' | 'output'>
type Sharer = Parameters<typeof rootOf>[0]
type Row = { key: string; status: Outcome['status']; body: string }

export class Ledger {
  private readonly registry: Registry
  /** The attempts whose program is still connected, or whose command this daemon is waiting for. */
  private readonly attended = new Map<string, number>()
  /** When each of those was granted, by `performance.now`. */
  private readonly grantedAt = new Map<string, number>()

  constructor(registry: Registry) {
    this.registry = registry
  }

  list(workspace: Workspace, only?: 'unfinished'): LedgerEntry[] {
    const sql = `SELECT key, status, body FROM ledger WHERE root = ? ${only ? "AND status = 'unsettled'" : ''} ORDER BY rowid`
    return this.registry.store.catalog.all<Row>(sql, rootOf(workspace)).map((row) => {
      const { key, status, startedAt, command, workspace: name, step, settledBy } = this.resolve(workspace, row)
      return { key, status, startedAt, command, workspace: name, step, settledBy }
    })
  }

  /** Waits while the effect runs. A turn that is granted counts as running until `gone`. `earlier` is what the caller knows. */
  async take(workspace: Workspace, key: string, gone: AbortSignal, earlier?: Turn): Promise<Turn> {
    while (!gone.aborted && this.find(workspace, key)?.status === 'running') await setTimeout(POLL_MS)
    if (gone.aborted) throw new PawlError('aborted', 'the client left')
    const fresh = { key, startedAt: new Date().toISOString(), ...placeOf(workspace) }
    if (earlier && earlier.status !== 'granted' && !this.find(workspace, key))
      this.keep(workspace, { ...fresh, status: earlier.status, attempt: earlier.attempt }, { value: earlier.value })
    const known = this.find(workspace, key)
    if (known?.status === 'done') return { status: 'done', attempt: known.attempt, ...this.resultOf(workspace, key) }
    if (known?.status === 'unsettled') return { status: 'unsettled', attempt: known.attempt }
    const attempt = randomUUID()
    this.keep(workspace, { ...fresh, status: 'unsettled', attempt })
    gone.addEventListener('abort', this.attend(attempt))
    this.grantedAt.set(attempt, performance.now())
    return { status: 'granted', attempt }
  }

  /** The attempt counts as running until the function that this gives is called. */
  attend(attempt: string): () => void {
    const add = (amount: number): void => {
      const count = (this.attended.get(attempt) ?? 0) + amount
      if (count > 0) this.attended.set(attempt, count)
      else for (const known of [this.attended, this.grantedAt]) known.delete(attempt)
    }
    add(1)
    return () => add(-1)
  }

  /** Whether data that was last sent at `sentAt` may be the attempt's. Of one that an earlier daemon granted, nothing is known. */
  mayHaveSent(attempt: string, sentAt: number | undefined): boolean {
    const grantedAt = this.grantedAt.get(attempt)
    return grantedAt === undefined || (sentAt !== undefined && sentAt > grantedAt)
  }

  /** Ties a turn to the one command that uses it. */
  bind(workspace: Workspace, key: string, attempt: string, started: Pick<Entry, 'step' | 'command'>): void {
    const entry = this.find(workspace, key)
    if (entry?.attempt !== attempt || entry.status !== 'running' || entry.step !== undefined)
      throw new PawlError('conflict', `it is not this command's turn to run the effect ${key}`)
    this.keep(workspace, { ...entry, ...started, ...placeOf(workspace) })
  }

  /** A late report of success is taken even over a settlement, since it knows better. */
  report(workspace: Workspace, key: string, attempt: string, status: Outcome['status'], result?: Result): void {
    const entry = this.find(workspace, key)
    if (entry?.attempt === attempt && (status === 'done' || (entry.status !== 'done' && !entry.settledBy)))
      this.keep(workspace, { ...entry, status, isConcluded: true }, result)
  }

  /** Its command never started, so the effect did not happen. */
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

  /** For an export. An effect that runs is unsettled there, and what other workspaces printed stays behind. */
  pack(workspace: Workspace): string {
    const resultOf = (key: string): Result =>
      this.find(workspace, key)?.family === workspace.family ? this.resultOf(workspace, key) : {}
    return JSON.stringify(this.list(workspace).map((entry) => ({ ...entry, result: resultOf(entry.key) })))
  }

  /** Gives the way to store them for a workspace that is imported. They never make an effect free to run again. */
  unpack(json: Buffer): (sharer: Sharer) => void {
    const result = shapes.turn.pick({ value: true, output: true })
    const entries = vet(z.array(shapes.ledgerEntry.extend({ result })), json, 'its ledger')
    return (sharer) => {
      const { family } = sharer
      for (const { result: kept, ...entry } of entries)
        if ((this.find(sharer, entry.key)?.status ?? 'failed') === 'failed')
          this.keep(sharer, { ...entry, attempt: randomUUID(), workspaceId: family, family, isConcluded: true }, kept)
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

  /** A command outlives a crash of the daemon, and then its step says how it ended. */
  private resolve(workspace: Sharer, { key, status, body }: Row): Entry {
    const entry = { ...(JSON.parse(body) as Entry), key, status }
    const { registry } = this
    if (status !== 'unsettled' || entry.isConcluded) return entry
    if (this.attended.has(entry.attempt)) return { ...entry, status: 'running' }
    if (entry.step === undefined || !registry.has(entry.workspaceId)) return entry
    const { log, settings } = registry.get(entry.workspaceId)
    if (settings.open.includes(entry.step)) return { ...entry, status: 'running' }
    const ended = log.started(entry.step)?.once === key ? log.firstOf(entry.step, 'ended') : undefined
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
