// Works out the limits that hold for a tenant: its own, or else the operator's defaults, or else pawl's.

import { TENANT_AWAKE, TENANT_WORKSPACES, TOKEN_DISK_BYTES, TOKEN_REQUESTS } from '../model/limits.ts'
import { LOCAL_TENANT } from '../model/names.ts'
import type { Limits } from '../protocol/live.ts'
import type { TenantStore } from './control-plane.ts'
import { noSuchTenant } from './not-found.ts'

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

const BUILT_IN: Limits = {
  ...UNLIMITED,
  workspaces: TENANT_WORKSPACES,
  awake: TENANT_AWAKE,
  disk: TOKEN_DISK_BYTES,
  requests: TOKEN_REQUESTS,
}

export class TenantLimits {
  private readonly tenants: TenantStore
  private readonly lastRead = new Map<string, Limits>()
  /** The limits that running servers were given with `serve --disk` and `--requests`. */
  private readonly served = new Set<Partial<Limits>>()
  private readonly ofMachine: () => Partial<Limits>
  private builtIn: Limits | undefined

  /** `ofMachine` gives those of pawl's own defaults that depend on the machine. It is called once. */
  constructor(tenants: TenantStore, ofMachine: () => Partial<Limits>) {
    this.ofMachine = ofMachine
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
    this.builtIn ??= { ...BUILT_IN, ...this.ofMachine() }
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
