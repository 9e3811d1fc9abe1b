// The interface of the control plane. Each method is one atomic decision, and no call shares a transaction with another
// or with a host's store. A method that writes checks its own conditions, so a caller never relies on an earlier read.

import type { LedgerEntry, Turn } from '../protocol/handoff.ts'
import type { LimitChanges, Limits, SecretInfo, TenantInfo, TokenInfo } from '../protocol/live.ts'
import type { AuditStore } from './audit-store.ts'
import type { OtherHosts } from './other-hosts.ts'
import type { TemplateStore } from './templates.ts'
import type { UsageStore } from './usage-store.ts'

export interface ControlPlane {
  readonly tenants: TenantStore
  readonly usage: UsageStore
  readonly tokens: TokenStore
  readonly secrets: SecretStore
  readonly templates: TemplateStore
  readonly claims: ClaimStore
  readonly ledger: LedgerStore
  readonly workspaces: WorkspaceStore
  readonly audit: AuditStore
  /** Only a cluster's worker has this. */
  readonly otherHosts?: OtherHosts
}

/** `limits` has only those that were set for this tenant. */
export type StoredTenant = Omit<TenantInfo, 'limits'> & { limits?: Partial<Limits> }

export interface TenantStore {
  /** Adds to the private Git servers that a tenant may reach, or takes from them. Undefined if there is no such tenant. */
  allowGitHosts(name: string, hosts: string[], isAllowed: boolean): Promise<string[] | undefined>
  /** Stores an SSH server's key if the tenant knows none for it, or if it `replaces` that. A tenant knows at `most` so many. */
  trustHostKey(
    name: string,
    server: string,
    fingerprint: string,
    options: { replaces: boolean; most: number },
  ): Promise<'added' | 'known' | 'differs' | 'full'>
  /** Returns false if the name is taken. */
  add(tenant: StoredTenant): Promise<boolean>
  get(name: string): Promise<StoredTenant | undefined>
  list(): Promise<StoredTenant[]>
  /**
   * Begins a tenant's removal. It loses its tokens and gets no new tokens or workspaces, but its name stays taken.
   * Returns false if there is no such tenant.
   */
  close(name: string): Promise<boolean>
  /** The names of the tenants that are closed. */
  closed(): Promise<string[]>
  /** Deletes a closed tenant with its secrets and templates, which frees its name. In a cluster, only once it has no home. */
  remove(name: string): Promise<void>
  /** Changes only the limits that are named. Returns false if there is no such tenant. */
  changeLimits(name: string, changes: LimitChanges): Promise<boolean>
  /** The default limits that the operator has set. */
  defaults(): Promise<Partial<Limits>>
  changeDefaults(changes: LimitChanges): Promise<void>
}

/** A token is valid while neither it nor any of its ancestors is revoked or expired. */
export interface TokenStore {
  /** Stores a token under the hash of its secret. Returns undefined if its parent has ended, or its tenant is closed. */
  add(hash: string, token: Omit<TokenInfo, 'id'>): Promise<TokenInfo | undefined>
  /**
   * Returns the id of the token that is stored under `key`, and adds it on first use. Revoking such a token does not free
   * its key before it expires, so the id then stays that of the ended token.
   */
  addOnce(key: string, token: Omit<TokenInfo, 'id'>): Promise<number | undefined>
  /** Returns the token followed by its ancestors, or nothing if it is not valid. */
  chain(token: { id: number } | { hash: string }): Promise<TokenInfo[]>
  /** Lists the valid tokens, by default of every tenant. */
  list(among?: TokenSelection): Promise<TokenInfo[]>
  /** Revokes a token and its descendants, and returns them. Does nothing if the token is not among those selected. */
  revoke(id: number, among?: TokenSelection): Promise<TokenInfo[]>
}

/** A tenant's tokens. With `below`, only that token and its descendants. */
export interface TokenSelection {
  tenant: string
  below?: number | undefined
}

export type EncryptedSecret = SecretInfo & { encrypted: string }

/** It never sees a value in the clear, or the key. */
export interface SecretStore {
  /** Adds or replaces a secret. Returns false if the tenant would have more than `limit`. */
  put(tenant: string, secret: EncryptedSecret, limit: number): Promise<boolean>
  get(tenant: string, name: string): Promise<EncryptedSecret | undefined>
  list(tenant: string): Promise<EncryptedSecret[]>
  /** Returns what it removed. */
  remove(tenant: string, name: string): Promise<EncryptedSecret | undefined>
}

/** Who works on a task. Only a host can tell whether the claim is still in force. */
export interface StoredClaim {
  owner: string
  expiresAt?: string | undefined
  /** Who may renew or release the claim, whatever `owner` name they gave. */
  holder: string
  /** The workspace where the claim was made and, in `during`, the step of the session that it ends with. */
  workspace: number
  during?: number | undefined
  /** The task was finished or cancelled in that workspace. Until that is merged, other forks must not redo it. */
  isFinished?: true | undefined
  /** The workspace that was about to store a step which finishes the task. That step may or may not exist. */
  finishingIn?: number | undefined
}

/** A family is a workspace and its forks, and has the id of the first of them. */
export interface ClaimStore {
  /** Returns a family's claims by task. */
  list(family: number): Promise<Map<string, StoredClaim>>
  /**
   * Replaces a task's claim with `next`, but only if it still is `expected`. Undefined stands for no claim. Of several
   * callers that expect the same claim, exactly one gets true.
   */
  swap(family: number, task: string, expected: StoredClaim | undefined, next: StoredClaim | undefined): Promise<boolean>
}

export interface Effect extends Omit<LedgerEntry, 'status'> {
  status: 'done' | 'failed' | 'unsettled'
  attempt: string
  workspaceId: number
  family: number
  /** The attempt was granted for a command that pawl runs. Until the effect has a `step`, nothing has happened. */
  isForCommand?: true | undefined
  /** `status` is final for this attempt, so the command's step need not be consulted again. */
  isConcluded?: true | undefined
}

export type EffectResult = Pick<Turn, 'value' | 'output'>
export type EffectWithResult = Effect & { result: EffectResult }
export type EffectPlace = Pick<Effect, 'workspace' | 'workspaceId' | 'family' | 'step' | 'command'>

/** Names one attempt at a side effect. `root` is a project's path, or for workspaces with no project their family. */
export interface Attempt {
  root: string
  key: string
  attempt: string
}

export interface LedgerStore {
  /** Lists a ledger's effects, in the order in which they last changed. */
  list(root: string, status?: Effect['status']): Promise<Effect[]>
  find(root: string, key: string): Promise<EffectWithResult | undefined>
  /**
   * Stores `effect` as unsettled if its key is unknown or has failed, and returns what the ledger then has. The caller
   * may run the side effect only if that has its own `attempt`. `earlier` is an outcome that the caller knows from a
   * ledger of its own, and is stored instead if it says more than this ledger does.
   */
  start(root: string, effect: Omit<Effect, 'status'>, earlier?: Turn): Promise<EffectWithResult>
  /** Ties an open attempt to the one command that uses it. Returns false if it has ended, or has a command already. */
  bind(attempt: Attempt, place: EffectPlace): Promise<boolean>
  /** Records an attempt's outcome. Only the first report counts, except that a later success overrides it. */
  report(attempt: Attempt, status: Effect['status'], result?: EffectResult): Promise<void>
  /** Marks an open attempt as failed, unless a command is tied to it. */
  withdraw(attempt: Attempt): Promise<void>
  /** Records a person's verdict, if the attempt is still the latest and has the status `from`. Returns whether it did. */
  settle(attempt: Attempt, from: Effect['status'], to: 'done' | 'failed', by: string): Promise<boolean>
  /** Adds effects whose key is unknown or has failed, and returns the keys that can no longer run as a result. */
  import(root: string, effects: EffectWithResult[]): Promise<string[]>
  /**
   * Copies a ledger into another. Where both have a key, the entry that is more likely to prevent a second run stays.
   * Returns whether the target now has any effect.
   */
  copy(from: string, to: string): Promise<boolean>
  /** As `copy`, and deletes the source. */
  move(from: string, to: string): Promise<void>
}

/** What all hosts know of a workspace. Its state and its log are in the store of its host. */
export interface Registration {
  id: number
  globalId: string
  tenant: string
  /** What the name is unique in: the project's global id, or for a project with no directory `tenant:NAME`. */
  project: string
  /** Null while the workspace is removed, and can be brought back. */
  name: string | null
  family: number
  host: string
}

/** Without an `id` the workspace gets one that was never used, and without a `family` it starts its own. */
export interface NewRegistration extends Pick<Registration, 'globalId'> {
  name: string
  id?: number | undefined
  family?: number | undefined
}

export type Admission =
  | { created: (Registration & NewRegistration)[] }
  | { taken: string }
  | { isClosed: true }
  | { isFull: 'project' | 'tenant' }

export interface WorkspaceStore {
  /**
   * Registers all the workspaces or none: none if a name is taken, or if the project would have more than `limit`, or
   * the tenant more than `tenantLimit`. Removed workspaces do not count.
   */
  create(
    place: Pick<Registration, 'tenant' | 'project' | 'host'>,
    wanted: NewRegistration[],
    limit: number,
    tenantLimit?: number | null,
  ): Promise<Admission>
  /**
   * Frees a workspace's name. Unless it can come back, this also deletes its row and, with the last of a family, the
   * family's claims and its own ledger.
   */
  release(id: number, canComeBack: boolean): Promise<void>
  /** How many workspaces are registered for a host, and how many of them are removed. */
  count(host: string): Promise<{ all: number; removed: number }>
  /** Makes a host's registrations exactly these, as after a crash. A deleted one has the effects of `release`. */
  reconcile(host: string, present: Registration[]): Promise<void>
}
