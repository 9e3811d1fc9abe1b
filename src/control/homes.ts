// What a cluster knows of its homes and workers. A home is one family of forks, whose files are in S3. A worker is a
// daemon that serves one home in its life, under a lease. Each method is one atomic decision, by the database's clock.

import type { ErrorJson } from '../model/errors.ts'
import type { WorkspaceListing } from '../protocol/api.ts'
import type { RemovedWorkspace } from '../protocol/record.ts'

export interface ClusterStore {
  readonly workers: WorkerStore
  readonly homes: HomeStore
  readonly directory: DirectoryStore
}

/**
 * A worker only moves forward through these. It is `starting` until its process has joined, `assigned` until it has
 * seen its assignment, `opening` while it fetches its home, and `leaving` while it pushes for the last time.
 */
export type WorkerState = 'starting' | 'spare' | 'assigned' | 'opening' | 'serving' | 'leaving' | 'ended'

export interface WorkerRow {
  /** Also names the scheduler's job. */
  id: string
  state: WorkerState
  /** Where gateways reach it, as `host:port`. Null while it starts. */
  address: string | null
  machine: string | null
  /** What its job runs. A gateway assigns homes only to spares of its own release. */
  release: string
  home: string | null
  /** It moves with each renewal. */
  expiresAt: string
  /** Why it could not open its home. */
  failure: ErrorJson | null
}

/** The right to write to a home. It is void once the worker has ended, and the next holder has a higher epoch. */
export interface Lease {
  home: string
  epoch: number
}

export interface Assignment extends Lease {
  tenant: string
  /** What was published last. Null for a home that starts empty. */
  head: string | null
  /** The last holder did not release the home, so whatever it did after `publishedAt` is lost. */
  wasLost: boolean
  publishedAt: string | null
}

/** What a worker does with its own row. Every method can be repeated if its answer was lost. */
export interface WorkerStore {
  /**
   * Makes a `starting` worker a spare for `leaseMs`. Returns false if it has ended or another process has joined under
   * its id, as when a scheduler restarts a job. The process must then exit.
   */
  join(id: string, place: { address: string; machine: string }, leaseMs: number): Promise<boolean>
  /**
   * Extends the worker's life, and with it any lease, to `leaseMs` from now. The worker may count on that from the
   * moment at which it called, by its own clock. A lease that has run out can be renewed until a gateway ends it.
   */
  renew(id: string, leaseMs: number): Promise<Assignment | 'spare' | 'ended'>
  /** The home is open, so gateways may send requests. */
  serve(id: string): Promise<void>
  /** Gateways send no more requests, and wait for the release. The worker still renews and publishes. */
  leave(id: string): Promise<void>
  /**
   * Ends a worker that has published everything, or a spare. A home that has no head is deleted. With `failure`, the
   * worker could not open its home and has changed nothing, and the requests that wait for it get that error.
   */
  release(id: string, failure?: ErrorJson): Promise<void>
  /** Ends a worker that has stopped its commands but could not publish everything. The next holder is told `wasLost`. */
  abandon(id: string): Promise<void>
  /**
   * Replaces the home's head and, if one is given, its directory. Returns false, and changes nothing, if the lease is
   * void or a later call has overtaken this one. After a call that failed, give the directory again.
   * To delete a home, publish a null head, delete its objects, and release it.
   */
  publish(lease: Lease, head: string | null, directory?: Directory): Promise<boolean>
  /** Calls `changed` when the worker's row may have changed, so that it renews at once. Returns how to stop. */
  watch(id: string, changed: () => void): () => void
}

/** What gateways do with homes and workers. */
export interface HomeStore {
  /** Adds a home with no head. If nobody wakes it, it is soon due, and its worker then deletes it. */
  add(home: string, tenant: string): Promise<void>
  get(home: string): Promise<HomeRow | undefined>
  /** The ids of a tenant's homes. */
  ofTenant(tenant: string): Promise<string[]>
  /** Returns the worker that holds the home. If none does, or its lease has run out, a spare gets the next epoch. */
  assign(home: string, release: string): Promise<WorkerRow | 'no-spare' | 'no-home'>
  /** Takes up to `most` sleeping homes whose `wakeAt` has come. No other caller gets them for the next `holdMs`. */
  takeDue(most: number, holdMs: number): Promise<string[]>
  /**
   * Adds `starting` workers until the release has `wanted` that are starting or spare, and returns the new ids. The
   * caller starts their jobs, which have `startMs` to join. A spare that no call has wanted for `startMs` is reaped.
   */
  addWorkers(release: string, wanted: number, startMs: number): Promise<string[]>
  worker(id: string): Promise<WorkerRow | undefined>
  workers(): Promise<WorkerRow[]>
  /** Ends a worker unless it has seen an assignment, since only then can it have run anything. Returns whether it did. */
  dismiss(id: string): Promise<boolean>
  /** Ends the workers whose time has run out, and takes ended ones whose jobs the caller must stop and then `forget`. */
  reap(holdMs: number): Promise<string[]>
  forget(id: string): Promise<void>
  /** Calls `changed` when a worker has changed its state, and with no id when any may have. Returns how to stop. */
  watch(changed: (id?: string) => void): () => void
}

export interface HomeRow {
  id: string
  tenant: string
  epoch: number
  head: string | null
  /** The worker that holds it. Null while it sleeps. */
  worker: string | null
  bytes: number
}

/** What gateways need to know of a home without waking it. */
export interface Directory {
  workspaces: Listed<WorkspaceListing>[]
  removed: Listed<RemovedWorkspace>[]
  routes: Route[]
  /** What the home takes in S3. */
  bytes: number
  /** When it must be awake, as an ISO time: its next cron time or expiry, or any past time if it is always on. */
  wakeAt: string | null
}

export interface Listed<Info> {
  info: Info
  /** The workspace's `ownership.owners`. */
  owners: string[]
}

/** A name other than a workspace's id by which a request finds a home. */
export interface Route {
  /** A `signer` is an E2B sandbox that could answer a signed link. */
  kind: 'preview' | 'webhook' | 'trigger' | 'sandbox' | 'signer' | 'snapshot'
  /** The host name of a preview or a webhook, or an id. */
  key: string
  workspace: number
  /** Any JSON that a gateway needs to check or answer a request before it wakes the home. */
  detail?: unknown
}

/** An entry of a directory, with the home that published it. */
export type Located<Entry> = Entry & { home: string; tenant: string; isAwake: boolean }

/** Every condition that is given must hold. */
export interface Selection {
  /** The local tenant also selects the tenants that are the operator's own, as in `reaches`. */
  tenant: string
  /** For an identity with a scope: only these workspaces, and those that have `owner` among their owners. */
  scope?: { ids: readonly number[]; owner: string } | undefined
  name?: string | undefined
  /** A label with no value selects the workspaces that have it at all. */
  labels?: [name: string, value?: string | undefined][] | undefined
}

/** Reads what workers have published. Lists are in the order of the workspaces' ids. */
export interface DirectoryStore {
  workspace(id: number): Promise<Located<Listed<WorkspaceListing>> | undefined>
  workspaces(among: Selection): Promise<Located<Listed<WorkspaceListing>>[]>
  removedWorkspace(id: number): Promise<Located<Listed<RemovedWorkspace>> | undefined>
  removedWorkspaces(among: Selection): Promise<Located<Listed<RemovedWorkspace>>[]>
  /** Finds nothing if several homes have published the key. `owners` are those of the route's workspace. */
  route(kind: Route['kind'], key: string): Promise<Located<Route & { owners: string[] }> | undefined>
  routes(kind: Route['kind'], among: Selection): Promise<Located<Route & { owners: string[] }>[]>
  /** The routes of every tenant's newest workspaces whose ids are below `before`. */
  latestRoutes(kind: Route['kind'], before: number, most: number): Promise<Route[]>
  /** The bytes of all of a tenant's homes. */
  bytes(tenant: string): Promise<number>
}
