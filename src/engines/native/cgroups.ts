// Limits on CPU and memory, in whichever version of control groups the host lets this user make one.
import { accessSync, constants, existsSync, mkdirSync, readFileSync, rmdirSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { errnoOf, PawlError, tolerate } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { type BytePath, toText } from '../../model/paths.ts'
import type { Resources } from '../../protocol/live.ts'
import { sha256 } from '../../tree/content.ts'

const PERIOD_US = 100_000
const REFUSED = ['EACCES', 'EPERM', 'EROFS', 'ENOENT']
const EMPTYING = { tries: 200, ms: 5 }

type Controller = 'cpu' | 'memory'

export interface Place {
  parent: string
  version: 1 | 2
}

/**
 * Applies limits to a workspace's control groups, creating them if need be. Returns their `cgroup.procs` files, and an
 * `obstacle` if some limit could get no group.
 */
export function limitGroups(directory: BytePath, resources: Resources): { files: string[]; obstacle?: string } {
  const groups = readGroups(directory)
  const missing: Controller[] = []
  for (const [controller, amount] of [
    ['cpu', resources.cpus],
    ['memory', resources.memory],
  ] as const) {
    const place = groups[controller] ?? (amount === undefined ? undefined : placeFor(controller))
    const group = place && groupIn(place, directory)
    if (place && group && tolerate(REFUSED, () => mkdirSync(group, { recursive: true }) ?? group)) {
      groups[controller] = place
      writeFileSync(recordIn(directory), JSON.stringify(groups))
      setLimit(group, limitFiles(controller, place.version, amount))
    } else if (amount !== undefined) missing.push(controller)
  }
  const files = [...new Set(Object.values(groups).map((place) => join(groupIn(place, directory), 'cgroup.procs')))]
  const obstacle = `this host delegates no control group for ${missing.join(' or ')} to pawl`
  return missing.length > 0 ? { files, obstacle } : { files }
}

export async function removeGroups(directory: BytePath): Promise<void> {
  for (const group of Object.values(readGroups(directory)).map((place) => groupIn(place, directory))) {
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

function setLimit(group: string, files: [string, string][]): void {
  try {
    for (const [at, [name, value]] of files.entries())
      if (at === 0 || existsSync(join(group, name))) writeFileSync(join(group, name), value)
  } catch (cause) {
    const why = errnoOf(cause) === 'EBUSY' ? 'its processes use more than that already' : (cause as Error).message
    throw new PawlError('refused', `cannot limit the workspace: ${why}`, {
      hint: prose`choose another limit, or end its processes with ${cli`stop`}`,
      cause,
    })
  }
}

/**
 * Finds the parent for a workspace's group. In version 1 it is the daemon's own group. In version 2 a group with
 * processes cannot pass controllers on, so it is the nearest ancestor that does and that this user may write.
 */
export function placeFor(
  controller: Controller,
  mountinfo = readFileSync('/proc/self/mountinfo', 'utf8'),
  membership = readFileSync('/proc/self/cgroup', 'utf8'),
): Place | undefined {
  const listed = `(?:\\S*,)?${controller}(?:,\\S*)?`
  for (const [version, mounted, member] of [
    [1, `cgroup \\S+ ${listed}`, `\\d+:${listed}`],
    [2, 'cgroup2 .*', '0:'],
  ] as const) {
    const [, root = '', mount] = new RegExp(`^(?:\\S+ ){3}(\\S+) (\\S+) .* - ${mounted}$`, 'm').exec(mountinfo) ?? []
    const [, own] = new RegExp(`^${member}:(/.*)$`, 'm').exec(membership) ?? []
    if (!mount || !own?.startsWith(root)) continue
    for (let parent = join(mount, own.slice(root.length)); parent.startsWith(mount); parent = dirname(parent)) {
      if (!tolerate(REFUSED, () => accessSync(parent, constants.W_OK) ?? true)) return undefined
      const passed = version === 2 && readFileSync(join(parent, 'cgroup.subtree_control'), 'utf8').split(/\s/)
      if (!passed || passed.includes(controller)) return { parent, version }
    }
  }
  return undefined
}

function groupIn({ parent }: Place, directory: BytePath): string {
  return join(parent, `pawl-${sha256(directory).slice(0, 16)}`)
}

/** The file that records where a workspace's groups are. A later daemon may be in another group, and must find them. */
function recordIn(directory: BytePath): string {
  return join(toText(directory), 'cgroups.json')
}

function readGroups(directory: BytePath): Partial<Record<Controller, Place>> {
  return JSON.parse((existsSync(recordIn(directory)) && readFileSync(recordIn(directory), 'utf8')) || '{}')
}
