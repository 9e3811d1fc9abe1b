// Maps the claims of a person's token to a tenant and a role.
import { PawlError } from '../../model/errors.ts'
import { isName, LOCAL_TENANT } from '../../model/names.ts'
import { ROLES, type Role } from '../../model/roles.ts'

export type Claims = Record<string, unknown>

/** A tenant or a role: either written out, or taken from a claim. */
type Part = { text: string } | { claim: string }

export interface Mapping {
  condition: { claim: string; value: string } | undefined
  tenant: Part
  role: Part
}

export interface Grant {
  tenant: string
  role: Role
}

const MAPPING = /^(?:([^={}]+)=(.+?):)?(\{[^{}]+\}|[^:{}=]+):(\{[^{}]+\}|[^:{}=]+)$/
const LONGEST_NAME = 256

/** Parses `[CLAIM=VALUE:]TENANT:ROLE`, in which `{CLAIM}` can stand for the tenant or the role. */
export function parseMapping(text: string): Mapping {
  const refuse = (why: string): never => {
    throw new PawlError('invalid', `cannot use the mapping ${JSON.stringify(text)}: ${why}`, {
      hint: "write CLAIM=VALUE:TENANT:ROLE, as in groups=acme-staff:acme:reviewer, or '{org}:{role}'",
    })
  }
  const [, claim, value = '', ...parts] = MAPPING.exec(text) ?? refuse('it does not end in a tenant and a role')
  const [tenant, role] = parts.map((part) => (part[0] === '{' ? { claim: part.slice(1, -1) } : { text: part })) as [
    Part,
    Part,
  ]
  if ('text' in tenant && !isName(tenant.text)) refuse(`${tenant.text} cannot be the name of a tenant`)
  if ('text' in role && !ROLES.some((each) => each === role.text)) refuse(`the roles are ${ROLES.join(', ')}`)
  if ('text' in tenant && !claim) refuse('it would let in everybody who has an account at the provider')
  if ('text' in tenant && tenant.text === LOCAL_TENANT && 'claim' in role)
    refuse(`a claim cannot choose a role in the operator's own tenant, ${LOCAL_TENANT}`)
  return { condition: claim ? { claim, value } : undefined, tenant, role }
}

/** What each mapping that fits the claims would grant, in their order. A claim never names the operator's tenant. */
export function grantsFor(mappings: Mapping[], claims: Claims): Grant[] {
  const valuesFor = (part: Part): string[] => ('text' in part ? [part.text] : valuesOf(claims, part.claim))
  return mappings.flatMap(({ condition, ...parts }) => {
    if (condition && !valuesOf(claims, condition.claim).includes(condition.value)) return []
    // With several tenants in a claim, nothing says which of them a role is for.
    const [tenant, another] = valuesFor(parts.tenant)
    const role = ROLES.findLast((each) => valuesFor(parts.role).includes(each))
    if (!tenant || another || !role || ('claim' in parts.tenant && tenant === LOCAL_TENANT)) return []
    return { tenant, role }
  })
}

/** What the log calls a person. It has a character that no token's name can have, so no token can pass for them. */
export function personIn(claims: Claims): string {
  const [email] = valuesOf(claims, 'email')
  const name = email?.includes('@') ? email : `oidc:${claims.sub}`
  return name.replace(/[^!-~]|#/gu, '?').slice(0, LONGEST_NAME)
}

/** A claim's values. A name with dots may lead into an object, as `realm_access.roles` does. */
function valuesOf(claims: Claims, name: string): string[] {
  // Many providers let people type in any address.
  if (name === 'email' && claims.email_verified !== true) return []
  const inside = (parent: unknown, key: string): unknown =>
    typeof parent === 'object' && parent !== null && Object.hasOwn(parent, key) ? (parent as Claims)[key] : undefined
  return [inside(claims, name) ?? name.split('.').reduce(inside, claims)]
    .flat()
    .flatMap((value) => (['string', 'number', 'boolean'].includes(typeof value) ? String(value) : []))
}
