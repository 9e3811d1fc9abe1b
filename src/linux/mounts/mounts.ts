import { type BytePath, readable } from '../../model/paths.ts'
import { descriptorPath, openDirectory } from '../beneath.ts'
import { AT_FDCWD, check, close, cString, declare } from '../libc.ts'
import { SYSCALL } from '../syscalls.ts'

export const unshare = declare('int unshare(int flags)')
const mount = declare(
  'int mount(const void *source, const void *target, const char *type, unsigned long flags, const char *data)',
)
const umount2 = declare('int umount2(const char *target, int flags)')
const mountSetattr = declare(
  'long syscall(long nr, long fd, const void *path, long flags, const void *to, size_t size)',
)
const pivotRoot = declare('long syscall(long nr, const char *root, const char *old)')
const fsopen = declare('long syscall(long nr, const char *type, long flags)')
const fsconfig = declare('long syscall(long nr, long fd, long command, const char *key, const char *value, long aux)')
const fsmount = declare('long syscall(long nr, long fd, long flags, long attributes)')
const chdir = declare('int chdir(const void *path)')
const sethostname = declare('int sethostname(const char *name, size_t length)')
const setdomainname = declare('int setdomainname(const char *name, size_t length)')

const NO_DOMAIN = '(none)'
const MS_NOSUID = 2
const MS_NODEV = 4
const MS_REMOUNT = 32
/** The flags that `refreshOverlay` remounts with. The seccomp filter recognises that call by them. */
export const REFRESH_FLAGS = MS_REMOUNT | MS_NODEV
const MS_BIND = 0x1000
const MS_REC = 0x4000
const MS_PRIVATE = 0x40000
export const AT_RECURSIVE = 0x8000
export const CLONE_FS = 0x200
export const CLONE_NEWNS = 0x20000

/** Gives the calling thread, and no other, its own mounts, and its children their own pids. */
export function isolateThread(): void {
  const flags = { mount: CLONE_FS | CLONE_NEWNS, UTS: 0x4000000, IPC: 0x8000000, pid: 0x20000000 }
  // One at a time, so that an error says which kind has run out.
  for (const [kind, flag] of Object.entries(flags)) check(unshare(flag), `make a new ${kind} namespace`)
  check(mount(null, cString('/'), null, MS_REC | MS_PRIVATE, null), 'make mounts private')
}

/** Names the machine in the calling thread's UTS namespace, and clears its NIS domain. Call it after `isolateThread`. */
export function setHostname(name: string): void {
  check(sethostname(name, name.length), 'set the host name')
  check(setdomainname(NO_DOMAIN, NO_DOMAIN.length), 'clear the domain name')
}

export interface OverlayMount {
  target: BytePath
  /** The lower directories, topmost first. */
  lower: BytePath[]
  upper: BytePath
  work: BytePath
}

export function mountOverlay({ target, ...layers }: OverlayMount): void {
  withOptions(layers, (options) =>
    check(mount(cString('pawl'), cString(target), 'overlay', MS_NODEV, options.join()), 'mount overlay'),
  )
}

/** Creates an overlay mount that is not attached anywhere, and returns its descriptor. */
export function makeOverlay(layers: Omit<OverlayMount, 'target'>): number {
  const [CLOEXEC, SET_FLAG, SET_STRING, CREATE, MOUNT_ATTR_NODEV] = [1, 0, 1, 6, 4]
  const context = check(fsopen(SYSCALL.fsopen, 'overlay', CLOEXEC), 'make an overlay')
  const configure = (command: number, key: string | null = null, value: string | null = null): number =>
    check(fsconfig(SYSCALL.fsconfig, context, command, key, value, 0), 'make an overlay')
  try {
    withOptions(layers, (options) => {
      for (const [key, value] of ['source=pawl', ...options].map((option) => option.split('=')))
        configure(value === undefined ? SET_FLAG : SET_STRING, key, value)
      configure(CREATE)
    })
    return check(fsmount(SYSCALL.fsmount, context, CLOEXEC, MOUNT_ATTR_NODEV), 'make an overlay')
  } finally {
    close(context)
  }
}

function withOptions({ lower, upper, work }: Omit<OverlayMount, 'target'>, use: (options: string[]) => unknown): void {
  // Descriptors stand in for the paths, which may hold commas and colons.
  const fds = [upper, work, ...lower].map(openDirectory)
  const [upperPath, workPath, ...lowerPaths] = fds.map(descriptorPath)
  const layers = [`upperdir=${upperPath}`, `workdir=${workPath}`, `lowerdir=${lowerPaths.join(':')}`]
  try {
    // With `volatile`, unmounting does not sync the whole filesystem. Only the store has to survive a crash.
    use(['userxattr', 'volatile', 'index=off', ...layers])
  } finally {
    for (const fd of fds) close(fd)
  }
}

/** Drops the cached names of an overlay, so that it shows what happened to its lower directory. */
export function refreshOverlay(target: BytePath): void {
  mount(null, cString(target), null, REFRESH_FLAGS, null)
}

export function mountFilesystem(type: 'tmpfs' | 'devpts' | 'cgroup2', target: BytePath, options: string): void {
  check(mount(cString(type), cString(target), type, MS_NOSUID, options), `mount ${type}`)
}

export function mountDisk(type: 'erofs' | 'ext4', device: BytePath, target: BytePath): void {
  const [MS_RDONLY, MS_NOATIME] = [1, 0x400]
  // Without these options, ext4 would fill its unused inode tables with zeros in the background.
  const [flags, options] =
    type === 'erofs' ? [MS_RDONLY, null] : [MS_NOATIME, 'noinit_itable,no_prefetch_block_bitmaps']
  check(mount(cString(device), cString(target), type, flags, options), `mount ${device}`)
}

/** Binds `source`, with the mounts below it. */
export function bind(source: BytePath, target: BytePath): void {
  check(mount(cString(source), cString(target), null, MS_BIND | MS_REC, null), `bind ${readable(source)}`)
}

/** Makes a mount, and those below it, read-only. */
export function makeReadOnly(target: BytePath, from = AT_FDCWD, flags = AT_RECURSIVE): void {
  const MOUNT_ATTR_RDONLY = 1
  const attributes = Buffer.alloc(32)
  attributes.writeUInt32LE(MOUNT_ATTR_RDONLY)
  check(mountSetattr(SYSCALL.mount_setattr, from, cString(target), flags, attributes, 32), 'make a mount read-only')
}

/** Detaches the topmost mount at `target`, even if it is in use. */
export function detachMount(target: string): number {
  const MNT_DETACH = 2
  return umount2(target, MNT_DETACH)
}

/** Changes the working directory of the calling thread only. `isolateThread` unshared it from the other threads. */
export function changeDirectory(path: BytePath): void {
  check(chdir(cString(path)), `enter ${readable(path)}`)
}

/** Makes `root` the root of the mount namespace, and detaches the old root. */
export function switchRoot(root: BytePath): void {
  changeDirectory(root)
  check(pivotRoot(SYSCALL.pivot_root, '.', '.'), 'pivot_root')
  check(detachMount('.'), 'detach the old root')
  changeDirectory('/')
}
