// Holds one account to its disk limit: refuses what would add more, and stops its commands that write past it.
import { statfsSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import type { Holder } from '../../api/index.ts'
import type { PawlError } from '../../model/errors.ts'
import { noticeOf } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { beyondLimit } from '../../model/limits.ts'
import { outsideRequest } from '../../model/request-context.ts'
import { formatBytes } from '../../model/units.ts'
import { killSteps } from '../../runtime/index.ts'
import { logged } from '../../store/index.ts'
import type { Registry, Workspace } from '../../workspace/index.ts'
import { liveSteps } from './given.ts'
import { Usage } from './usage.ts'

const WATCH_MS = 200
/** Somebody else's deletions can hide a drop in free space, so running workspaces are also measured this often. */
const MEASURE_MS = 30_000
/** In a cluster, the tenant's other homes know only what has been measured. */
const MEASURE_SHARED_MS = 2000

export class DiskLimiter {
  readonly usage: Usage
  private readonly registry: Registry
  private readonly isStopping: () => boolean
  /** The workspace of each open request that may write. */
  private readonly requests = new Set<{ id: number }>()
  /** The workspaces whose commands are being stopped, so that each is told once. */
  private readonly stopping = new Set<Workspace>()
  private uploading = 0
  private free = 0
  /** How much the filesystem has lost in all. The account cannot have gained more. */
  private dropped = 0
  /** `dropped` when the last finished measurement began. The workspaces may have grown while no daemon watched. */
  private droppedBefore = Number.NEGATIVE_INFINITY
  /** How many requests have entered each workspace. */
  private readonly entered = new Map<number, number>()
  private measuredAt = performance.now()
  private isWatching = false

  constructor(registry: Registry, holder: Holder, isStopping: () => boolean) {
    this.registry = registry
    this.isStopping = isStopping
    this.usage = new Usage(registry, holder)
    this.adoptAll()
  }

  /** Starts to count every workspace of the account's own. */
  adoptAll(): void {
    const [{ table }, { tenant, token }] = [this.registry, this.usage.holder]
    this.usage.adopt(tenant === undefined ? table.ownedBy(`token ${token}`, 0) : table.idsOfTenant(tenant))
  }

  /** Measures one of the account's own workspaces again, now or once it is idle. */
  recount(id: number): void {
    this.usage.adopt([id])
    Object.assign(this.usage.record.shares[id] ?? {}, { isActive: true })
    this.entered.set(id, (this.entered.get(id) ?? 0) + 1)
    this.watch()
  }

  /** Throws unless the account has room for `bytes` more. */
  async check(bytes = 0): Promise<void> {
    if (this.usage.record.limit === null) return
    if (this.usage.isShared) await this.usage.share()
    if (this.room - bytes > this.sampleDrop()) return
    await this.enforce(this.room - bytes > 0 ? this.usage.ids((each) => each.isActive) : this.usage.ids())
    if (this.room - bytes <= 0) throw this.refusal(bytes)
  }

  /** Charges the account for what a workspace gains, until the returned function is called and its processes end. */
  async enter(workspace: Workspace, actor: string): Promise<() => Promise<void>> {
    const request = { id: workspace.id }
    this.requests.add(request)
    this.entered.set(request.id, (this.entered.get(request.id) ?? 0) + 1)
    await this.usage.activate(workspace, actor).catch((error) => {
      this.requests.delete(request)
      throw error
    })
    this.watch()
    return async () => {
      this.requests.delete(request)
      await this.countAfterRequest(workspace).catch(logged('could not measure disk use', workspace))
    }
  }

  /** Counts a whole upload that waits outside any workspace, until the returned function is called once. */
  hold(bytes: number): () => void {
    this.uploading += bytes
    return () => {
      this.uploading -= bytes
    }
  }

  /** Passes an upload on, and fails once it no longer fits. It lies outside any workspace until it is whole. */
  async *meter(content: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    let taken = 0
    try {
      for await (const chunk of content) {
        if (chunk.length >= this.room) await this.check(chunk.length)
        taken += chunk.length
        this.uploading += chunk.length
        yield chunk
      }
    } finally {
      this.uploading -= taken
    }
  }

  /** Watches the filesystem's free space for as long as the account is active in any workspace. */
  watch(): void {
    this.usage.save()
    if (this.isWatching) return
    this.isWatching = true
    const active = (): number[] => this.usage.ids((each) => each.isActive)
    const measureAndEnforce = async (): Promise<void> => {
      const isDue = performance.now() - this.measuredAt > this.measureMs
      if (isDue || this.sampleDrop() > Math.max(0, this.room)) {
        await this.enforce(active())
        await this.enforceAmongOthers()
      }
      for (const id of active()) await this.measureIfIdle(id)
    }
    void (async () => {
      while (active().length > 0) {
        await setTimeout(WATCH_MS)
        if (this.isStopping()) return
        await outsideRequest(() => measureAndEnforce().catch(logged('could not enforce the disk limit')))
      }
      this.isWatching = false
    })()
  }

  private get measureMs(): number {
    return this.usage.isShared && this.sampleDrop() > 0 ? MEASURE_SHARED_MS : MEASURE_MS
  }

  private get room(): number {
    return (this.usage.record.limit ?? Number.POSITIVE_INFINITY) - this.usage.bytes - this.uploading
  }

  /** The most that the account can have gained since it was measured. */
  private sampleDrop(): number {
    const { bavail, bsize } = statfsSync(this.registry.store.home)
    this.dropped += Math.max(0, this.free - bavail * bsize)
    this.free = bavail * bsize
    return this.dropped - this.droppedBefore
  }

  /** Measures these workspaces. If the account is over its limit, stops its commands in those that have grown. */
  private async enforce(ids: number[]): Promise<void> {
    this.sampleDrop()
    const { dropped } = this
    this.measuredAt = performance.now()
    const grown = await this.usage.measure(ids)
    this.droppedBefore = Math.max(this.droppedBefore, dropped)
    // The other workspaces may have shrunk or been removed since they were measured.
    if (grown.length > 0 && this.room + this.uploading < 0)
      await this.usage.measure(this.usage.ids().filter((id) => !ids.includes(id)))
    this.usage.save()
    if (this.room + this.uploading < 0)
      for (const workspace of grown.filter((each) => !this.stopping.has(each))) {
        this.stopping.add(workspace)
        void this.stop(workspace)
          .catch(logged('could not stop a workspace that is over the disk limit', workspace))
          .finally(() => this.stopping.delete(workspace))
      }
  }

  /** Where others are at work too, only a capture shows what the account's running commands have written. */
  private async enforceAmongOthers(): Promise<void> {
    const ids = this.usage.ids((each) => each.isActive && each.tally?.isAlone === false)
    for (const id of ids.filter((each) => this.registry.has(each)))
      await this.registry.get(id).lockAndCapture().catch(logged('could not capture changes for the disk limit'))
    if (ids.length > 0) await this.enforce(ids)
  }

  private async stop(workspace: Workspace): Promise<void> {
    const steps = await this.stepsIn(workspace)
    if (steps.length === 0) return
    const notice = noticeOf(this.refusal(), `stopped step ${steps.join(', ')}, because `)
    // A client that waits for its command learns why from the result. Anyone else is told by the next verb.
    const runs = steps.map((step) => workspace.workingCopy?.steps.runs.get(step))
    for (const run of runs) run?.noteTrouble(notice.code, notice.message)
    if (runs.some((run) => !run?.client || run.ending)) workspace.pendingNotices.push(notice)
    await workspace.withLock('none', (locked) => killSteps(locked, steps))
  }

  private async countAfterRequest(workspace: Workspace): Promise<void> {
    // The owner may write next, and the account must not be charged for that.
    if (!this.usage.record.shares[workspace.id]?.isOwn) return this.measureIfIdle(workspace.id)
    // Others' deletions can hide the drop in free space, and a removed workspace has no files left to measure.
    const gain = await this.usage.countCheckpoints(workspace)
    this.dropped += gain
  }

  /** Measures a workspace a last time if the account has nothing under way there. */
  private async measureIfIdle(id: number): Promise<void> {
    const share = this.usage.record.shares[id]
    const isAsked = (): boolean => [...this.requests].some((each) => each.id === id)
    const isBusy = async (): Promise<boolean> => {
      if (isAsked()) return true
      if (!this.registry.has(id)) return false
      const workspace = this.registry.get(id)
      if (share?.isOwn && workspace.condition === 'paused') return false
      if (share?.isOwn && workspace.condition === 'running' && !workspace.workingCopy?.idle) return true
      return (await this.stepsIn(workspace)).length > 0 || isAsked()
    }
    if (!share?.isActive || (await isBusy())) return
    const entered = this.entered.get(id)
    await this.usage.measure([id])
    // A short request can begin and end during the measurement, which then misses its writes.
    if (!(await isBusy()) && this.entered.get(id) === entered) share.isActive = false
    this.usage.save()
  }

  private async stepsIn(workspace: Workspace): Promise<number[]> {
    return (await liveSteps(workspace)).filter((step) => this.usage.hasStep(workspace, step))
  }

  private refusal(more = 0): PawlError {
    const [used, limit] = [this.usage.bytes + this.uploading, this.usage.record.limit ?? 0].map(formatBytes)
    const wanted = more > 0 ? `, so ${formatBytes(more)} more do not fit` : ''
    const isTenant = this.usage.holder.tenant !== undefined
    const [who, setting] = isTenant ? ['tenant', cli`tenant set --disk`] : ['token', cli`serve --disk`]
    // A bare `discard` would drop the owner's work too, in a workspace that the token was given.
    return beyondLimit(
      `the ${who} uses ${used} of its disk limit of ${limit}${wanted}`,
      prose`delete files through the file API, run ${cli`discard PATH`} or ${cli`undo STEP`}, remove a workspace that the ${who} made, or ask the operator about ${setting}. \`DELETE /v1/removed/ID/files\` frees what a removed workspace still holds`,
    )
  }
}
