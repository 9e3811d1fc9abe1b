// Puts together the root that a workspace's processes see.
import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  realpathSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { bind, isolateThread, makeReadOnly, mountFilesystem, mountOverlay, switchRoot } from '../../linux/mounts.ts'
import { makePipe, reap, spawn } from '../../linux/spawn.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, native, readable, toBytes } from '../../model/paths.ts'
import type { MountPlan, Overlay } from '../../protocol/supervisor.ts'

const DEVICES = ['null', 'zero', 'full', 'random', 'urandom', 'tty']
const DEVICE_LINKS = {
  fd: '/proc/self/fd',
  stdin: '/proc/self/fd/0',
  stdout: '/proc/self/fd/1',
  stderr: '/proc/self/fd/2',
  ptmx: 'pts/ptmx',
}
/** Root may write these without any capability, and they act on the host. */
const KERNEL_CONTROLS = ['sys', 'sysrq-trigger', 'irq', 'bus', 'fs', 'acpi', 'scsi', 'driver']
const SYSTEM_PATH = ['/usr/bin', '/bin', '/run/current-system/sw/bin']

/** Gives the pid of the namespace's first process, which lives as long as this one does. */
export function buildWorld(plan: MountPlan): number {
  const { stage } = plan
  isolateThread()
  const root = plan.overlays.find((overlay) => overlay.target === '/')
  if (root) mountOverlay({ ...root, target: stage })
  else bindReadOnly('/', stage)

  const mounts: [BytePath, (at: BytePath) => void][] = [
    ['/dev', mountDevices],
    ['/var/tmp', (at) => mountFilesystem('tmpfs', at, 'mode=1777')],
    ...plan.rebound.map((path): (typeof mounts)[number] => [path, (at) => bindReadOnly(path, at)]),
    ...plan.overlays
      .filter((overlay) => overlay !== root)
      .map((overlay): (typeof mounts)[number] => [overlay.target, (at) => mountLayers(overlay, at)]),
    ...plan.masked.map((path): (typeof mounts)[number] => [path, mask]),
  ]
  for (const [path, mount] of mounts.sort(([a], [b]) => a.length - b.length)) {
    const at = stage + path
    if (plan.overlays.some(({ target }) => target === path)) mkdirSync(native(at), { recursive: true })
    if (!existsSync(native(at))) continue
    if (realpathSync.native(native(at), 'latin1') === at) mount(at)
    else if (path !== '/var/tmp') throw new Error(`${readable(path)} is behind a symlink in the workspace`)
  }

  const init = startInit()
  mountProc(`${stage}/proc`)
  switchRoot(stage)
  return init
}

function mountLayers(overlay: Overlay, at: BytePath): void {
  try {
    mountOverlay({ ...overlay, target: at })
  } catch (error) {
    if (!overlay.optional) throw error
    bindReadOnly(overlay.target, at)
  }
}

function bindReadOnly(source: BytePath, target: BytePath): void {
  bind(source, target)
  makeReadOnly(target)
}

function mask(at: BytePath): void {
  mountFilesystem('tmpfs', at, 'mode=755,size=4k')
  makeReadOnly(at)
}

function mountDevices(at: BytePath): void {
  mountFilesystem('tmpfs', at, 'mode=755,size=1m')
  for (const name of DEVICES) {
    writeFileSync(native(`${at}/${name}`), '')
    // Read-only stops chmod and chown of the host's node, and not writes to the device.
    bindReadOnly(`/dev/${name}`, `${at}/${name}`)
  }
  for (const [name, target] of Object.entries(DEVICE_LINKS)) symlinkSync(target, native(`${at}/${name}`))
  for (const name of ['pts', 'shm']) mkdirSync(native(`${at}/${name}`))
  mountFilesystem('devpts', `${at}/pts`, 'newinstance,ptmxmode=666,mode=620')
  mountFilesystem('tmpfs', `${at}/shm`, 'mode=1777')
}

/** `cat` on a pipe that is never written: the kernel reaps orphans for it, and it ends when the supervisor does. */
function startInit(): number {
  const fds = [makePipe().read, '/dev/null', '/dev/null']
  return spawn({ program: systemProgram('cat'), argv: ['cat'], env: [], fds, reaper: true })
}

/** Only a process inside the pid namespace can mount its /proc. */
function mountProc(at: BytePath): void {
  const argv = ['mount', '-n', '-t', 'proc', '-o', 'nosuid,nodev,noexec', 'proc', at]
  const pid = spawn({ program: systemProgram('mount'), argv, env: [], fds: ['/dev/null', '/dev/null', 2] })
  if (reap(pid, true)?.code !== 0) throw Object.assign(new Error('mount /proc: refused'), { code: 'EPERM' })
  if (process.getuid?.() !== 0) return
  for (const name of KERNEL_CONTROLS)
    if (existsSync(native(`${at}/${name}`))) bindReadOnly(`${at}/${name}`, `${at}/${name}`)
}

/** Never from the user's PATH, which may lead into a project. */
function systemProgram(name: string): BytePath {
  const usable = (path: string): boolean =>
    tolerate(['ENOENT', 'EACCES'], () => accessSync(path, constants.X_OK) ?? statSync(path).isFile()) ?? false
  const found = SYSTEM_PATH.map((directory) => `${directory}/${name}`).find(usable)
  if (!found) throw Object.assign(new Error(`${name} is not installed`), { code: 'ENOENT' })
  return toBytes(found)
}
