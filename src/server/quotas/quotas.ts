// Applies the limits of `pawl serve` to tokens. A token shares one account with all the tokens that it handed out, so
// that making tokens gains nothing. An admin of the host has no account, and each token that it makes has its own.
import type { Launcher } from '../../exec/index.ts'
import type { Registry, Workspace } from '../../workspace/index.ts'
import { type Identity, ownsHost, type Served, tokenIn } from '../identity.ts'
import type { Tokens } from '../tokens.ts'
import { DiskLimiter } from './disk.ts'
import { RequestLimiter } from './requests.ts'
import { USAGE_FACT } from './usage.ts'

/** Null means no limit. */
export interface Limits {
  /** In bytes. */
  disk: number | null
  /** For each second. */
  requests: number | null
}

interface Account {
  /** The id of its first token. */
  id: number
  perSecond: number | null
  requests: RequestLimiter
  disk: DiskLimiter
}

/** What a request may do to the disk. One that `frees` is counted, but is let through over the limit. */
export type DiskEffect = 'adds' | 'frees' | 'none'

export class Quotas {
  private readonly registry: Registry
  private readonly tokens: Tokens
  private readonly isStopping: () => boolean
  private readonly accounts = new Map<number, Account>()
  private readonly admitted = new WeakMap<Identity, Account>()

  constructor(registry: Registry, tokens: Tokens, isStopping: () => boolean) {
    this.registry = registry
    this.tokens = tokens
    this.isStopping = isStopping
  }

  /** Goes on watching the commands that outlived the last daemon. */
  start(): void {
    for (const id of this.storedAccounts('"isActive":true')) this.open(id).disk.watch()
  }

  /** Waits for a request's turn, or refuses it. Call before the other methods that take its identity. */
  async admit(identity: Identity, served: Served | undefined, gone: () => AbortSignal): Promise<void> {
    const account = identity.inside ? this.accountInside(identity.inside) : await this.accountOf(identity.token?.id)
    if (!account) return
    this.admitted.set(identity, account)
    if (served) {
      account.perSecond = served.limits.requests
      account.disk.usage.record.limit = served.limits.disk
    }
    if (account.perSecond !== null) await account.requests.admit(account.perSecond, gone())
  }

  /** Does a request's work within the disk limit, and counts the workspaces that it makes. */
  async spend<T>(
    identity: Identity,
    { effect, workspace }: { effect: DiskEffect; workspace?: Workspace | undefined },
    work: () => Promise<T> | T,
  ): Promise<T> {
    const account = this.admitted.get(identity)
    if (!account || effect === 'none' || account.disk.usage.record.limit === null) return work()
    const { disk } = account
    const { tokens } = disk.usage.record
    if (identity.token && !tokens.includes(identity.token.id)) tokens.push(identity.token.id)
    if (effect === 'adds') await disk.check()
    const newest = this.registry.table.newestId()
    const leave = workspace && (await disk.enter(workspace, identity.actor))
    try {
      return await work()
    } finally {
      // A workspace that was brought back keeps its old id, so a token's are looked for among all.
      if (identity.token && !workspace) disk.usage.adopt(`token ${account.id}`)
      else disk.usage.adopt(identity.marks[0] ?? '', newest)
      disk.watch()
      await leave?.()
    }
  }

  /** Over the limit, refuses a request that was let through as one that `frees`, if it would add files after all. */
  async refuseGrowth(identity: Identity, grows: () => Promise<boolean>): Promise<void> {
    const disk = this.admitted.get(identity)?.disk
    if (!disk || disk.usage.record.limit === null) return
    await disk.check().catch(async (refusal) => {
      if (await grows()) throw refusal
    })
  }

  /** Counts what a command wrote, before its client hears that it has ended. */
  countWrites(identity: Identity, workspace: Workspace): Promise<void> {
    return this.spend(identity, { effect: 'frees', workspace }, () => undefined)
  }

  /** Makes an upload fail as soon as it does not fit. */
  meter(identity: Identity, content: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    return this.admitted.get(identity)?.disk.meter(content) ?? content
  }

  addArtifact(identity: Identity, project: number, name: string, bytes: number): void {
    const usage = this.admitted.get(identity)?.disk.usage
    if (!usage) return
    const known = usage.record.artifacts.find((each) => each.project === project && each.name === name)
    if (known) known.bytes += bytes
    else usage.record.artifacts.push({ project, name, bytes })
    usage.save()
  }

  dropArtifact(project: number, name: string): void {
    for (const id of this.storedAccounts(JSON.stringify(name))) {
      const { usage } = this.open(id).disk
      usage.record.artifacts = usage.record.artifacts.filter((each) => each.project !== project || each.name !== name)
      usage.save()
    }
  }

  /** Holds the commands of triggers, which come with no request, to the limit of the token that added them. */
  limited(launch: Launcher): Launcher {
    return async (workspace, caller, ...rest) => {
      const disk = (await this.accountOf(tokenIn(caller.actor)))?.disk
      if (!disk || disk.usage.record.limit === null) return launch(workspace, caller, ...rest)
      await disk.check()
      const leave = await disk.enter(workspace, caller.actor)
      return launch(workspace, caller, ...rest).finally(leave)
    }
  }

  private async accountOf(token: number | undefined): Promise<Account | undefined> {
    const first = (await this.tokens.chain(token)).findLast((each) => !ownsHost({ ...each, scope: each.workspaces }))
    return first && this.open(first.id)
  }

  /** The account of a request from inside a workspace: the one that started the command, or else made the workspace. */
  private accountInside({ workspace, step }: NonNullable<Identity['inside']>): Account | undefined {
    if (this.accounts.size === 0) return undefined
    const actor = this.registry.get(workspace).log.started(step)?.actor
    return [...this.accounts.values()].find(({ disk }) => {
      const { shares, tokens } = disk.usage.record
      const share = shares[workspace]
      return tokens.includes(tokenIn(actor) ?? 0) || share?.isOwn || (share?.isActive && actor === 'agent')
    })
  }

  private open(id: number): Account {
    const account = this.accounts.get(id) ?? {
      id,
      perSecond: null,
      requests: new RequestLimiter(),
      disk: new DiskLimiter(this.registry, id, this.isStopping),
    }
    this.accounts.set(id, account)
    return account
  }

  /** The ids of the accounts whose stored usage contains this JSON text. */
  private storedAccounts(text: string): number[] {
    return this.registry.store.catalog.factNames(USAGE_FACT, text).map((name) => Number(name.slice(USAGE_FACT.length)))
  }
}
