// How a tenant's row changes. Every control plane decides with these, inside its own transaction.
import type { StoredTenant, TenantStore } from './control-plane.ts'

type Trust = Awaited<ReturnType<TenantStore['trustHostKey']>>

export function changedGitHosts({ gitHosts = [] }: StoredTenant, hosts: string[], isAllowed: boolean): string[] {
  const others = gitHosts.filter((host) => !hosts.includes(host))
  return isAllowed ? [...new Set([...others, ...hosts])] : others
}

/** Decides `trustHostKey`. `next` is the tenant to store, if that has changed. */
export function withHostKey(
  tenant: StoredTenant | undefined,
  server: string,
  fingerprint: string,
  { replaces, most }: { replaces: boolean; most: number },
): { outcome: Trust; next?: StoredTenant } {
  const known = tenant?.hostKeys?.[server]
  if (known === fingerprint) return { outcome: 'known' }
  if (!tenant || (known && !replaces)) return { outcome: 'differs' }
  const hostKeys = { ...tenant.hostKeys, [server]: fingerprint }
  return Object.keys(hostKeys).length > most ? { outcome: 'full' } : { outcome: 'added', next: { ...tenant, hostKeys } }
}
