/** Each may do all that the ones before it may. */
export const ROLES = ['viewer', 'agent', 'reviewer', 'admin'] as const

export type Role = (typeof ROLES)[number]

export function isAtLeast(role: Role, needed: Role): boolean {
  return ROLES.indexOf(role) >= ROLES.indexOf(needed)
}
