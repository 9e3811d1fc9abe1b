// Commands that start on a schedule or on a request.

import { setTimeout as sleep } from 'node:timers/promises'
import { Cron } from 'croner'
import { hostEnvironment } from '../access/index.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { beyondLimit, TRIGGERED_AT_ONCE, TRIGGERS } from '../model/limits.ts'
import { Mutex } from '../model/locks.ts'
import { LOCAL_TENANT } from '../model/names.ts'
import { noteWorkspace, outsideRequest } from '../model/request-context.ts'
import type { Role } from '../model/roles.ts'
import { count, HOUR_MS } from '../model/units.ts'
import type { Trigger } from '../protocol/live.ts'
import { logFault, loggedUnlessGone } from '../store/index.ts'
import type { Registry, TriggerRow, Workspace } from '../workspace/index.ts'
import { feed } from './files/helpers.ts'
import { DETACHED, type Launcher } from './run.ts'

export interface StoredTrigger extends Omit<Trigger, 'id' | 'nextAt' | 'url' | 'secret'> {
  cwd?: string | undefined
  timeoutSeconds?: number | undefined
  /** Who added the trigger. Its commands run as them, and only while `token`, if it has one, is valid. */
  actor: string
  role: Role
  token?: number | undefined
  /** For a webhook, the host name in its URL. */
  host?: string | undefined
  /** When the trigger was added, or was last due. */
  since: string
  /** The trigger's latest steps, and the ids of its latest webhook deliveries. */
  steps?: number[]
  deliveries?: string[]
}

export type KnownTrigger = StoredTrigger & { id: number; workspace: number }

const DELIVERIES_KEPT = 200
const PUSH_RETRY_MS = 1000

export class Triggers {
  private readonly registry: Registry
  private readonly isValid: (token: number) => Promise<boolean>
  private readonly launcher: Launcher
  private readonly locks = new Map<number, Mutex>()
  private readonly schedules = new Map<number, Cron>()
  private ticking = 0
  private isStopped = false

  constructor(registry: Registry, isValid: (token: number) => Promise<boolean>, launcher: Launcher) {
    this.launcher = launcher
    this.registry = registry
    this.isValid = isValid
  }

  /** Starts all schedules. One that came due while no daemon ran fires once. */
  start(): void {
    for (const trigger of this.all()) {
      const missed = this.schedule(trigger)?.nextRun(new Date(trigger.since))
      if (missed && missed.getTime() < Date.now()) void this.tick(trigger.id)
    }
  }

  /** Starts the schedules of a workspace whose removal was undone. */
  resume(workspace: Workspace): void {
    for (const trigger of this.of(workspace)) if (!this.schedules.has(trigger.id)) this.schedule(trigger)
  }

  stop(): void {
    this.isStopped = true
    for (const schedule of this.schedules.values()) schedule.stop()
  }

  /** Without a `clusterId`, the trigger gets its id from the catalog. */
  add(workspace: Workspace, given: Omit<StoredTrigger, 'since'>, clusterId?: number): KnownTrigger {
    if (given.cron !== undefined) checkSchedule(given.cron)
    if (this.of(workspace).length >= TRIGGERS)
      throw beyondLimit(
        `a workspace can have ${count(TRIGGERS, 'trigger')}`,
        prose`remove one with ${cli`trigger rm ID`}`,
      )
    const stored = { ...given, since: new Date().toISOString() }
    const id = this.registry.triggerTable.insert(workspace, JSON.stringify(stored), clusterId)
    const trigger = { ...stored, id, workspace: workspace.id }
    this.schedule(trigger)
    return trigger
  }

  all(): KnownTrigger[] {
    return this.registry.triggerTable.all().map(fromRow)
  }

  of(workspace: Workspace): KnownTrigger[] {
    return this.registry.triggerTable.of(workspace.id).map(fromRow)
  }

  find(id: number): KnownTrigger | undefined {
    const row = this.registry.triggerTable.get(id)
    return row && fromRow(row)
  }

  at(host: string): KnownTrigger | undefined {
    const row = this.registry.triggerTable.at(host)
    return row && fromRow(row)
  }

  get hosts(): string[] {
    return this.all().flatMap(({ host }) => host ?? [])
  }

  /** Each schedule's first time that has not fired yet. It can be in the past. */
  get dueTimes(): string[] {
    return this.all().flatMap((trigger) => dueAt(trigger)?.toISOString() ?? [])
  }

  /** Whether a scheduled time has come, and its command has not started yet. */
  get areStarting(): boolean {
    return this.ticking > 0
  }

  nextAt(id: number): string | undefined {
    return this.schedules.get(id)?.nextRun()?.toISOString()
  }

  remove(id: number): void {
    this.registry.triggerTable.delete(id)
    this.schedules.get(id)?.stop()
    this.schedules.delete(id)
    this.locks.delete(id)
  }

  /** Starts the trigger's command and returns its step. A delivery with an id that was seen before starts nothing. */
  fire(id: number, delivery?: { id: string | undefined; body: Buffer }): Promise<number | undefined> {
    const lock = this.locks.get(id) ?? new Mutex()
    this.locks.set(id, lock)
    return lock.run(async () => {
      const trigger = this.find(id)
      if (!trigger) throw new PawlError('not-found', 'the trigger was removed')
      noteWorkspace(this.registry.get(trigger.workspace))
      const { deliveries = [] } = trigger
      if (delivery?.id !== undefined && deliveries.includes(delivery.id)) return undefined
      try {
        const steps = await this.launch(trigger, delivery?.body)
        const seen = delivery?.id === undefined ? deliveries : [...deliveries, delivery.id].slice(-DELIVERIES_KEPT)
        this.update(id, { steps, lastStep: steps.at(-1), deliveries: seen, problem: undefined })
        return steps.at(-1)
      } catch (error) {
        this.update(id, { problem: toPawlError(error).message })
        throw error
      }
    })
  }

  /** Starts the command. Returns the trigger's running steps, with the new one last. */
  private async launch(trigger: KnownTrigger, input: Buffer | undefined): Promise<number[]> {
    const { id, kind, actor, role, token, command, cwd, timeoutSeconds, steps = [] } = trigger
    if (token !== undefined && !(await this.isValid(token)))
      throw new PawlError('unauthorized', 'the token that added this trigger has ended')
    const workspace = this.registry.get(trigger.workspace)
    await workspace.lockAndCapture()
    const running = steps.filter((step) => workspace.workingState.open.includes(step))
    if (running.length >= (kind === 'cron' ? 1 : TRIGGERED_AT_ONCE))
      throw new PawlError('unavailable', `it is still running, as step ${running.join(', ')}`)
    const caller = {
      actor,
      role,
      trigger: kind,
      triggerId: id,
      unattended: true,
      isScoped: token !== undefined || workspace.tenant !== LOCAL_TENANT,
      host: hostEnvironment(workspace),
    }
    const streams = { ...DETACHED.streams, stdin: input ? 'pipe' : 'none' } as const
    const { step, workingCopy } = await this.launcher(workspace, caller, {
      ...DETACHED,
      streams,
      command,
      cwd,
      timeoutSeconds,
    })
    if (input)
      feed(workingCopy, step, [input]).catch(loggedUnlessGone('could not send a delivery to its command', workspace))
    return [...running, step]
  }

  private schedule({ id, cron }: KnownTrigger): Cron | undefined {
    if (cron !== undefined)
      this.schedules.set(id, new Cron(cron, { protect: true }, () => outsideRequest(() => this.tick(id))))
    return this.schedules.get(id)
  }

  private async tick(id: number): Promise<void> {
    this.ticking++
    try {
      // The trigger was deleted along with its workspace.
      const trigger = this.find(id)
      if (!trigger) return this.remove(id)
      noteWorkspace(this.registry.get(trigger.workspace))
      if (!hasFired(trigger) && (await this.claimTime(trigger))) await this.fire(id)
    } catch (error) {
      // `fire` has stored the error as the trigger's `problem`, which its listing shows.
      logFault('a scheduled trigger failed', error)
    } finally {
      this.ticking--
    }
  }

  /**
   * Records that the time which has come is dealt with. In a cluster, it waits until that would survive this machine, so
   * that no other fires the same time. If the daemon stops first, it leaves the time to the next one, and returns false.
   */
  private async claimTime({ id, since }: KnownTrigger): Promise<boolean> {
    this.update(id, { since: new Date().toISOString() })
    while (!this.isStopped) {
      try {
        await this.registry.replication.pushed()
        if (!this.isStopped) return true
      } catch (error) {
        this.update(id, { problem: toPawlError(error).message })
        await sleep(PUSH_RETRY_MS)
      }
    }
    this.update(id, { since })
    return false
  }

  private update(id: number, changes: Partial<StoredTrigger>): void {
    const body = JSON.stringify({ ...this.find(id), ...changes, id: undefined, workspace: undefined })
    this.registry.triggerTable.update(id, body)
  }
}

function fromRow({ body, ...row }: TriggerRow): KnownTrigger {
  return { ...(JSON.parse(body) as StoredTrigger), ...row }
}

function dueAt({ cron, since }: KnownTrigger): Date | null {
  return cron === undefined ? null : new Cron(cron).nextRun(new Date(since))
}

/** A time can come twice, as on a machine whose clock is behind the last one's. An hour or more means a wrong clock. */
function hasFired(trigger: KnownTrigger): boolean {
  const now = Date.now()
  return Number(dueAt(trigger)) > now && Date.parse(trigger.since) < now + HOUR_MS
}

function checkSchedule(cron: string): void {
  const hint = 'write minute, hour, day, month and weekday, as in `*/15 * * * *`; a sixth field in front is seconds'
  let next: Date | null
  try {
    next = new Cron(cron).nextRun()
  } catch (cause) {
    const why = (cause as Error).message.replace(/^Cron\w*: /, '')
    throw new PawlError('invalid', `${JSON.stringify(cron)} is no schedule: ${why}`, { hint, cause })
  }
  if (!next) throw new PawlError('invalid', `the schedule ${JSON.stringify(cron)} is never due`, { hint })
}
