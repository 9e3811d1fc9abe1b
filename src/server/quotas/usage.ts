// Counts the disk space that one account uses. The count is a fact in the catalog, so that it outlasts the daemon.
import { sizeOf, storedSize } from '../../maintenance/index.ts'
import { Mutex } from '../../model/locks.ts'
import { logError } from '../../store/index.ts'
import { type Registry, type Workspace, whyNotUndoable } from '../../workspace/index.ts'
import { tokenIn } from '../identity.ts'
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
}

export const USAGE_FACT = 'disk usage '
const NOTHING: Size = { files: 0, stored: 0 }

export class Usage {
  readonly record: UsageRecord
  private readonly registry: Registry
  private readonly account: number
  private readonly mutex = new Mutex()
  private saved = ''

  constructor(registry: Registry, account: number) {
    this.registry = registry
    this.account = account
    const known = registry.store.catalog.fact<UsageRecord>(USAGE_FACT + account)
    this.record = known ?? { limit: null, tokens: [], shares: {}, artifacts: [] }
  }

  /**
   * The bytes that count against the limit. Checkpoints, removed workspaces and artifacts count only as far as they
   * together exceed it, because otherwise deleting a file or removing a workspace would make no room.
   */
  get bytes(): number {
    const { shares, artifacts, limit } = this.record
    const sum = (amounts: number[]): number => amounts.reduce((total, each) => total + each, 0)
    const all = Object.values(shares)
    const stored = sum(all.map((each) => each.stored)) + sum(artifacts.map((each) => each.bytes))
    return sum(all.map((each) => each.files)) + Math.max(0, stored - (limit ?? 0))
  }

  /** The ids of the workspaces whose shares pass a test. */
  ids(test: (share: Share) => boolean = () => true): number[] {
    return Object.entries(this.record.shares).flatMap(([id, share]) => (test(share) ? Number(id) : []))
  }

  /** Starts to count the workspaces that bear an owner mark and are not counted yet. */
  adopt(mark: string, afterId = 0): void {
    for (const id of this.registry.table.ownedBy(mark, afterId))
      this.record.shares[id] ??= { ...NOTHING, isOwn: true, isActive: true }
  }

  /** From now on, charges the account for what the workspace gains. */
  async activate(workspace: Workspace, actor: string): Promise<void> {
    const { shares } = this.record
    const isOwn = workspace.ownership.owners?.includes(`token ${this.account}`) === true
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
    if (text === this.saved) return
    try {
      this.registry.store.catalog.keepFact(USAGE_FACT + this.account, this.record)
      this.saved = text
    } catch (error) {
      // Deleting and removing must still work on a full disk. The count stays in memory until it can be stored.
      logError('could not keep track of disk use', error)
    }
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
