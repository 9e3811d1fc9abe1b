// Finds the control group below which this user may make a workspace's own, and says what to do if there is none.
import { accessSync, constants, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { readText } from '../../linux/processes/processes.ts'
import { tolerate } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import type { Unenforced } from '../engine.ts'

export const REFUSED = ['EACCES', 'EPERM', 'EROFS', 'ENOENT']
/** The controllers for a workspace's own limits. A tenant's groups have more. */
export const CONTROLLERS = ['cpu', 'memory'] as const
export type Controller = (typeof CONTROLLERS)[number] | 'pids' | 'cpuacct'

/** A mounted tree of control groups, and the directory of the group in it that a process belongs to. */
export interface Hierarchy {
  version: 1 | 2
  mount: string
  own: string
}

/** Version 1 has a hierarchy for each controller. Version 2 has one, for all that version 1 has not taken. */
export function hierarchyOf(
  controller: Controller,
  pid: number,
  mountinfo = readFileSync('/proc/self/mountinfo', 'utf8'),
  membership = readText(`/proc/${pid}/cgroup`) ?? '',
): Hierarchy | undefined {
  const listed = `(?:\\S*,)?${controller}(?:,\\S*)?`
  for (const [version, mounted, member] of [
    [1, `cgroup \\S+ ${listed}`, `\\d+:${listed}`],
    [2, 'cgroup2 .*', '0:'],
  ] as const) {
    const [, root = '', mount] = new RegExp(`^(?:\\S+ ){3}(\\S+) (\\S+) .* - ${mounted}$`, 'm').exec(mountinfo) ?? []
    const [, own] = new RegExp(`^${member}:(/.*)$`, 'm').exec(membership) ?? []
    if (mount && own?.startsWith(root)) return { version, mount, own: join(mount, own.slice(root.length)) }
  }
  return undefined
}

/**
 * The parent for a workspace's group. In version 1 it is the process's own group. In version 2 a group with processes
 * cannot pass controllers on, and a process is in only one group. So it is the nearest ancestor that this user may
 * write and that passes on both controllers, or failing that, `controller` alone.
 */
export function parentIn({ version, mount, own }: Hierarchy, controller: Controller): string | undefined {
  if (version === 1) return isWritable(own) ? own : undefined
  const writable: string[] = []
  for (let group = own; group.startsWith(mount); group = dirname(group))
    if (isWritable(group) && isWritable(join(group, 'cgroup.procs'))) writable.push(group)
  const passing = (wanted: readonly Controller[]): string | undefined =>
    writable.find((group) => wanted.every((each) => controllersIn(group, 'subtree_control').includes(each)))
  return passing(CONTROLLERS) ?? passing([controller])
}

/** The controllers that a group of version 2 has (`controllers`), or passes on to its children (`subtree_control`). */
export function controllersIn(group: string, list: 'controllers' | 'subtree_control'): Controller[] {
  const names = readText(join(group, `cgroup.${list}`))?.split(/\s/)
  return ([...CONTROLLERS, 'pids'] as const).filter((controller) => names?.includes(controller))
}

/** Why the `missing` controllers cannot be had. `hierarchy` is that of the first of them. */
export function whyMissing(missing: Controller[], hierarchy: Hierarchy | undefined): Unenforced {
  const names = missing.join(' or ')
  const orVm = prose`or use a virtual machine, with ${cli`create NAME --engine vm`}`
  if (!hierarchy)
    return { reason: `this host has mounted no control groups for ${names}`, hint: prose`mount them, ${orVm}` }
  if (hierarchy.version === 1)
    return {
      reason: `this host has control groups of version 1, and this user may make none for ${names}`,
      hint: prose`boot it with \`systemd.unified_cgroup_hierarchy=1\`, ${orVm}`,
    }
  if (/\/user@\d+\.service\//.test(hierarchy.own)) {
    const absent = missing.filter((controller) => !controllersIn(hierarchy.mount, 'controllers').includes(controller))
    if (absent.length > 0)
      return {
        reason: `this kernel has no controller for ${absent.join(' or ')} switched on`,
        hint: prose`boot it with \`cgroup_enable=${absent.join()}\`, ${orVm}`,
      }
    return {
      reason: `systemd delegates no control group for ${names} to users`,
      hint: [
        'have it do so, and reboot:',
        '  sudo mkdir -p /etc/systemd/system/user@.service.d',
        "  printf '[Service]\\nDelegate=cpu memory pids\\n' | sudo tee /etc/systemd/system/user@.service.d/delegate.conf",
      ].join('\n'),
    }
  }
  return {
    reason: `no control group for ${names} is delegated to this user, and no systemd gave pawl one`,
    hint: prose`with systemd, install dbus-user-session, run \`sudo loginctl enable-linger $USER\`, and then ${cli`stop`}; ${orVm}`,
  }
}

function isWritable(path: string): boolean {
  return tolerate(REFUSED, () => accessSync(path, constants.W_OK) ?? true) === true
}
