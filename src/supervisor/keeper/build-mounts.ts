// Puts together the root that a workspace's processes see.

import {
  chmodSync,
  constants,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  realpathSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { totalmem } from 'node:os'
import { descriptorPath, openDirectory } from '../../linux/beneath.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { makeWhiteout } from '../../linux/files.ts'
import { bindReadOnly, type Namespaces } from '../../linux/mounts/handles.ts'
import {
  bind,
  detachMount,
  isolateThread,
  makeReadOnly,
  mountFilesystem,
  mountOverlay,
  setHostname,
  switchRoot,
} from '../../linux/mounts/mounts.ts'
import { resetMountPoints } from '../../linux/mounts/points.ts'
import { readMounts } from '../../linux/mounts/table.ts'
import { readLink } from '../../linux/processes/processes.ts'
import { findProgram } from '../../linux/processes/programs.ts'
import { makePipe, reap, spawn } from '../../linux/processes/spawn.ts'
import { tolerate } from '../../model/errors.ts'
import {
  type BytePath,
  below,
  child,
  innermost,
  isWithin,
  nameOf,
  native,
  parentOf,
  readable,
  toBytes,
} from '../../model/paths.ts'
import { KiB, MiB } from '../../model/units.ts'
import { INSIDE, MOVED_NODE } from '../../protocol/home.ts'
import type { MountPlan, Overlay } from '../../protocol/supervisor.ts'
import { prepareDirectories } from '../built/directories.ts'
import type { Prepared } from '../built/directory.ts'
import { coverCgroups } from '../host/cgroup-view.ts'
import { HostView, type Replica } from '../host/view.ts'

const DEVICES = ['null', 'zero', 'full', 'random', 'urandom', 'tty']
const DEVICE_LINKS = {
  fd: '/proc/self/fd',
  stdin: '/proc/self/fd/0',
  stdout: '/proc/self/fd/1',
  stderr: '/proc/self/fd/2',
  ptmx: 'pts/ptmx',
}
/** Entries of /proc that are made read-only. Root may write them without any capability, and they act on the host. */
const KERNEL_CONTROLS = ['sys', 'sysrq-trigger', 'irq', 'bus', 'fs', 'acpi', 'scsi', 'driver']
/** Entries of /proc that anyone may read, with the host's boot options, its user's keys, or all its processes. */
const ABOUT_HOST = ['cmdline', 'bootconfig', 'keys', 'key-users', 'sched_debug']
/** The share of the machine's memory that /dev/shm may take. A tmpfs would take up to half. */
const MEMORY_SHARE = 1 / 8
/** On a small machine, such as a guest, that share would be too little for a browser or a database. */
const LEAST_SHARED_BYTES = 512 * MiB
const RUN_BYTES = 256 * MiB
const SYSTEM_PATH = ['/usr/bin', '/bin', '/run/current-system/sw/bin']

/** The namespaces and mounts that `buildMounts` made. */
export interface BuiltMounts {
  /** The first process of the pid namespace, which lives as long as the supervisor. */
  init: number
  /** When this descriptor closes, `init` ends, and with it every process. */
  lifeline: number
  /**
   * Descriptors of the mount namespaces: the host's, the workspace's without gates (`open`), and the one that commands
   * run in (`gated`). `others` are the namespaces of other kinds.
   */
  namespaces: { host: number; open: number; gated: number; others: number[] }
  /** The root of `open`. */
  openRoot: number
  /** The overlays over live directories that could be mounted, the read-only ones included. */
  live: BytePath[]
  replicas: Replica[]
  /** Whether the plan has `system`, and so shows only the host's programs. */
  hidesHost: boolean
  /** With `system`, a writable mount of the workspace's /sys/fs/cgroup. */
  cgroupCover: number | undefined
  prepared: Prepared[]
}

/** Makes the workspace's namespaces and mounts. Leaves the calling thread in the gated namespace. */
export function buildMounts(plan: MountPlan, namespaces: Namespaces): BuiltMounts {
  const { stage } = plan
  isolateThread()
  if (plan.hostname) setHostname(plan.hostname)
  const host = namespaces.fork()
  const live: BytePath[] = []
  const targets = plan.overlays.map(({ target }) => target)
  const view = new HostView([
    '/dev',
    '/proc',
    '/run',
    ...(keepsVarTmp(plan) ? [] : ['/var/tmp']),
    ...plan.rebound,
    ...targets,
    ...plan.masked,
  ])
  for (const { upper, live } of plan.overlays) if (live) resetMountPoints(upper)
  const prepared = prepareDirectories(plan)
  const mountLayers = (overlay: Overlay, at: BytePath): void => {
    try {
      // A skeleton changes only when pawl changes it.
      const skeleton = prepared.find(({ built }) => built.top === overlay.target)?.built.root
      const lower =
        skeleton === undefined ? [...hidingLayer(plan, overlay), ...overlay.lower] : [descriptorPath(skeleton)]
      mountOverlay({ ...overlay, target: at, lower })
      if (overlay.live && skeleton === undefined) live.push(overlay.target)
    } catch (error) {
      if (!overlay.optional) throw error
      view.show(overlay.target, at)
    }
  }
  const root = plan.overlays.find((overlay) => overlay.target === '/')
  let cgroupCover: number | undefined
  if (root) mountLayers(root, stage)
  else if (plan.system) cgroupCover = mountSystem(plan, view)
  else view.show('/', stage)

  const mounts: [BytePath, (at: BytePath) => void][] = [
    ['/dev', mountDevices],
    ['/run', (at) => mountRun(at, plan)],
    ['/var/tmp', (at) => keepsVarTmp(plan) || mountFilesystem('tmpfs', at, 'mode=1777')],
    ...plan.rebound.map((path): (typeof mounts)[number] => [path, (at) => view.show(path, at)]),
    ...plan.overlays
      .filter((overlay) => overlay !== root)
      .map((overlay): (typeof mounts)[number] => [overlay.target, (at) => mountLayers(overlay, at)]),
    ...plan.masked.map((path): (typeof mounts)[number] => [path, mask]),
  ]
  const dispensable = [...plan.rebound, ...plan.overlays.flatMap(({ target, optional }) => (optional ? target : []))]
  for (const [path, mount] of mounts.sort(([a], [b]) => a.length - b.length)) {
    try {
      mountAt(plan, path, mount)
    } catch (error) {
      // The host may have removed the directory since the plan was made, as it often does in /tmp.
      if (!dispensable.includes(path) || existsSync(native(path))) throw error
    }
  }

  const { init, lifeline } = startInit()
  mountProc(`${stage}/proc`)
  // A mask keeps a nested sandbox from mounting a /proc, so a user's own workspace gets none. Root's has some anyway.
  if (plan.system && (plan.masksProc || process.getuid?.() === 0)) maskInProc(`${stage}/proc`)
  switchRoot(stage)
  const gated = namespaces.fork()
  const [open, openRoot] = [namespaces.current(), openDirectory('/')]
  namespaces.enter(gated)
  makeReadOnly(INSIDE.directory)
  return {
    init,
    lifeline,
    namespaces: { host, open, gated, others: namespaces.others() },
    openRoot,
    live: [...live, ...view.overlays],
    replicas: view.replicas,
    hidesHost: plan.system !== undefined,
    cgroupCover,
    prepared,
  }
}

/** Whether /var/tmp is on an overlay. A plan that an earlier release stored may have none there. */
function keepsVarTmp({ overlays }: MountPlan): boolean {
  return overlays.some(({ target }) => isWithin('/var/tmp', target) || isWithin(target, '/var/tmp'))
}

function mountAt({ stage, overlays }: MountPlan, path: BytePath, mount: (at: BytePath) => void): void {
  const at = stage + path
  if (overlays.some(({ target }) => target === path)) mkdirSync(native(at), { recursive: true })
  if (!existsSync(native(at))) return
  if (realpathSync.native(native(at), 'latin1') === at) mount(at)
  else if (path !== '/var/tmp') throw new Error(`${readable(path)} is behind a symlink in the workspace`)
}

/**
 * Mounts an empty, read-only root, with mount points for the overlays and with the plan's paths of the host. Returns
 * the `cgroupCover`.
 */
function mountSystem(
  { stage: at, system: paths = [], blank = [], node, overlays }: MountPlan,
  view: HostView,
): number | undefined {
  mountFilesystem('tmpfs', at, 'mode=755,size=1m')
  const made = [
    '/dev',
    '/proc',
    '/run',
    '/var/tmp',
    ...overlays.map(({ target }) => target),
    ...[...paths, ...blank].map(parentOf),
  ]
  for (const path of made) mkdirSync(native(at + path), { recursive: true, mode: 0o755 })
  symlinkSync('/run', native(`${at}/var/run`))
  for (const path of paths) {
    const target = readLink(path)
    if (target) symlinkSync(native(target), native(at + path))
    else if (statSync(native(path)).isDirectory()) mkdirSync(native(at + path))
    else writeFileSync(native(at + path), '')
    if (!target) view.show(path, at + path)
  }
  for (const path of blank) writeFileSync(native(at + path), '')
  if (node) mountNode(node, at)
  const cgroupCover = coverCgroups(at)
  makeReadOnly(at)
  return cgroupCover
}

/** Mounts Node from an overlay of its directory. A plain bind mount would show its path in /proc/self/mountinfo. */
function mountNode(node: BytePath, root: BytePath): void {
  const [borrowed, at] = [`${root}/run`, root + MOVED_NODE]
  writeFileSync(native(at), '')
  new HostView().show(parentOf(node), borrowed)
  bindReadOnly(child(borrowed, nameOf(node)), at)
  detachMount(borrowed)
}

/** Mounts a private /run. The host's holds the state of its services, and a workspace's servers need their own. */
function mountRun(at: BytePath, { system }: MountPlan): void {
  mountInMemory(at, '755', Math.min(RUN_BYTES, totalmem() * MEMORY_SHARE))
  mkdirSync(native(`${at}/user/${process.getuid?.()}`), { recursive: true, mode: 0o700 })
  chmodSync(native(`${at}/user`), 0o755)
  for (const name of ['lock', 'pawl']) mkdirSync(native(`${at}/${name}`))
  chmodSync(native(`${at}/lock`), 0o1777)
  mountFilesystem('tmpfs', `${at}/pawl`, 'mode=755')
  // NixOS finds its programs through these. A link to what is not shown would only tell about the host.
  const isShown = (target: BytePath): boolean => !system || ['/dev', ...system].some((path) => isWithin(target, path))
  for (const name of readdirSync('/run', 'latin1')) {
    const target = readLink(`/run/${name}`)
    if (target && isShown(target)) tolerate(['EEXIST'], () => symlinkSync(native(target), native(`${at}/${name}`)))
  }
}

/** Makes a layer of whiteouts for the hidden paths. It is a tmpfs, because a layer may not lie inside another. */
function hidingLayer({ hidden, overlays }: MountPlan, overlay: Overlay): BytePath[] {
  const own = hidden.filter(
    (path) => path !== overlay.target && innermost(overlays, ({ target }) => target, path) === overlay,
  )
  if (own.length === 0) return []
  const layer = `${overlay.work}-hiding`
  mkdirSync(native(layer))
  mountFilesystem('tmpfs', layer, 'mode=755')
  const mirror = (directory: BytePath): BytePath => {
    const copy = child(layer, below(directory, overlay.target))
    if (existsSync(native(copy))) return copy
    mirror(parentOf(directory))
    const { mode, uid, gid } = statSync(native(directory))
    mkdirSync(native(copy))
    setMetadataAt(copy, { mode: mode & 0o7777, owner: `${uid}:${gid}` })
    return copy
  }
  for (const path of own) makeWhiteout(child(mirror(parentOf(path)), nameOf(path)))
  return [layer]
}

function mask(at: BytePath): void {
  if (statSync(native(at)).isDirectory()) mountFilesystem('tmpfs', at, 'mode=755,size=4k')
  else bind('/dev/null', at)
  makeReadOnly(at)
}

/** Mounts a tmpfs of limited size. Its files outlast their processes, so killing one would not free that memory. */
function mountInMemory(at: BytePath, mode: string, bytes: number): void {
  // An empty file takes memory too.
  const files = Math.ceil(bytes / (4 * KiB))
  mountFilesystem('tmpfs', at, `mode=${mode},size=${Math.floor(bytes)},nr_inodes=${files}`)
}

function mountDevices(at: BytePath): void {
  mountInMemory(at, '755', 1 * MiB)
  for (const name of DEVICES) {
    writeFileSync(native(`${at}/${name}`), '')
    // Read-only stops chmod and chown of the host's node, and not writes to the device.
    bindReadOnly(`/dev/${name}`, `${at}/${name}`)
  }
  for (const [name, target] of Object.entries(DEVICE_LINKS)) symlinkSync(target, native(`${at}/${name}`))
  for (const name of ['pts', 'shm']) mkdirSync(native(`${at}/${name}`))
  mountFilesystem('devpts', `${at}/pts`, 'newinstance,ptmxmode=666,mode=620')
  mountInMemory(`${at}/shm`, '1777', Math.max(totalmem() * MEMORY_SHARE, Math.min(totalmem() / 2, LEAST_SHARED_BYTES)))
}

/** Starts pid 1, a `cat` on a pipe that is never written. The kernel reaps its orphans; it ends with the supervisor. */
function startInit(): Pick<BuiltMounts, 'init' | 'lifeline'> {
  const { read, write } = makePipe()
  const fds = [read, '/dev/null', '/dev/null']
  return { init: spawn({ program: systemProgram('cat'), argv: ['cat'], env: [], fds, reaper: true }), lifeline: write }
}

/** Mounts /proc by running `mount`, because only a process inside the pid namespace can do so. */
function mountProc(at: BytePath): void {
  // In a user namespace, the new /proc must treat access times as the host's does.
  const { accessTimes = [] } = readMounts().find(({ path }) => path === '/proc') ?? {}
  const argv = ['mount', '-n', '-t', 'proc', '-o', ['nosuid,nodev,noexec', ...accessTimes].join(), 'proc', at]
  const pid = spawn({ program: systemProgram('mount'), argv, env: [], fds: ['/dev/null', '/dev/null', 2] })
  if (reap(pid, true)?.code !== 0) throw Object.assign(new Error('mount /proc: refused'), { code: 'EPERM' })
  if (process.getuid?.() !== 0) return
  for (const name of KERNEL_CONTROLS)
    if (existsSync(native(`${at}/${name}`))) bindReadOnly(`${at}/${name}`, `${at}/${name}`)
}

/**
 * Empties the entries of /proc that are about the host, and those that only root may read, such as `timer_list`, which
 * names all the host's processes. Root needs no capability to read them.
 */
function maskInProc(at: BytePath): void {
  for (const name of readdirSync(native(at), 'latin1')) {
    const stats = /^\d+$/.test(name) ? undefined : lstatSync(native(`${at}/${name}`))
    if (stats?.isFile() && (ABOUT_HOST.includes(name) || !(stats.mode & constants.S_IROTH))) mask(`${at}/${name}`)
  }
}

/** Finds a program in the system's directories. The user's PATH is not used, because it may lead into a project. */
function systemProgram(name: string): BytePath {
  const found = findProgram(name, SYSTEM_PATH)
  if (!found) throw Object.assign(new Error(`${name} is not installed`), { code: 'ENOENT' })
  return toBytes(found)
}
