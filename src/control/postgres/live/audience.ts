// Who hears of a change: the tenants that reach a workspace, and the processes that listen for those tenants.
import { isOwnTenant, LOCAL_TENANT } from '../../../model/names.ts'
import type { Database } from '../database.ts'

const RETRY_MS = 1000

/** The tenants that reach the workspaces of this one, always in the same order. */
export function audienceOf(tenant: string): string[] {
  return isOwnTenant(tenant) ? [tenant, LOCAL_TENANT] : [tenant]
}

/**
 * Calls `changed` for each notification that names one of the tenants, and whenever one may have been missed, which
 * includes the time before it began to listen. Returns how to stop.
 */
export function watchTenants(database: Database, channel: string, tenants: string[], changed: () => void): () => void {
  let isStopped = false
  let stopListening: (() => void) | undefined
  const hear = (tenant: string | undefined): void => {
    if (tenant === undefined || tenants.includes(tenant)) changed()
  }
  const listen = (): void =>
    void database.listen(channel, hear).then(
      (stop) => {
        stopListening = stop
        if (isStopped) stop()
        else changed()
      },
      () => setTimeout(() => isStopped || listen(), RETRY_MS).unref(),
    )
  listen()
  return () => {
    isStopped = true
    stopListening?.()
  }
}
