// Counts the disk space that one account uses. The count is a fact in the catalog, so that it outlasts the daemon.

import { type Holder, tokenIn } from '../../api/index.ts'
import { sizeOf, storedSize } from '../../maintenance/index.ts'
import { Mutex } from '../../model/locks.ts'
import { logError, logged } from '../../store/index.ts'
import { type Registry, type Workspace, whyNotUndoable } from '../../workspace/index.ts'
import { chargeFor, type Size, type Tally, tally } from './given.ts'

/** The part of a workspace's size that the account is charged for. */
export interface Share extends Size {
  /** The account made the workspace, so all of it counts. Otherwise `tally` says how much does. */
  isOwn: boolean
  /** The account has a request open in the workspace, or may have processes there. */
  isActive: boolean
  tally?: Tally
  /** The account has acted there as `agent`, a name that does not say whose steps they are. */
  isAgent?: boolean
}

export interface UsageRecord {
  /** The limit in bytes at the account's last request, or null for none. It holds for what runs without a request. */
  limit: number | null
  /** The ids of the account's tokens that have written. */
  tokens: number[]
  shares: Record<number, Share>
  artifacts: { project: number; name: string; bytes: number }[]
  /** The bytes of a tenant's templates. */
  templates?: number
  /** The bytes of the repositories that a tenant has fetched from Git URLs. */
  repositories?: number
}

export const USAGE_FACT = 'disk usage '
export const TENANT_USAGE_FACT = `${USAGE_FACT}of `

export function factOf({ tenant, token }: Holder): string {
  return tenant === undefined ? USAGE_FACT + token : TENANT_USAGE_FACT + tenant
}

export function holderIn(fact: string): Holder {
  if (fact.startsWith(TENANT_USAGE_FACT)) return { tenant: fact.slice(TENANT_USAGE_FACT.length) }
  return { token: Number(fact.slice(USAGE_FACT.length)) }
}

const NOTHING: Size = { files: 0, stored: 0 }

export class Usage {
  readonly record: UsageRecord
  readonly holder: Holder
  private readonly registry: Registry
  private readonly mutex = new Mutex()
  private saved = ''
  private isErased = false
  /** What the tenant's other homes in a cluster used when they were last asked. */
  private elsewhere = NOTHING
  private readonly sharing = new Mutex()

  constructor(registry: Registry, holder: Holder) {
    this.registry = registry
    this.holder = holder
    const known = registry.store.catalog.fact<UsageRecord>(factOf(holder))
    this.record = known ?? { limit: null, tokens: [], shares: {}, artifacts: [] }
  }

  /**
   * The bytes that count against the limit. Checkpoints, removed workspaces, artifacts, templates and repositories count
   * only as far as they together exceed it, because otherwise deleting a file or removing a workspace would make no room.
   */
  get bytes(): number {
    const { total, elsewhere } = this
    const [files, stored] = [total.files + elsewhere.files, total.stored + elsewhere.stored]
    return files + Math.max(0, stored - (this.record.limit ?? 0))
  }

  /** Whether the account has workspaces on other hosts too. */
  get isShared(): boolean {
    return this.holder.tenant !== undefined && this.registry.control.otherHosts !== undefined
  }

  /** Tells the other hosts what the account uses here, and learns what it uses there. */
  async share(): Promise<void> {
    const [{ tenant }, { otherHosts }] = [this.holder, this.registry.control]
    if (tenant !== undefined && otherHosts)
      this.elsewhere = await this.sharing.run(() => otherHosts.shareDisk(tenant, this.total))
  }

  /** A tenant's disk space is counted even without a limit, because it is billed. */
  get isCounted(): boolean {
    return this.holder.tenant !== undefined || this.record.limit !== null
  }

  /** The ids of the workspaces whose shares pass a test. */
  ids(test: (share: Share) => boolean = () => true): number[] {
    return Object.entries(this.record.shares).flatMap(([id, share]) => (test(share) ? Number(id) : []))
  }

  /** Starts to count those of these workspaces that are not counted yet, as the account's own. */
  adopt(ids: number[]): void {
    for (const id of ids) this.record.shares[id] ??= { ...NOTHING, isOwn: true, isActive: true }
  }

  /** From now on, charges the account for what the workspace gains. */
  async activate(workspace: Workspace, actor: string): Promise<void> {
    const { shares } = this.record
    const { tenant, token } = this.holder
    const isOwn = tenant !== undefined || workspace.ownership.owners?.includes(`token ${token}`) === true
    shares[workspace.id] ??= { ...NOTHING, isOwn, isActive: false }
    const share = shares[workspace.id] as Share
    if (!share.isOwn && !share.isActive) await this.measure([workspace.id])
    share.isAgent = actor === 'agent' || (share.isActive && share.isAgent === true)
    share.isActive = true
  }

  /** Whether the account started a step or one of its ancestors. In a workspace that it made, every step is its own. */
  hasStep({ id, log }: Workspace, step: number): boolean {
    const { isOwn, isActive, isAgent } = this.record.shares[id] ?? {}
    if (isOwn) return true
    const actors = log.ancestry(step).map(({ actor }) => actor)
    if (isActive && isAgent && actors.at(-1) === 'agent') return true
    return actors.some((actor) => this.record.tokens.includes(tokenIn(actor) ?? 0))
  }

  /** Brings these shares up to date. Returns the workspaces in which the account's files have grown. */
  measure(ids: number[]): Promise<Workspace[]> {
    return this.mutex.run(async () => {
      const grown: Workspace[] = []
      for (const id of ids) {
        const share = this.record.shares[id]
        if (!share) continue
        const before = share.files
        await this.update(id, share)
        if (share.files > before && this.registry.has(id)) grown.push(this.registry.get(id))
      }
      this.countRepositories()
      // While the other hosts are out of reach, the limit goes by what they used last.
      await this.share().catch(logged('could not report disk use'))
      return grown
    })
  }

  /** Updates only the checkpoints' part of an own share, which is cheap, and returns by how much it has grown. */
  async countCheckpoints(workspace: Workspace): Promise<number> {
    const share = this.record.shares[workspace.id]
    if (!share || !this.takesSpace(workspace.id)) return 0
    const { bytes } = await storedSize(workspace)
    const gain = Math.max(0, bytes - share.stored)
    share.stored = bytes
    return gain
  }

  save(): void {
    const text = JSON.stringify(this.record)
    if (text === this.saved || this.isErased) return
    const { files, stored } = this.total
    if (this.holder.tenant !== undefined) this.registry.meter.noteDisk(this.holder.tenant, files + stored)
    try {
      this.registry.store.catalog.keepFact(factOf(this.holder), this.record)
      this.saved = text
    } catch (error) {
      // Deleting and removing must still work on a full disk. The count stays in memory until it can be stored.
      logError('could not keep track of disk use', error)
    }
  }

  /** Deletes the count for good. */
  erase(): void {
    this.isErased = true
    this.registry.store.catalog.deleteFact(factOf(this.holder))
  }

  private get total(): Size {
    const { shares, artifacts, templates = 0, repositories = 0 } = this.record
    const sum = (amounts: number[]): number => amounts.reduce((total, each) => total + each, 0)
    const all = Object.values(shares)
    const stored =
      sum(all.map((each) => each.stored)) + sum(artifacts.map((each) => each.bytes)) + templates + repositories
    return { files: sum(all.map((each) => each.files)), stored }
  }

  private countRepositories(): void {
    const { tenant } = this.holder
    if (tenant === undefined) return
    const { projects, table } = this.registry
    // One without a workspace only waits to be collected, and nothing measures again when it is.
    const used = projects.ofTenant(tenant).filter(({ id, source }) => source.remote && table.ids(id).length > 0)
    this.record.repositories = used.reduce((sum, { source }) => sum + (source.remote?.bytes() ?? 0), 0)
  }

  /** Whether a workspace exists, or was removed and can still come back. */
  private takesSpace(id: number): boolean {
    if (this.registry.has(id)) return true
    const removed = this.registry.removed.get(id)
    return removed !== undefined && !whyNotUndoable(removed)
  }

  private async update(id: number, share: Share): Promise<void> {
    const { registry } = this
    if (!registry.has(id)) {
      if (!this.takesSpace(id)) delete this.record.shares[id]
      // Removal stores the last writes and deletes the working files.
      else Object.assign(share, { files: 0, stored: Math.max(share.stored, share.files), isActive: false })
      return
    }
    const workspace = registry.get(id)
    const measure = async (): Promise<Size> => {
      const { files, stored, isComplete } = await sizeOf(workspace)
      // What cannot be measured is taken to fill the limit.
      return { files: files + (isComplete ? 0 : (this.record.limit ?? 0)), stored }
    }
    const isMine = (step: number): boolean => this.hasStep(workspace, step)
    if (!share.isOwn) share.tally = await tally(workspace, share.tally, { isActive: share.isActive, isMine, measure })
    Object.assign(share, share.tally ? chargeFor(share.tally) : await measure())
  }
}
