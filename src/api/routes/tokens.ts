import { randomBytes } from 'node:crypto'
import type { TokenSelection } from '../../control/index.ts'
import { noSuchTenant } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { beyondLimit, TOKEN_DEPTH } from '../../model/limits.ts'
import { checkName, LOCAL_TENANT, OWN_TENANT_PREFIX } from '../../model/names.ts'
import { isAtLeast } from '../../model/roles.ts'
import { after } from '../../model/units.ts'
import type { TokenInfo } from '../../protocol/live.ts'
import { administersTenant, forbidden, type Identity, ownsHost } from '../identity.ts'
import type { ApiCall, InputOf } from '../route.ts'
import { type Accounts, type ApiServices, route } from '../services.ts'

const USUAL_SECONDS = 30 * 86_400

export const tokenRoutes = [
  route({
    at: 'POST /tokens',
    summary:
      "Make a token, with no more rights than its maker. It ends with its maker, unless it is a tenant's and an admin made it",
    needs: 'viewer',
    notInside: true,
    status: 201,
    handle: makeToken,
  }),
  route({
    at: 'GET /tokens',
    summary:
      "The tokens that last. A tenant's admin gets the tenant's, and any other token itself and those that it handed out",
    needs: 'viewer',
    notInside: true,
    handle: ({ tokens, identity }) => tokens.list(managedBy(identity)),
  }),
  route({
    at: 'DELETE /tokens/:token',
    summary: 'Revoke a token and all that it handed out. Their connections end',
    needs: 'viewer',
    notInside: true,
    async handle({ tokens, identity, param }) {
      const id = /^[1-9]\d*$/.test(param('token')) ? Number(param('token')) : 0
      const ended = await tokens.revoke(id, managedBy(identity))
      if (ended.length === 0)
        throw new PawlError('not-found', `there is no token ${param('token')}`, {
          hint: prose`list them with ${cli`token ls`}`,
        })
      // Close connections only after responding, so that a token which revokes itself still gets this answer.
      setImmediate(() => tokens.enforce())
      return ended
    },
  }),
]

interface Asking extends Pick<ApiCall<InputOf<'POST /tokens'>>, 'identity' | 'input'> {
  tokens: ApiServices['tokens']
  accounts: Pick<Accounts, 'control' | 'checkReaches'>
}

export async function makeToken(call: Asking): Promise<TokenInfo & { token: string }> {
  const { tokens, identity, input } = call
  const { role = identity.role === 'viewer' ? 'viewer' : 'agent', name = role, ttlSeconds = USUAL_SECONDS } = input
  checkName('token', name)
  if (!isAtLeast(identity.role, role)) throw forbidden(identity, role)
  // An empty scope is the right to make workspaces, which a token that is tied to certain ones does not have.
  if (input.workspaces?.length === 0 && identity.scope?.length) throw forbidden(identity, 'host')
  if (identity.marks.length >= TOKEN_DEPTH) throw beyondLimit(`tokens can be handed on ${TOKEN_DEPTH} deep`)
  for (const id of input.workspaces ?? []) await call.accounts.checkReaches(identity, id)
  const workspaces = input.workspaces ?? identity.scope
  const tenant = await tenantFor(call)
  // A tenant must be able to replace its own key, and must keep its keys when the operator replaces one.
  const isIndependent =
    administersTenant(identity) && tenant !== LOCAL_TENANT && (input.tenant ?? identity.tenant) === tenant
  const parent = isIndependent ? undefined : identity.token
  const [expiresAt = null] = [after(ttlSeconds), parent?.expiresAt].flatMap((time) => time ?? []).sort()
  return tokens.add({ name, tenant, role, workspaces, expiresAt, parent: parent?.id ?? null })
}

/** The tenant of a new token. One that the operator ties to what it makes gets a new tenant. */
async function tenantFor({ accounts: { control }, identity, input }: Asking): Promise<string> {
  if (input.tenant === undefined && input.workspaces?.length === 0 && ownsHost(identity)) {
    const name = `${OWN_TENANT_PREFIX}${randomBytes(8).toString('hex')}`
    await control.tenants.add({ name, createdAt: new Date().toISOString() })
    return name
  }
  const { tenant = identity.tenant } = input
  if (tenant === identity.tenant) return tenant
  if (!ownsHost(identity)) throw forbidden(identity, 'host')
  if (input.workspaces?.length)
    throw new PawlError('invalid', "a tenant's token cannot be tied to another's workspaces")
  const found = await control.tenants.get(tenant)
  if (found && !found.isClosed) return tenant
  throw noSuchTenant(tenant)
}

/** The tokens that the identity may list and revoke. Undefined stands for all. */
function managedBy(identity: Identity): TokenSelection | undefined {
  if (ownsHost(identity)) return undefined
  return { tenant: identity.tenant, below: administersTenant(identity) ? undefined : (identity.token?.id ?? 0) }
}
