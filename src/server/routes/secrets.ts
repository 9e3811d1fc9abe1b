import { route } from '../route.ts'
import { tenantOfSecrets } from '../secret-access.ts'

export const secretRoutes = [
  route({
    at: 'PUT /secrets/:name',
    summary: "Store a secret of the caller's tenant, or replace its value and hosts",
    needs: 'admin',
    disk: 'none',
    handle: ({ registry, identity, param, input }) =>
      registry.vault.set(tenantOfSecrets(identity), param('name'), input.value, input.hosts),
  }),
  route({
    at: 'GET /secrets',
    summary: "The names and hosts of the tenant's secrets",
    needs: 'admin',
    handle: ({ registry, identity }) => registry.vault.list(tenantOfSecrets(identity)),
  }),
  route({
    at: 'DELETE /secrets/:name',
    summary: 'Remove a secret. Its placeholders stop working at once',
    needs: 'admin',
    handle: ({ registry, identity, param }) => registry.vault.remove(tenantOfSecrets(identity), param('name')),
  }),
]
