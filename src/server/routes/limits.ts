// A tenant's limits, and the defaults for all tenants.
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { LOCAL_TENANT } from '../../model/names.ts'
import { noSuchTenant } from '../../workspace/index.ts'
import { forbidden, type Identity, ownsHost } from '../identity.ts'
import { checkEnforceable, putInForce } from '../quotas/changes.ts'
import { route } from '../route.ts'

export const limitRoutes = [
  route({
    at: 'GET /limits',
    summary: "A tenant's limits. Only the operator may name another tenant",
    needs: 'admin',
    handle: ({ registry, identity, input }) => registry.limits.of(readableTenant(identity, input.tenant)),
  }),
  route({
    at: 'PATCH /limits',
    summary: "Change a tenant's limits",
    needs: 'host',
    async handle(call) {
      const { registry } = call
      const { tenant, limits } = call.input
      if (tenant === LOCAL_TENANT)
        throw new PawlError('refused', `the tenant ${tenant} is the daemon's own user, who has no limits`, {
          hint: prose`limit its tokens with ${cli`serve --disk SIZE --requests N`}`,
        })
      checkEnforceable(limits)
      if (!(await registry.control.tenants.changeLimits(tenant, limits))) throw noSuchTenant(tenant)
      await putInForce(call, tenant, limits)
      return registry.limits.of(tenant)
    },
  }),
  route({
    at: 'GET /limits/defaults',
    summary: 'The limits of a tenant that has none of its own',
    needs: 'host',
    handle: ({ registry }) => registry.limits.defaults(),
  }),
  route({
    at: 'PATCH /limits/defaults',
    summary: 'Change the default limits, also for the tenants that exist',
    needs: 'host',
    async handle(call) {
      const { registry, input } = call
      checkEnforceable(input)
      await registry.control.tenants.changeDefaults(input)
      for (const { name } of await registry.control.tenants.list())
        if (name !== LOCAL_TENANT) await putInForce(call, name, input)
      return registry.limits.defaults()
    },
  }),
]

/** The tenant whose limits or usage a request asks for. The answer does not show whether another tenant exists. */
function readableTenant(identity: Identity, named = identity.tenant): string {
  if (ownsHost(identity) || (named === identity.tenant && identity.scope === null)) return named
  if (identity.scope !== null) throw forbidden(identity, 'host')
  throw new PawlError('forbidden', 'only the operator can read about another tenant')
}
