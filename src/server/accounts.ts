// Carries changes of tokens, tenants and limits over to this daemon's workspaces.
import type { Accounts } from '../api/index.ts'
import { collectAfterErasing } from '../maintenance/index.ts'
import { checkEnforceable, putInForce } from './quotas/changes.ts'
import type { DaemonServices } from './route.ts'
import { workspaceById } from './scope.ts'

export function accountsOf(parts: Pick<DaemonServices, 'registry' | 'quotas' | 'tenantRemoval' | 'daemon'>): Accounts {
  const { registry, tenantRemoval } = parts
  return {
    control: registry.control,
    vault: registry.vault,
    limits: registry.limits,
    checkReaches: (identity, id) => workspaceById({ registry, identity }, id),
    checkEnforceable,
    putInForce: (tenant, changes) => putInForce(parts, tenant, changes),
    async removeTenant(name) {
      if (!(await tenantRemoval.remove(name))) return false
      await collectAfterErasing(registry, [])
      return true
    },
    recordUsage: () => registry.meter.record(),
  }
}
