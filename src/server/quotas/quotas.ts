// Applies the limits on requests and disk space. Each tenant is one account. In the local tenant, a token shares one
// account with all the tokens that it handed out, so that making tokens gains nothing. An admin of the host has no
// account, and each token that it makes has its own.

import type { Tokens } from '../../api/index.ts'
import {
  accountHolder,
  type DiskEffect,
  type Holder,
  type Identity,
  RequestLimiter,
  type Served,
  tokenIn,
} from '../../api/index.ts'
import type { Launcher } from '../../exec/index.ts'
import { LOCAL_TENANT } from '../../model/names.ts'
import { noteRequest, outsideRequest } from '../../model/request-context.ts'
import type { Registry, Workspace } from '../../workspace/index.ts'
import { DiskLimiter } from './disk.ts'
import { factOf, holderIn, TENANT_USAGE_FACT, USAGE_FACT } from './usage.ts'

interface Account {
  perSecond: number | null
  requests: RequestLimiter
  disk: DiskLimiter
}

export class Quotas {
  private readonly registry: Registry
  private readonly tokens: Tokens
  private readonly isStopping: () => boolean
  private readonly accounts = new Map<string, Account>()
  private readonly admitted = new WeakMap<Identity, Account>()

  constructor(registry: Registry, tokens: Tokens, isStopping: () => boolean) {
    this.registry = registry
    this.tokens = tokens
    this.isStopping = isStopping
  }

  /** Goes on watching the commands that outlived the last daemon, and follows what changes a tenant's disk space. */
  start(): void {
    const { registry } = this
    for (const holder of this.storedAccounts('"isActive":true')) this.open(holder).disk.watch()
    registry.eventBus.listen((event, { id, tenant }) => {
      const mayGrow = event.type === 'created' || (event.type === 'state' && event.state === 'running')
      if (mayGrow && tenant !== LOCAL_TENANT) this.open({ tenant }).disk.recount(id)
    })
    const recountRemoved = (id: number): void => {
      if (this.isStopping()) return
      // The tenant's account is nearly always open, which saves a search through those of all tenants.
      const isCounting = ({ disk: { usage } }: Account): boolean =>
        usage.holder.tenant !== undefined && id in usage.record.shares
      const account = [...this.accounts.values()].find(isCounting)
      const holders = account ? [account.disk.usage.holder] : this.storedAccounts(`"${id}":{`, TENANT_USAGE_FACT)
      for (const holder of holders) this.open(holder).disk.recount(id)
    }
    registry.templateWatchers.add((tenant) => this.countTemplates(tenant))
    // The removal is announced inside its transaction.
    registry.removalWatchers.add((id) => setImmediate(() => outsideRequest(() => recountRemoved(id))))
  }

  /** Gives a tenant's account the limits that it has now. */
  async refresh(tenant: string): Promise<void> {
    ;(await this.accountOfTenant(tenant)).disk.watch()
  }

  /** Measures every tenant's disk space a last time, because it counts on while a cluster's home sleeps. */
  async measureAll(): Promise<void> {
    for (const { usage } of [...this.accounts.values()].map(({ disk }) => disk).filter(({ usage }) => usage.isShared)) {
      await usage.measure(usage.ids((each) => each.isActive))
      usage.save()
    }
  }

  /** Ends a tenant's account, and records the last of its usage. Call once its workspaces are gone. */
  async close(tenant: string): Promise<void> {
    this.open({ tenant }).disk.usage.erase()
    this.accounts.delete(factOf({ tenant }))
    this.registry.meter.noteDisk(tenant, 0)
    await this.registry.meter.record()
  }

  /** Waits for a request's turn, or refuses it. Call before the other methods that take its identity. */
  async admit(identity: Identity, served: Served | undefined, gone: () => AbortSignal): Promise<void> {
    const account = await this.accountFor(identity)
    if (!account) return
    this.admitted.set(identity, account)
    if (served && identity.tenant === LOCAL_TENANT) {
      account.perSecond = served.limits.requests
      account.disk.usage.record.limit = served.limits.disk
    }
    // Admins count apart, so that they can still revoke a token that has used up the day's changes.
    const name = `${factOf(account.disk.usage.holder)}${identity.role === 'admin' ? ' (admins)' : ''}`
    noteRequest({ account: { name, requestsPerSecond: account.perSecond } })
    if (account.perSecond !== null) await account.requests.admit(account.perSecond, gone())
  }

  /** Does a request's work within the disk limit, and counts the workspaces that it makes. */
  async spend<T>(
    identity: Identity,
    { effect, workspace }: { effect: DiskEffect; workspace?: Workspace | undefined },
    work: () => Promise<T> | T,
  ): Promise<T> {
    const account = this.admitted.get(identity)
    if (!account || effect === 'none' || !account.disk.usage.isCounted) return work()
    const { disk } = account
    const { tokens } = disk.usage.record
    const isToken = identity.tenant === LOCAL_TENANT
    if (isToken && identity.token && !tokens.includes(identity.token.id)) tokens.push(identity.token.id)
    if (effect === 'adds') await disk.check()
    const newest = this.registry.table.newestId()
    const leave = workspace && (await disk.enter(workspace, identity.actor))
    try {
      return await work()
    } finally {
      // A workspace that was brought back keeps its old id, so a token's are looked for among all.
      if (isToken && identity.token && !workspace) disk.adoptAll()
      else if (isToken) disk.usage.adopt(this.registry.table.ownedBy(identity.marks[0] ?? '', newest))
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

  /** Counts an upload that is kept for later, until the returned function is called once. */
  hold(identity: Identity, bytes: number): (() => void) | undefined {
    return this.admitted.get(identity)?.disk.hold(bytes)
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
    for (const holder of this.storedAccounts(JSON.stringify(name))) {
      const { usage } = this.open(holder).disk
      usage.record.artifacts = usage.record.artifacts.filter((each) => each.project !== project || each.name !== name)
      usage.save()
    }
  }

  /** Holds the commands of triggers, which come with no request, to the limit of their tenant or their token. */
  limited(launch: Launcher): Launcher {
    return async (workspace, caller, ...rest) => {
      const { tenant } = workspace
      const account =
        tenant === LOCAL_TENANT ? this.accountOfToken(tokenIn(caller.actor)) : this.accountOfTenant(tenant)
      const disk = (await account)?.disk
      if (!disk?.usage.isCounted) return launch(workspace, caller, ...rest)
      await disk.check()
      const leave = await disk.enter(workspace, caller.actor)
      return launch(workspace, caller, ...rest).finally(leave)
    }
  }

  private async countTemplates(tenant: string): Promise<void> {
    if (tenant === LOCAL_TENANT) return
    const templates = await this.registry.control.templates.list(tenant)
    const { usage } = this.open({ tenant }).disk
    usage.record.templates = templates.reduce((sum, { bytes }) => sum + bytes, 0)
    usage.save()
  }

  private async accountFor({ tenant, token, inside }: Identity): Promise<Account | undefined> {
    // A route that needs no token has no tenant either.
    if (tenant && tenant !== LOCAL_TENANT) return this.accountOfTenant(tenant)
    return inside ? this.accountInside(inside) : this.accountOfToken(token?.id)
  }

  private async accountOfTenant(tenant: string): Promise<Account> {
    const { disk, requests } = await this.registry.limits.of(tenant)
    const account = this.open({ tenant })
    account.perSecond = requests
    account.disk.usage.record.limit = disk
    return account
  }

  private async accountOfToken(token: number | undefined): Promise<Account | undefined> {
    const holder = accountHolder(await this.tokens.chain(token))
    return holder && this.open(holder)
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

  private open(holder: Holder): Account {
    const account = this.accounts.get(factOf(holder)) ?? {
      perSecond: null,
      requests: new RequestLimiter(holder),
      disk: new DiskLimiter(this.registry, holder, this.isStopping),
    }
    this.accounts.set(factOf(holder), account)
    return account
  }

  /** The holders of the accounts whose stored usage contains this JSON text. */
  private storedAccounts(text: string, prefix = USAGE_FACT): Holder[] {
    return this.registry.store.catalog.factNames(prefix, text).map(holderIn)
  }
}
