// What a tenant's limits mean for an engine.
import { availableParallelism, totalmem } from 'node:os'
import type { Limits, Resources } from '../protocol/live.ts'
import type { TenantResources } from './engine.ts'

/** The limits that control groups enforce. */
export function resourcesIn({ cpus, memory, processes }: Partial<Limits>): Omit<TenantResources, 'key'> {
  return { cpus: cpus ?? undefined, memory: memory ?? undefined, processes: processes ?? undefined }
}

/** Lowers a workspace's own resources to its tenant's limits. `usual` is what it gets where it asks for nothing. */
export function withinLimits(limits: Limits, own: Resources, usual: Resources = {}): Resources {
  const within = { ...own }
  for (const name of ['cpus', 'memory'] as const) {
    const limit = limits[name]
    if (limit !== null && (own[name] ?? usual[name] ?? 0) > limit) within[name] = limit
  }
  return within
}

/** The most that a native workspace can use: its own resources, or else its tenant's limits where those are below the machine's. */
export function usableWithin(limits: Limits, own: Resources): Resources {
  return withinLimits(limits, own, { cpus: availableParallelism(), memory: totalmem() })
}
