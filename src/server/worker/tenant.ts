// Keeps a home in step with its tenant, whose tokens, limits and removal are decided at the gateways.
import {
  type ControlPlane,
  type Database,
  holdLease,
  type Lease,
  postgresControlPlane,
  postgresOtherHosts,
  watchChanges,
} from '../../control/index.ts'
import { Mutex } from '../../model/locks.ts'
import { LOCAL_TENANT } from '../../model/names.ts'
import { outsideRequest } from '../../model/request-context.ts'
import { logged } from '../../store/index.ts'
import type { Registry } from '../../workspace/index.ts'
import { lengthenLives, putInForce } from '../quotas/changes.ts'
import type { DaemonServices } from '../route.ts'
import { untilDone } from './retry.ts'

/** The control plane as one home uses it. A worker erases only its own home, so it never begins or ends a removal. */
export function controlPlaneOf(database: Database, lease: Lease): ControlPlane {
  const control = postgresControlPlane(database, (transaction) => holdLease(transaction, lease))
  return {
    ...control,
    tenants: {
      ...control.tenants,
      closed: async () => [],
      close: async (name) => (await control.tenants.get(name))?.isClosed === true,
      remove: async () => undefined,
    },
    otherHosts: postgresOtherHosts(database, lease),
  }
}

/** The time to live may have grown while the home slept. Call before anything can expire. */
export async function catchUpWithLimits(registry: Registry, tenant: string): Promise<void> {
  const workspaces = registry.ofTenant(tenant)
  if (tenant !== LOCAL_TENANT && workspaces.length > 0)
    await lengthenLives(workspaces, await registry.limits.of(tenant))
}

/** Follows changes from the time that it returns. `erased` resolves once the tenant is closed and nothing of it is left. */
export async function followTenant(
  database: Database,
  parts: DaemonServices,
  tenant: string,
): Promise<{ erased: Promise<void> }> {
  let noteErased = (): void => {}
  const erased = new Promise<void>((resolve) => {
    noteErased = resolve
  })
  const inTurn = new Mutex()
  const onChange = (failure: string, act: () => Promise<unknown>) => (name: string | undefined) => {
    if (tenant === LOCAL_TENANT || (name ?? tenant) !== tenant) return
    outsideRequest(() => inTurn.run(() => parts.daemon.isStopping() || act())).catch(logged(failure))
  }
  const limits = onChange('could not apply the changed limits', () =>
    // A notification does not say which limits have changed, so the time to live is always looked at.
    putInForce(parts, tenant, { ttlSeconds: 'default' }),
  )
  const closings = onChange('could not erase the home', async () => {
    if (await untilDone(() => parts.tenantRemoval.remove(tenant))) noteErased()
  })
  await watchChanges(database, { tokens: () => parts.tokens.enforceSoon(), limits, closings })
  closings(tenant)
  return { erased }
}
