// Limits on CPU and memory, in whichever version of control groups the host lets this user make one.
import { existsSync, mkdirSync, rmdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { readText } from '../../linux/processes/processes.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, toText } from '../../model/paths.ts'
import type { Resources } from '../../protocol/live.ts'
import { sha256 } from '../../tree/content.ts'
import type { TenantResources, Unenforced } from '../engine.ts'
import { CONTROLLERS, type Controller, hierarchyOf, parentIn, REFUSED, whyMissing } from './cgroup-parents.ts'
import { limitFiles, type Place, type Places, setLimit } from './limit-files.ts'
import { delegatedScope } from './systemd-scope.ts'
import { limitTenant } from './tenant-groups.ts'

const EMPTYING = { tries: 200, ms: 5 }

/**
 * Applies limits to a workspace's control groups, creating them if need be. Returns their `cgroup.procs` files, and an
 * `obstacle` if some limit cannot be enforced. `supervisor` is the process whose descendants will join the groups.
 * With a `tenant`, the groups lie inside the tenant's, whose limits are applied too.
 */
export async function limitGroups(
  directory: BytePath,
  { cpus, memory }: Resources,
  supervisor: number,
  tenant?: TenantResources,
): Promise<{ files: string[]; obstacle: Unenforced | undefined }> {
  const places = { ...(tenant && limitTenant(tenant)), ...readPlaces(directory) }
  if (tenant) {
    for (const place of Object.values(places)) mkdirSync(groupIn(place, directory), { recursive: true })
    writeFileSync(recordIn(directory), JSON.stringify(places))
  }
  const missing: Controller[] = []
  for (const controller of CONTROLLERS) {
    const amount = controller === 'cpu' ? cpus : memory
    const place =
      places[controller] ?? (amount === undefined ? undefined : await placeFor(controller, supervisor, places))
    const group = place && groupIn(place, directory)
    if (place && group && (existsSync(group) || tolerate(REFUSED, () => mkdirSync(group) ?? true))) {
      places[controller] = place
      writeFileSync(recordIn(directory), JSON.stringify(places))
      if (setLimit(group, limitFiles(controller, place.version, amount))) continue
    }
    if (amount !== undefined) missing.push(controller)
  }
  const files = [...new Set(Object.values(places).map((place) => join(groupIn(place, directory), 'cgroup.procs')))]
  if (!missing[0]) return { files, obstacle: undefined }
  const instead = {
    cpus: missing.includes('cpu') ? undefined : cpus,
    memory: missing.includes('memory') ? undefined : memory,
  }
  return { files, obstacle: { ...whyMissing(missing, hierarchyOf(missing[0], supervisor)), instead } }
}

/** The groups that a workspace has, by controller. */
export function groupsOf(directory: BytePath): Partial<Record<Controller, { path: string; version: 1 | 2 }>> {
  const places = Object.entries(readPlaces(directory))
  return Object.fromEntries(
    places.map(([name, place]) => [name, { path: groupIn(place, directory), version: place.version }]),
  )
}

export async function removeGroups(directory: BytePath): Promise<void> {
  for (const group of Object.values(readPlaces(directory)).map((place) => groupIn(place, directory))) {
    // The last processes may still be on their way out.
    for (let tries = 0; tries < EMPTYING.tries && existsSync(group); tries++) {
      if (!tolerate(['EBUSY', ...REFUSED], () => rmdirSync(group) ?? true)) await setTimeout(EMPTYING.ms)
    }
  }
  rmSync(recordIn(directory), { force: true })
}

async function placeFor(controller: Controller, supervisor: number, taken: Places): Promise<Place | undefined> {
  const hierarchy = hierarchyOf(controller, supervisor)
  if (!hierarchy) return undefined
  const { version } = hierarchy
  // In version 2, a process that joined a second group would leave the first.
  const shared = version === 2 && Object.values(taken).find((place) => place.version === 2)
  if (shared) return shared
  const scope = version === 2 ? await delegatedScope(supervisor, controller) : undefined
  const parent = scope ?? parentIn(hierarchy, controller)
  return parent === undefined ? undefined : { parent, version }
}

function groupIn({ parent }: Place, directory: BytePath): string {
  return join(parent, `pawl-${sha256(directory).slice(0, 16)}`)
}

/** The file that records where a workspace's groups are. A later daemon may be in another group, and must find them. */
function recordIn(directory: BytePath): string {
  return join(toText(directory), 'cgroups.json')
}

/** The recorded places whose groups still exist. A reboot removes them, and so does the end of a systemd scope. */
function readPlaces(directory: BytePath): Places {
  const places: Places = JSON.parse(readText(recordIn(directory)) || '{}')
  return Object.fromEntries(Object.entries(places).filter(([, place]) => existsSync(groupIn(place, directory))))
}
