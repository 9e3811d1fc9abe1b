// Limits on CPU and memory, in whichever version of control groups the host lets this user make one.
import { existsSync, mkdirSync, rmdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { readText } from '../../linux/processes/processes.ts'
import { errnoOf, PawlError, tolerate } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { type BytePath, toText } from '../../model/paths.ts'
import type { Resources } from '../../protocol/live.ts'
import { sha256 } from '../../tree/content.ts'
import type { Unenforced } from '../engine.ts'
import { CONTROLLERS, type Controller, hierarchyOf, parentIn, REFUSED, whyMissing } from './cgroup-parents.ts'
import { delegatedScope } from './systemd-scope.ts'

const PERIOD_US = 100_000
const EMPTYING = { tries: 200, ms: 5 }

interface Place {
  parent: string
  version: 1 | 2
}

type Places = Partial<Record<Controller, Place>>

/**
 * Applies limits to a workspace's control groups, creating them if need be. Returns their `cgroup.procs` files, and an
 * `obstacle` if some limit cannot be enforced. `supervisor` is the process whose descendants will join the groups.
 */
export async function limitGroups(
  directory: BytePath,
  { cpus, memory }: Resources,
  supervisor: number,
): Promise<{ files: string[]; obstacle: Unenforced | undefined }> {
  const places = readPlaces(directory)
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

export async function removeGroups(directory: BytePath): Promise<void> {
  for (const group of Object.values(readPlaces(directory)).map((place) => groupIn(place, directory))) {
    // The last processes may still be on their way out.
    for (let tries = 0; tries < EMPTYING.tries && existsSync(group); tries++) {
      if (!tolerate(['EBUSY', ...REFUSED], () => rmdirSync(group) ?? true)) await setTimeout(EMPTYING.ms)
    }
  }
  rmSync(recordIn(directory), { force: true })
}

/**
 * The control files to write for a limit, with their values. The first holds the limit. The second, for memory, keeps
 * the excess from merely moving to swap.
 */
export function limitFiles(controller: Controller, version: 1 | 2, amount: number | undefined): [string, string][] {
  const value = amount && (controller === 'cpu' ? Math.round(amount * PERIOD_US) : amount)
  if (controller === 'cpu')
    return [version === 1 ? ['cpu.cfs_quota_us', `${value ?? -1}`] : ['cpu.max', `${value ?? 'max'} ${PERIOD_US}`]]
  if (version === 1)
    return [
      ['memory.limit_in_bytes', `${value ?? -1}`],
      ['memory.swappiness', value ? '0' : '60'],
    ]
  return [
    ['memory.max', `${value ?? 'max'}`],
    ['memory.swap.max', value ? '0' : 'max'],
  ]
}

/** Returns false if the group lacks the controller. */
function setLimit(group: string, files: [string, string][]): boolean {
  const present = files.filter(([name]) => existsSync(join(group, name)))
  if (present[0] !== files[0]) return false
  try {
    for (const [name, value] of present) writeFileSync(join(group, name), value)
    return true
  } catch (cause) {
    const why = errnoOf(cause) === 'EBUSY' ? 'its processes use more than that already' : (cause as Error).message
    throw new PawlError('refused', `cannot limit the workspace: ${why}`, {
      hint: prose`choose another limit, or end its processes with ${cli`stop`}`,
      cause,
    })
  }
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
