import { route } from '../services.ts'

export const secretRoutes = [
  route({
    at: 'PUT /secrets/:name',
    summary: "Store a secret of the caller's tenant, or replace its value and hosts",
    needs: 'tenant',
    disk: 'none',
    handle: ({ accounts, identity, param, input }) =>
      accounts.vault.set(identity.tenant, param('name'), input.value, input.hosts),
  }),
  route({
    at: 'GET /secrets',
    summary: "The names and hosts of the tenant's secrets",
    needs: 'tenant',
    handle: ({ accounts, identity }) => accounts.vault.list(identity.tenant),
  }),
  route({
    at: 'DELETE /secrets/:name',
    summary: 'Remove a secret. Its placeholders stop working at once',
    needs: 'tenant',
    handle: ({ accounts, identity, param }) => accounts.vault.remove(identity.tenant, param('name')),
  }),
]
