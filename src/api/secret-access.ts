// Decides who may use a tenant's secrets.
import { PawlError } from '../model/errors.ts'
import type { PolicyRights } from '../sources/index.ts'
import { forbidden, type Identity, ownsHost } from './identity.ts'

/** The tenant whose secrets the identity may name. One that is tied to certain workspaces has only what those have. */
export function tenantOfSecrets(identity: Identity): string {
  if (identity.scope === null) return identity.tenant
  if (identity.inside) throw forbidden(identity)
  throw new PawlError('forbidden', "a token that is tied to workspaces cannot use its tenant's secrets", {
    hint: 'ask whoever gave you the token',
  })
}

/** What the identity may put into a workspace's policy. */
export function policyRightsOf(identity: Identity): PolicyRights {
  return { mayLoosen: ownsHost(identity), mayUseSecrets: identity.scope === null, mayResize: identity.role === 'admin' }
}
