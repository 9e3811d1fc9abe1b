// A control group beside a tenant's workspaces, for the programs that the daemon itself runs for that tenant.
import { mkdirSync, rmdirSync } from 'node:fs'
import { join } from 'node:path'
import { tolerate } from '../../model/errors.ts'
import type { Strain, TenantResources } from '../engine.ts'
import { REFUSED } from './cgroup-parents.ts'
import { type Groups, measureGroups, strainIn } from './measure.ts'
import { availableControllers, limitTenant, removeTenantGroups } from './tenant-groups.ts'

export interface HelperGroup {
  /** The `cgroup.procs` files that a process writes itself into. There are none if the daemon may make no groups. */
  files: string[]
  measure(): { cpuMs: number; memory: number }
  strain(): Strain
  /** Removes the group, unless it still has a process. */
  remove(): void
}

/** Applies the tenant's limits, and makes the group if need be. */
export function openHelperGroup(tenant: TenantResources): HelperGroup {
  const places = Object.entries(limitTenant(tenant, availableControllers()))
  const groups: Groups = Object.fromEntries(
    places.map(([controller, { parent, version }]) => [controller, { path: join(parent, 'pawl-helpers'), version }]),
  )
  const paths = [...new Set(Object.values(groups).map(({ path }) => path))]
  for (const path of paths) mkdirSync(path, { recursive: true })
  return {
    files: paths.map((path) => join(path, 'cgroup.procs')),
    measure() {
      const { cpuMs = 0, memory = 0 } = measureGroups(groups)
      return { cpuMs, memory }
    },
    strain: () => strainIn(groups),
    remove() {
      for (const path of paths) tolerate(['EBUSY', ...REFUSED], () => rmdirSync(path))
      removeTenantGroups(tenant.key)
    },
  }
}
