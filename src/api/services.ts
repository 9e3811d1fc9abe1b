// What the routes that a daemon and a gateway share need from either.
import type { ControlPlane, TenantLimits, Vault } from '../control/index.ts'
import type { LimitChanges, Limits } from '../protocol/live.ts'
import type { Identity } from './identity.ts'
import type { Observer } from './operations/observer.ts'
import { type RouteMaker, routeMaker } from './route.ts'
import type { Tokens } from './tokens.ts'

export interface ApiServices {
  tokens: Tokens
  accounts: Accounts
  observer: Observer
}

/** The control plane, and the steps that carry a change in it over to the workspaces. */
export interface Accounts {
  control: ControlPlane
  vault: Vault
  limits: TenantLimits
  /** Fails unless the workspace exists and the identity reaches it. */
  checkReaches(identity: Identity, workspace: number): unknown
  /** Refuses a limit that cannot be enforced. `before` is what holds until now. */
  checkEnforceable(changes: LimitChanges, before: Limits): void
  /** Applies the limits that a tenant has now to its workspaces. */
  putInForce(tenant: string, changes: LimitChanges): Promise<void>
  /** Stops and erases all that a tenant has. Returns false if there is no such tenant. */
  removeTenant(name: string): Promise<boolean>
  /** Stores the usage that has been counted so far. */
  recordUsage(): Promise<void>
}

export const route: RouteMaker<ApiServices> = routeMaker()
