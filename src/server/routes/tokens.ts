import { after } from '../../history/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { beyondLimit, TOKEN_DEPTH } from '../../model/limits.ts'
import { checkName } from '../../model/names.ts'
import { isAtLeast } from '../../model/roles.ts'
import { forbidden, type Identity, ownsHost } from '../identity.ts'
import { route } from '../route.ts'
import { workspaceById } from '../scope.ts'

const USUAL_SECONDS = 30 * 86_400

export const tokenRoutes = [
  route({
    at: 'POST /tokens',
    summary: 'Make a token. One that a token makes has no more than that one, and ends with it',
    needs: 'viewer',
    notInside: true,
    status: 201,
    async handle(call) {
      const { registry, tokens, identity, input } = call
      const { role = identity.role === 'viewer' ? 'viewer' : 'agent', name = role, ttlSeconds = USUAL_SECONDS } = input
      checkName('token', name)
      const { tenant = identity.tenant } = input
      if (tenant !== identity.tenant && !ownsHost(identity)) throw forbidden(identity, 'host')
      if (!(await registry.control.tenants.get(tenant)))
        throw new PawlError('not-found', `there is no tenant named ${JSON.stringify(tenant)}`)
      if (!isAtLeast(identity.role, role)) throw forbidden(identity, role)
      // An empty scope is the right to make workspaces, which a token that is tied to certain ones does not have.
      if (input.workspaces?.length === 0 && identity.scope?.length) throw forbidden(identity, 'host')
      if (identity.marks.length >= TOKEN_DEPTH) throw beyondLimit(`tokens can be handed on ${TOKEN_DEPTH} deep`)
      const workspaces = input.workspaces?.map((id) => workspaceById(call, id).id) ?? identity.scope
      const [expiresAt = null] = [after(ttlSeconds), identity.token?.expiresAt].flatMap((time) => time ?? []).sort()
      return tokens.add({ name, tenant, role, workspaces, expiresAt, parent: identity.token?.id ?? null })
    },
  }),
  route({
    at: 'GET /tokens',
    summary: 'The tokens that last. Below an admin of the host, its own and those that it handed out',
    needs: 'viewer',
    notInside: true,
    handle: ({ tokens, identity }) => tokens.list(topOf(identity)),
  }),
  route({
    at: 'DELETE /tokens/:token',
    summary: 'Revoke a token and all that it handed out. Their connections end',
    needs: 'viewer',
    notInside: true,
    async handle({ tokens, identity, param }) {
      const id = /^[1-9]\d*$/.test(param('token')) ? Number(param('token')) : 0
      const ended = await tokens.revoke(id, topOf(identity))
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

function topOf(identity: Identity): number | undefined {
  return ownsHost(identity) ? undefined : (identity.token?.id ?? 0)
}
