import { PawlError } from '../../model/errors.ts'
import { checkName } from '../../model/names.ts'
import { route } from '../route.ts'

export const tenantRoutes = [
  route({
    at: 'POST /tenants',
    summary: 'Make a tenant',
    needs: 'host',
    status: 201,
    async handle({ registry, input: { name } }) {
      checkName('tenant', name)
      const tenant = { name, createdAt: new Date().toISOString() }
      if (await registry.control.tenants.add(tenant)) return tenant
      throw new PawlError('conflict', `there already is a tenant named ${name}`)
    },
  }),
  route({
    at: 'GET /tenants',
    summary: 'List the tenants',
    needs: 'host',
    handle: ({ registry }) => registry.control.tenants.list(),
  }),
]
