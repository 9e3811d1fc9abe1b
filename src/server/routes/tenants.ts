import { changedLimits } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import { checkName } from '../../model/names.ts'
import { checkEnforceable } from '../quotas/changes.ts'
import { route } from '../route.ts'

export const tenantRoutes = [
  route({
    at: 'POST /tenants',
    summary: 'Make a tenant',
    needs: 'host',
    status: 201,
    async handle({ registry, input: { name, limits = {} } }) {
      checkName('tenant', name)
      checkEnforceable(limits)
      const tenant = { name, createdAt: new Date().toISOString(), limits: changedLimits({}, limits) }
      if (await registry.control.tenants.add(tenant)) return { ...tenant, limits: await registry.limits.of(name) }
      throw new PawlError('conflict', `there already is a tenant named ${name}`)
    },
  }),
  route({
    at: 'GET /tenants',
    summary: 'List the tenants',
    needs: 'host',
    async handle({ registry }) {
      const tenants = await registry.control.tenants.list()
      return Promise.all(tenants.map(async (each) => ({ ...each, limits: await registry.limits.of(each.name) })))
    },
  }),
]
