// The ledger of a project's side effects, from all its workspaces. An entry is stored as unsettled before its side
// effect starts.

import { randomUUID } from 'node:crypto'
import { setTimeout } from 'node:timers/promises'
import { z } from 'zod'
import { vet } from '../blob/index.ts'
import type { Attempt, Effect, EffectResult, LedgerStore } from '../control/index.ts'
import { effectTables, only } from '../evidence/index.ts'
import { PawlError } from '../model/errors.ts'
import { hasConnected } from '../protocol/effects.ts'
import type { LedgerEntry, Settlement, Turn } from '../protocol/handoff.ts'
import * as shapes from '../protocol/shapes.ts'
import { rootOf } from '../review/index.ts'
import { checkSettleable, type Outcome } from '../state/once.ts'
import type { Registry, Workspace } from '../workspace/index.ts'

const POLL_MS = 50
/** The result that is replayed in place of output that an export left out. */
const LEFT_BEHIND = { output: { stdout: '', stderr: '', cut: true } }

/** An effect with the status that this host sees. */
type Entry = Omit<Effect, 'status'> & Pick<LedgerEntry, 'status'>
type LedgerMember = Parameters<typeof rootOf>[0]
/** A moment in a workspace, by `performance.now` and by the last event of its log. */
type Moment = { at: number; seq: number }

export class Ledger {
  private readonly registry: Registry
  private readonly stored: LedgerStore
  /** Reference counts of the attempts whose program is still connected, or whose command this daemon waits for. */
  private readonly attended = new Map<string, number>()
  /** When each attended attempt began. */
  private readonly beginnings = new Map<string, Moment>()

  constructor(registry: Registry) {
    this.registry = registry
    this.stored = registry.control.ledger
  }

  async list(workspace: Workspace, which?: 'unfinished'): Promise<LedgerEntry[]> {
    const entries = await this.entries(workspace, which)
    // The number of a step that was lost with its machine now belongs to another step.
    const lost = new Set(
      [...new Set(entries.map(({ workspaceId }) => workspaceId))]
        .flatMap((id) => this.registry.evidence(id)?.log.ofType('lost') ?? [])
        .flatMap(({ effects }) => effects.map(({ attempt }) => attempt)),
    )
    return entries.map((entry) => toLedgerEntry(lost.has(entry.attempt) ? { ...entry, step: undefined } : entry))
  }

  /**
   * Ends the steps of side effects whose supervisor has died. They would otherwise count as running until somebody used
   * their workspace again. Takes the workspace's lock itself.
   */
  async endOrphanedSteps(workspace: Workspace, key?: string): Promise<void> {
    const { registry } = this
    const entries = key === undefined ? await this.entries(workspace, 'unfinished') : [await this.find(workspace, key)]
    for (const entry of entries) {
      if (entry?.status !== 'running' || entry.step === undefined || !registry.has(entry.workspaceId)) continue
      const place = registry.get(entry.workspaceId)
      const run = place.workingCopy?.channel.isOpen && place.workingCopy.steps.runs.get(entry.step)
      if (run && !run.ending) continue
      await place.lockAndCapture().catch((error) => place.removed || Promise.reject(error))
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
    const root = rootOf(workspace)
    this.registry.projects.noteEffects(workspace.project)
    while (!gone.aborted) {
      if ((await this.find(workspace, key))?.status === 'running') {
        await this.endOrphanedSteps(workspace, key)
        await setTimeout(POLL_MS)
        continue
      }
      const attempt = randomUUID()
      const fresh = { key, attempt, startedAt: new Date().toISOString(), ...placeOf(workspace) }
      // The attempt is attended before it is stored, or another caller could take it for one that was cut off.
      const leave = this.attend(attempt)
      const known = await this.stored
        .start(root, { ...fresh, isForCommand: forCommand || undefined }, earlier)
        .catch((error) => {
          leave()
          throw error
        })
      if (known.attempt === attempt && !gone.aborted) {
        gone.addEventListener('abort', leave)
        return { status: 'granted', attempt }
      }
      await (known.attempt === attempt ? this.withdraw(workspace, key, attempt) : Promise.resolve()).finally(leave)
      if (known.status === 'done') return { status: 'done', attempt: known.attempt, ...known.result }
      const now = await this.resolve(root, known)
      if (now.status === 'unsettled') return { status: 'unsettled', attempt: now.attempt }
    }
    throw new PawlError('aborted', 'the client left')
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
    if (!beginning || workingCopy?.steps.mayHaveSent(step, beginning.at)) return true
    const events = log.family(step, new Map()).filter(({ seq }) => seq > beginning.seq)
    return (
      only(events, 'observed').some(({ dropped }) => dropped) ||
      effectTables(store, events).some((table) => hasConnected(table, 'ok'))
    )
  }

  /** Ties a granted attempt to the one command that uses it. */
  async bind(
    workspace: Workspace,
    key: string,
    attempt: string,
    started: Pick<Entry, 'step' | 'command'>,
  ): Promise<void> {
    if (!(await this.stored.bind(attemptAt(workspace, key, attempt), { ...started, ...placeOf(workspace) })))
      throw new PawlError('conflict', `it is not this command's turn to run the effect ${key}`)
  }

  /** Records an attempt's outcome. Only the first report counts, except that a later success overrides it. */
  report(
    workspace: Workspace,
    key: string,
    attempt: string,
    status: Outcome['status'],
    result?: EffectResult,
  ): Promise<void> {
    return this.stored.report(attemptAt(workspace, key, attempt), status, result)
  }

  /** Marks an attempt as failed if its command never started, since the side effect cannot have happened. */
  withdraw(workspace: Workspace, key: string, attempt: string): Promise<void> {
    return this.stored.withdraw(attemptAt(workspace, key, attempt))
  }

  async settle(workspace: Workspace, key: string, as: Settlement, by: string, attempt?: string): Promise<void> {
    const to = as === 'done' ? 'done' : 'failed'
    // If the effect changes before the verdict is stored, the control plane refuses, and it is judged again.
    for (;;) {
      const entry = await this.find(workspace, key)
      if (attempt && (entry?.attempt !== attempt || entry.status !== 'unsettled')) return
      checkSettleable(key, entry?.status)
      if (!entry || (await this.stored.settle(attemptAt(workspace, key, entry.attempt), storedStatus(entry), to, by)))
        return
    }
  }

  /**
   * Serializes the ledger for an export, where a running side effect counts as unsettled. The commands and results of
   * unrelated workspaces are left out.
   */
  async pack(workspace: Workspace): Promise<string> {
    const packed = (await this.entries(workspace)).map(async (entry) =>
      entry.family === workspace.family
        ? { ...toLedgerEntry(entry), result: (await this.stored.find(rootOf(workspace), entry.key))?.result ?? {} }
        : { ...toLedgerEntry(entry), command: undefined, result: LEFT_BEHIND },
    )
    return JSON.stringify(await Promise.all(packed))
  }

  /**
   * Parses an export's ledger, and returns a function that stores its entries for the imported workspace. That function
   * returns the keys that can no longer run as a result. An import never frees a side effect to run again, and never
   * settles one.
   */
  unpack(json: Buffer): (member: LedgerMember) => Promise<string[]> {
    const result = shapes.turn.pick({ value: true, output: true })
    const entries = vet(z.array(shapes.ledgerEntry.extend({ result })), json, 'its ledger')
    return async (member) => {
      if (entries.length === 0) return []
      const { project, family } = member
      this.registry.projects.noteEffects(project)
      // Resolving the open attempts stores which of them have failed.
      await this.entries(member, 'unfinished')
      const own = { workspaceId: family, family, isConcluded: true } as const
      const effects = entries.map((entry) => ({ ...entry, ...own, status: storedStatus(entry), attempt: randomUUID() }))
      return this.stored.import(rootOf(member), effects)
    }
  }

  private async entries(member: LedgerMember, which?: 'unfinished'): Promise<Entry[]> {
    const root = rootOf(member)
    const effects = await this.stored.list(root, which && 'unsettled')
    return Promise.all(effects.map((effect) => this.resolve(root, effect)))
  }

  private async find(member: LedgerMember, key: string): Promise<Entry | undefined> {
    const root = rootOf(member)
    const effect = await this.stored.find(root, key)
    return effect && this.resolve(root, effect)
  }

  /** Works out an effect's current status, and stores the outcome of an attempt that nobody is left to report. */
  private async resolve(root: string, effect: Effect): Promise<Entry> {
    const { key, attempt, status, step } = effect
    if (status !== 'unsettled' || effect.isConcluded) return effect
    const outcome = this.attended.has(attempt) ? 'running' : this.outcomeOfStep(effect)
    if (outcome === 'running') return { ...effect, status: 'running' }
    if (outcome) await this.stored.report({ root, key, attempt }, 'done', outcome)
    else if (step === undefined && effect.isForCommand) await this.stored.withdraw({ root, key, attempt })
    // The attempt may also have been reported, or tied to a command, since `effect` was read.
    const now = (await this.stored.find(root, key)) ?? effect
    return now.attempt === attempt && now.step === step ? now : this.resolve(root, now)
  }

  /**
   * A command can outlive a crash of the daemon, and its step then says how it ended. Returns the result if it
   * succeeded, and undefined if it failed or is unknown.
   */
  private outcomeOfStep({ key, step, workspaceId }: Effect): EffectResult | 'running' | undefined {
    if (step === undefined) return undefined
    const { registry } = this
    const place = registry.has(workspaceId) ? registry.get(workspaceId) : undefined
    const log = (place ?? registry.removed.get(workspaceId))?.log
    // If the daemon crashed before the step was stored, its number now belongs to another step.
    if (log?.started(step)?.once !== key) return undefined
    if (place?.workingState.open.includes(step)) return 'running'
    const ended = log.firstOf(step, 'ended')
    if (ended?.exitCode !== 0 || ended.cutOff) return undefined
    const stdout = ended.output ? registry.store.readRecord(ended.output.record).toString('base64') : ''
    return { output: { stdout, stderr: '', cut: Boolean(ended.output?.cut) } }
  }
}

function toLedgerEntry({ key, status, startedAt, command, workspace, step, settledBy }: Entry): LedgerEntry {
  return { key, status, startedAt, command, workspace, step, settledBy }
}

function storedStatus({ status }: Pick<Entry, 'status'>): Effect['status'] {
  return status === 'running' ? 'unsettled' : status
}

function attemptAt(member: LedgerMember, key: string, attempt: string): Attempt {
  return { root: rootOf(member), key, attempt }
}

function placeOf({ name, id, family }: Workspace): Pick<Entry, 'workspace' | 'workspaceId' | 'family'> {
  return { workspace: name, workspaceId: id, family }
}
