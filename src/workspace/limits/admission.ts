// What a tenant's limits mean for a new workspace, however it is made. The control plane decides the count.
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { overLimit } from '../../model/limits.ts'
import { count } from '../../model/units.ts'
import type { EngineName } from '../../protocol/api.ts'
import type { Limits } from '../../protocol/live.ts'
import type { Ownership } from '../settings/ownership.ts'

/**
 * Refuses an engine that the tenant may not have, and returns when the workspace must end. A fork passes its parent's
 * `endsAt`, so that forking gains no time.
 */
export function admit(limits: Limits, engine: EngineName = 'native', inherited?: string): Pick<Ownership, 'endsAt'> {
  checkTenantEngine(limits, engine)
  return { endsAt: earliest(endOfLife(limits, Date.now()), inherited) }
}

export function checkTenantEngine(limits: Limits, engine: EngineName): void {
  if (limits.engine === null || limits.engine === engine) return
  const message = "the tenant may make only virtual machines, and this workspace would share the host's kernel"
  throw new PawlError('forbidden', message, { hint: 'make a new workspace, and name no engine' })
}

/** When a workspace that was made at `madeAt` must end, if the tenant's workspaces have a time to live. */
export function endOfLife({ ttlSeconds }: Limits, madeAt: number): string | undefined {
  return ttlSeconds === null ? undefined : new Date(madeAt + ttlSeconds * 1000).toISOString()
}

/** Refuses a time to live that would end after `endsAt`. */
export function checkLifetime({ endsAt }: Pick<Ownership, 'endsAt'>, expiresAt: string | undefined): void {
  if (endsAt === undefined || (expiresAt !== undefined && expiresAt <= endsAt)) return
  const remedy = prose`choose an earlier time`
  throw overLimit(`a workspace's time to live, which ends this one at ${endsAt}`, 'Nothing was changed.', remedy)
}

/** The earliest of some times in ISO format. */
export function earliest(...times: (string | undefined)[]): string | undefined {
  return times.filter((time) => time !== undefined).sort()[0]
}

export function tenantIsFull(limit: number): PawlError {
  return overLimit(count(limit, 'workspace'), 'Nothing was made.', prose`delete some with ${cli`rm NAME`}`)
}
