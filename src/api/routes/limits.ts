// A tenant's limits and usage, and the default limits for all tenants.

import { noSuchTenant } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { LOCAL_TENANT } from '../../model/names.ts'
import { HOUR_MS } from '../../model/units.ts'
import type { LimitChanges, Limits } from '../../protocol/live.ts'
import { logged } from '../../system/index.ts'
import { type Identity, ownsHost } from '../identity.ts'
import { route } from '../services.ts'

const NO_USAGE = { awakeSeconds: 0, cpuSeconds: 0, memoryByteSeconds: 0, diskByteSeconds: 0, bytesIn: 0, bytesOut: 0 }

export const limitRoutes = [
  route({
    at: 'GET /limits',
    summary: "A tenant's limits. Only the operator may name another tenant",
    needs: 'tenant',
    handle: ({ accounts, identity, input }) => accounts.limits.of(readableTenant(identity, input.tenant)),
  }),
  route({
    at: 'PATCH /limits',
    summary: "Change a tenant's limits",
    needs: 'host',
    async handle(call) {
      const { accounts } = call
      const { tenant, limits } = call.input
      if (tenant === LOCAL_TENANT)
        throw new PawlError('refused', `the tenant ${tenant} is the daemon's own user, who has no limits`, {
          hint: prose`limit its tokens with ${cli`serve --disk SIZE --requests N`}`,
        })
      const { tenants } = accounts.control
      accounts.checkEnforceable(limits, await accounts.limits.of(tenant))
      const change = async (changes: LimitChanges): Promise<void> => {
        if (!(await tenants.changeLimits(tenant, changes))) throw noSuchTenant(tenant)
        await accounts.putInForce(tenant, changes)
      }
      await changeOrRevert(change, limits, (await tenants.get(tenant))?.limits)
      return accounts.limits.of(tenant)
    },
  }),
  route({
    at: 'GET /limits/defaults',
    summary: 'The limits of a tenant that has none of its own',
    needs: 'host',
    handle: ({ accounts }) => accounts.limits.defaults(),
  }),
  route({
    at: 'PATCH /limits/defaults',
    summary: 'Change the default limits, also for the tenants that exist',
    needs: 'host',
    async handle(call) {
      const { accounts, input } = call
      const { tenants } = accounts.control
      accounts.checkEnforceable(input, await accounts.limits.defaults())
      const change = async (changes: LimitChanges): Promise<void> => {
        await tenants.changeDefaults(changes)
        for (const { name } of await tenants.list()) if (name !== LOCAL_TENANT) await accounts.putInForce(name, changes)
      }
      await changeOrRevert(change, input, await tenants.defaults())
      return accounts.limits.defaults()
    },
  }),
  route({
    at: 'GET /usage',
    summary: 'What tenants have used, also removed ones. Any caller but the operator gets only its own tenant',
    needs: 'tenant',
    async handle({ accounts, identity, input }) {
      const isOperator = ownsHost(identity)
      const tenant = isOperator ? input.tenant : readableTenant(identity, input.tenant)
      if (tenant === LOCAL_TENANT)
        throw new PawlError('refused', `the tenant ${tenant} is the daemon's own user, whose usage is not recorded`)
      await accounts.recordUsage()
      const [now, hourOf] = [Date.now(), (time: number): number => time - (time % HOUR_MS)]
      const since = hourOf(input.since ?? 0)
      const until = input.until === undefined || input.until > now ? now : hourOf(input.until)
      if (since >= until)
        throw new PawlError('invalid', '`since` must be in the past, and in an earlier hour than `until`', {
          hint: 'usage is kept by the hour',
        })
      const totals = await accounts.control.usage.totals({ tenant, since, until })
      const present = tenant === undefined ? undefined : await accounts.control.tenants.get(tenant)
      if (present && !totals.some(({ tenantCreatedAt }) => tenantCreatedAt === present.createdAt))
        totals.push({ ...NO_USAGE, tenant: present.name, tenantCreatedAt: present.createdAt })
      if (tenant !== undefined && totals.length === 0) throw noSuchTenant(tenant)
      const range = { since: new Date(since).toISOString(), until: new Date(until).toISOString() }
      // An earlier tenant of the same name was somebody else.
      const visible = totals.filter(({ tenantCreatedAt }) => isOperator || tenantCreatedAt === present?.createdAt)
      return visible.map((each) => ({ ...each, ...range }))
    },
  }),
]

/** The tenant whose limits or usage a request asks for. The answer does not show whether another tenant exists. */
function readableTenant(identity: Identity, named = identity.tenant): string {
  if (ownsHost(identity) || named === identity.tenant) return named
  throw new PawlError('forbidden', 'only the operator can read about another tenant')
}

/** Makes a change, and takes it back if it fails. `before` has the limits that were set until now. */
async function changeOrRevert(
  change: (changes: LimitChanges) => Promise<void>,
  changes: LimitChanges,
  before: Partial<Limits> = {},
): Promise<void> {
  try {
    await change(changes)
  } catch (error) {
    const unset = Object.fromEntries(Object.keys(changes).map((name) => [name, 'default']))
    await change({ ...unset, ...before }).catch(logged('could not take back a change of limits'))
    throw error
  }
}
