// The control groups that hold all of a tenant's workspaces. The outer group limits CPU, and has the tenant's virtual
// machines. The inner one limits memory and processes, and has the native workspaces' own groups. A virtual machine is
// kept out of it, because the kernel would end the whole machine when memory ran out.
import { mkdirSync, readdirSync, rmdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { readText } from '../../linux/processes/processes.ts'
import { PawlError, tolerate } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { sha256 } from '../../tree/content.ts'
import type { TenantResources, Unenforced } from '../engine.ts'
import { CONTROLLERS, type Controller, controllersIn, hierarchyOf, parentIn, REFUSED } from './cgroup-parents.ts'
import { limitFiles, type Place, type Places, setLimit } from './limit-files.ts'

const INNER = 'native'
const GUESTS = 'guests'
/** `cpuacct` limits nothing. In version 1 it counts the CPU time. */
const WANTED = [...CONTROLLERS, 'pids', 'cpuacct'] as const

let knownRoots: Places | undefined

/**
 * Applies a tenant's limits to its groups, creating them if need be, and returns where its workspaces' own groups go.
 * Throws if a limit cannot be enforced.
 */
export function limitTenant(tenant: TenantResources, controllers: readonly Controller[] = WANTED): Places {
  const amounts = { cpu: tenant.cpus, memory: tenant.memory, pids: tenant.processes, cpuacct: undefined }
  const places: Places = {}
  for (const controller of controllers) {
    const [root, amount] = [roots()[controller], amounts[controller]]
    const place = root && tolerate(REFUSED, () => makeGroups(root, controller, tenant.key))
    if (place) places[controller] = place
    const isSet = place && controller !== 'cpuacct' && limitGroup(place, controller, amount)
    if (isSet || amount === undefined) continue
    const { reason, hint } = whyNoGroup(controller)
    throw new PawlError('unsupported', `cannot enforce the tenant's limit on ${NOUNS[controller]}: ${reason}`, { hint })
  }
  return places
}

export function availableControllers(): Controller[] {
  return WANTED.filter((controller) => roots()[controller])
}

const NOUNS = { cpu: 'CPU', cpuacct: 'CPU', memory: 'memory', pids: 'processes' }

/** Tries limits on a group of their own, and throws if this machine cannot enforce one. */
export function tryTenantLimits(limits: Omit<TenantResources, 'key'>): void {
  if (Object.values(limits).every((amount) => amount === undefined)) return
  const key = `trial ${process.pid}`
  try {
    limitTenant({ key, ...limits })
  } finally {
    removeTenantGroups(key)
  }
}

/** Puts a virtual machine's process under its tenant's limit on CPU, and takes its memory from the native workspaces. */
export function encloseGuest(tenant: TenantResources, pid: number | undefined): void {
  const { cpu } = limitTenant(tenant, roots().memory ? ['cpu', 'memory'] : ['cpu'])
  if (!cpu || pid === undefined) return
  const group = join(dirname(cpu.parent), GUESTS)
  mkdirSync(group, { recursive: true })
  tolerate(['ESRCH'], () => writeFileSync(join(group, 'cgroup.procs'), String(pid)))
}

/** Removes those of a tenant's groups that hold nothing any more. */
export function removeTenantGroups(key: string): void {
  for (const root of Object.values(roots()))
    for (const name of [INNER, GUESTS, ''])
      tolerate(['EBUSY', 'ENOTEMPTY', ...REFUSED], () => rmdirSync(join(outerIn(root, key), name)))
}

/** The groups below which the daemon may make a tenant's. In version 2 it is one group for all controllers. */
function roots(): Places {
  if (knownRoots) return knownRoots
  const found: Places = {}
  for (const controller of WANTED) {
    const hierarchy = hierarchyOf(controller, process.pid)
    if (!hierarchy) continue
    const { version } = hierarchy
    const shared = version === 2 ? Object.values(found).find((place) => place.version === 2) : undefined
    const parent = shared?.parent ?? parentIn(hierarchy, controller)
    if (parent !== undefined && (version === 1 || controllersIn(parent, 'subtree_control').includes(controller)))
      found[controller] = { parent, version }
  }
  knownRoots = found
  return found
}

function outerIn({ parent }: Place, key: string): string {
  return join(parent, `pawl-tenant-${sha256(key).slice(0, 16)}`)
}

function makeGroups(root: Place, controller: Controller, key: string): Place {
  const outer = outerIn(root, key)
  const inner = join(outer, INNER)
  mkdirSync(inner, { recursive: true })
  if (root.version === 2)
    for (const group of [outer, inner]) writeFileSync(join(group, 'cgroup.subtree_control'), `+${controller}`)
  return { parent: inner, version: root.version }
}

function limitGroup({ parent: inner, version }: Place, controller: Controller, amount: number | undefined): boolean {
  const files = limitFiles(controller, version, amount)
  // Version 1 refuses a quota that is below that of a group inside it.
  if (controller === 'cpu' && version === 1 && amount !== undefined)
    for (const [name, quota] of files)
      for (const workspace of readdirSync(inner).filter((entry) => entry.startsWith('pawl-')))
        if (Number(readText(join(inner, workspace, name))) > Number(quota)) setLimit(join(inner, workspace), files)
  return setLimit(controller === 'cpu' ? dirname(inner) : inner, files, 'the tenant')
}

function whyNoGroup(controller: Controller): Unenforced {
  const version = hierarchyOf(controller, process.pid)?.version
  if (version === undefined)
    return { reason: `this host has mounted no control groups for ${controller}`, hint: 'mount them' }
  if (version === 1)
    return {
      reason: `this host has control groups of version 1, and this user may make none for ${controller}`,
      hint: 'boot it with `systemd.unified_cgroup_hierarchy=1`',
    }
  return {
    reason: `the daemon runs in no control group that is delegated to this user with ${controller}`,
    hint: prose`run ${cli`daemon stop`}, and start it with \`systemd-run --user --scope pawl daemon start\`. systemd must have \`Delegate=cpu memory pids\` for user@.service`,
  }
}
