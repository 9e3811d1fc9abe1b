/** The roles, from the least to the most privileged. Each may do everything that the earlier ones may. */
export const ROLES = ['viewer', 'agent', 'reviewer', 'admin'] as const

export type Role = (typeof ROLES)[number]

export function isAtLeast(role: Role, needed: Role): boolean {
  return ROLES.indexOf(role) >= ROLES.indexOf(needed)
}
