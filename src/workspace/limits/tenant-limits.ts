// Works out the limits that hold for a tenant: its own, or else the operator's defaults, or else pawl's.

import { availableParallelism, totalmem } from 'node:os'
import type { TenantStore } from '../../control/index.ts'
import { tryTenantLimits } from '../../engines/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import {
  TENANT_AWAKE,
  TENANT_PROCESSES,
  TENANT_SHARE,
  TENANT_WORKSPACES,
  TOKEN_DISK_BYTES,
  TOKEN_REQUESTS,
} from '../../model/limits.ts'
import { LOCAL_TENANT } from '../../model/names.ts'
import { MiB } from '../../model/units.ts'
import type { Limits } from '../../protocol/live.ts'

export const UNLIMITED: Limits = {
  workspaces: null,
  awake: null,
  disk: null,
  cpus: null,
  memory: null,
  processes: null,
  requests: null,
  ttlSeconds: null,
  engine: null,
}

export class TenantLimits {
  private readonly tenants: TenantStore
  private readonly lastRead = new Map<string, Limits>()
  /** The limits that running servers were given with `serve --disk` and `--requests`. */
  private readonly served = new Set<Partial<Limits>>()
  private builtIn: Limits | undefined

  constructor(tenants: TenantStore) {
    this.tenants = tenants
  }

  /** Reads a tenant's limits. The local tenant has none. */
  async of(name: string): Promise<Limits> {
    if (name === LOCAL_TENANT) return UNLIMITED
    const [tenant, defaults] = await Promise.all([this.tenants.get(name), this.defaults()])
    if (!tenant) throw noSuchTenant(name)
    const limits = { ...defaults, ...tenant.limits }
    this.lastRead.set(name, limits)
    return limits
  }

  /** What `of` last returned, for code that cannot wait. `of` is called whenever a workspace is made or woken. */
  known(name: string): Limits {
    return this.lastRead.get(name) ?? UNLIMITED
  }

  /** The limits of a tenant that has none of its own. */
  async defaults(): Promise<Limits> {
    this.builtIn ??= builtInLimits()
    return Object.assign({}, this.builtIn, ...this.served, await this.tenants.defaults())
  }

  /** Puts a server's limits in place of pawl's own defaults, until the returned function is called. */
  useWhileServing(given: { [Name in 'disk' | 'requests']?: number | null | undefined }): () => void {
    const { disk, requests } = given
    const limits = { ...(disk !== undefined && { disk }), ...(requests !== undefined && { requests }) }
    this.served.add(limits)
    return () => void this.served.delete(limits)
  }
}

/** pawl's own defaults. They leave out what this machine cannot enforce. */
function builtInLimits(): Limits {
  const machine = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY)
  const ifEnforceable = (name: 'cpus' | 'memory' | 'processes', amount: number): number | null => {
    try {
      tryTenantLimits({ [name]: amount })
      return amount
    } catch (error) {
      if (error instanceof PawlError) return null
      throw error
    }
  }
  return {
    ...UNLIMITED,
    workspaces: TENANT_WORKSPACES,
    awake: TENANT_AWAKE,
    disk: TOKEN_DISK_BYTES,
    cpus: ifEnforceable('cpus', Math.max(1, Math.floor(availableParallelism() * TENANT_SHARE))),
    memory: ifEnforceable('memory', Math.floor((machine * TENANT_SHARE) / MiB) * MiB),
    processes: ifEnforceable('processes', TENANT_PROCESSES),
    requests: TOKEN_REQUESTS,
  }
}

export function noSuchTenant(name: string): PawlError {
  return new PawlError('not-found', `there is no tenant named ${JSON.stringify(name)}`, {
    hint: prose`list them with ${cli`tenant ls`}`,
  })
}
