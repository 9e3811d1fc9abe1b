import { changedLimits, noSuchTenant } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { checkName, isOwnTenant, LOCAL_TENANT, OWN_TENANT_PREFIX } from '../../model/names.ts'
import { formatEndpoint, parseHost } from '../../policy/hosts.ts'
import { route } from '../services.ts'

export const tenantRoutes = [
  route({
    at: 'POST /tenants',
    summary: 'Make a tenant',
    needs: 'host',
    status: 201,
    async handle({ accounts, input: { name, limits = {} } }) {
      checkName('tenant', name)
      if (isOwnTenant(name))
        throw new PawlError('invalid', `the name of a tenant cannot begin with ${OWN_TENANT_PREFIX}`, {
          hint: prose`such names are for the tenants that ${cli`token create --own`} makes`,
        })
      accounts.checkEnforceable(limits, await accounts.limits.defaults())
      const tenant = { name, createdAt: new Date().toISOString(), limits: changedLimits({}, limits) }
      if (await accounts.control.tenants.add(tenant)) return { ...tenant, limits: await accounts.limits.of(name) }
      throw new PawlError('conflict', `there already is a tenant named ${name}`)
    },
  }),
  route({
    at: 'GET /tenants',
    summary: 'List the tenants',
    needs: 'host',
    async handle({ accounts }) {
      const tenants = await accounts.control.tenants.list()
      return Promise.all(tenants.map(async (each) => ({ ...each, limits: await accounts.limits.of(each.name) })))
    },
  }),
  route({
    at: 'PATCH /git-hosts',
    summary:
      'Let a tenant fetch from and push to these private Git servers, or no longer. It gives all that are allowed',
    needs: 'host',
    async handle({ accounts, input: { tenant, hosts, remove } }) {
      const patterns = hosts.map((each) => {
        const parsed = parseHost(each)
        if (parsed && parsed.host !== '*') return formatEndpoint(parsed)
        throw new PawlError('invalid', `${JSON.stringify(each)} is no host; write NAME, *.NAME or NAME:PORT`)
      })
      const allowed = await accounts.control.tenants.allowGitHosts(tenant, patterns, !remove)
      if (allowed) return allowed
      throw new PawlError('not-found', `there is no tenant named ${tenant}`)
    },
  }),
  route({
    at: 'DELETE /tenants/:tenant',
    summary: 'Stop and erase all that a tenant has. This cannot be undone',
    needs: 'host',
    async handle({ accounts, param }) {
      const name = param('tenant')
      if (name === LOCAL_TENANT)
        throw new PawlError('refused', `the tenant ${name} is the daemon's own user, and stays`)
      if (!(await accounts.removeTenant(name))) throw noSuchTenant(name)
    },
  }),
]
