import { PawlError } from './errors.ts'

export const DEFAULT_WORKSPACE = 'default'
export const DEFAULT_IMAGE = 'default'

const NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/

/** Whether `name` is valid for a workspace, checkpoint or the like. It must also fit in a Git ref and in `A..B`. */
export function isName(name: string): boolean {
  return NAME.test(name) && !/\.\.|\.$|\.lock$/.test(name)
}

export function checkName(
  what:
    | 'workspace'
    | 'checkpoint'
    | 'terminal'
    | 'token'
    | 'secret'
    | 'tenant'
    | 'template'
    | 'task'
    | 'check'
    | 'scope'
    | 'image',
  name: string,
): void {
  const numeric = what === 'checkpoint' && /^\d+$/.test(name)
  if (isName(name) && !numeric) return
  throw new PawlError(
    'invalid',
    `${JSON.stringify(name)} cannot be the name of ${what === 'image' ? 'an' : 'a'} ${what}`,
    {
      hint: numeric
        ? 'a number means a step; put a letter in the name'
        : 'use up to 64 letters, digits, dashes, underscores and single dots, starting with a letter or digit',
    },
  )
}

/** Whether `name` is valid for a Debian package. It must not end in a dash, which apt takes to mean "remove". */
export function isPackage(name: string): boolean {
  return /^[a-z0-9][a-z0-9+.-]{0,126}[a-z0-9+]$/.test(name)
}

export function checkPackage(name: string): void {
  if (!isPackage(name)) throw new PawlError('invalid', `${JSON.stringify(name)} cannot be the name of a Debian package`)
}

export function randomName(prefix: string): string {
  return `${prefix}-${Math.random().toString(36).slice(2, 10)}`
}

/** The tenant of the user who runs the daemon. */
export const LOCAL_TENANT = 'local'

/** How the name of a tenant that `token create --own` made begins. */
export const OWN_TENANT_PREFIX = 'own-'

/**
 * Whether `token create --own` made the tenant. Such a tenant keeps the daemon's user's programs apart from each other,
 * and not from that user: the local tenant reaches its workspaces too.
 */
export function isOwnTenant(tenant: string): boolean {
  return tenant.startsWith(OWN_TENANT_PREFIX)
}

/** Whether the tenant is a customer of the operator's, whose workspaces nobody else reaches. */
export function isCustomer(tenant: string): boolean {
  return tenant !== LOCAL_TENANT && !isOwnTenant(tenant)
}
