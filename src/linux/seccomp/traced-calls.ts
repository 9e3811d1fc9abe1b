// Decodes each traced system call into an `Intent`: what the call asks for, whatever the layout of its arguments.
import { constants } from 'node:fs'
import type { BytePath } from '../../model/paths.ts'
import { AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_PATH } from '../libc.ts'
import { parseAddress, SOCKADDR_BYTES } from '../sockets.ts'
import { SYSCALL, type SyscallName } from '../syscalls.ts'

export interface RawCall {
  readonly number: number
  int(index: number): number
  isNull(index: number): boolean
  /** The string that an argument points to; undefined if it cannot be read. */
  string(index: number): BytePath | undefined
  /** Reads up to `length` bytes at the address in an argument. The buffer is valid until the next read. */
  bytesAt(index: number, length: number): Buffer
}

export interface Operand {
  /** The descriptor at which a relative path starts; undefined for the working directory. */
  start: number | undefined
  /** The path. Empty if the call is about the descriptor itself, and undefined if the path could not be read. */
  path: BytePath | undefined
  /** Whether a symlink at the end is followed. */
  follow: boolean
}

export interface Opening {
  action: 'open'
  file: Operand
  reads: boolean
  writes: boolean
  creates: boolean
  exclusive: boolean
  flags: number
  mode: number
}

export type AttributeChange =
  | { mode: number }
  | { owner: [user: number, group: number] }
  | { times: 'now' | 'given' }
  /** An extended attribute. Its name is undefined if it could not be read. */
  | { attribute: string | undefined; removes: boolean }

export type Intent =
  | Opening
  | { action: 'delete'; file: Operand; directory: boolean }
  | { action: 'exec' | 'look' | 'chdir'; file: Operand }
  | { action: 'attr' | 'touch'; file: Operand; change: AttributeChange }
  /** A directory has a `mode`, and a symlink a `target`. */
  | { action: 'create'; file: Operand; mode?: number; target?: BytePath | undefined }
  | { action: 'rename'; file: Operand; to: Operand; exchange: boolean; keepsTarget?: boolean; flags: number }
  | { action: 'connect'; fd: number; address: ReturnType<typeof parseAddress> }
  | { action: 'listen'; fd: number }
  | { action: 'link'; file: Operand; to: Operand }
  /** The caller changed its mounts or its root, so its later paths may not mean what they seem to. */
  | { action: 'remount' }
  | { action: 'mount-cgroups' }
  | { action: 'none' }

const WRITING_ACTIONS: Intent['action'][] = ['create', 'link', 'rename', 'delete', 'attr', 'touch']

/** Whether a call changes a file, or opens one for writing. */
export function isWrite(intent: Intent): boolean {
  return intent.action === 'open' ? intent.writes || intent.creates : WRITING_ACTIONS.includes(intent.action)
}

const path = (call: RawCall, index: number, follow = false): Operand => ({
  start: undefined,
  path: call.string(index),
  follow,
})

const at = (call: RawCall, index: number, follow = false): Operand => ({
  start: call.int(index) === AT_FDCWD ? undefined : call.int(index),
  path: call.isNull(index + 1) ? '' : call.string(index + 1),
  follow,
})

const descriptor = (call: RawCall): Operand => ({ start: call.int(0), path: '', follow: false })
const follows = (call: RawCall, flags: number): boolean => !(call.int(flags) & AT_SYMLINK_NOFOLLOW)

function open(file: Operand, flags: number, mode = 0): Intent {
  const { O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, O_NOFOLLOW } = constants
  // An O_TMPFILE has no name until it is linked.
  const O_TMPFILE = 0o20000000
  if (flags & O_PATH) return { action: 'look', file }
  if (flags & O_TMPFILE) return { action: 'none' }
  const creates = (flags & O_CREAT) !== 0
  const exclusive = creates && (flags & O_EXCL) !== 0
  file.follow = !exclusive && !(flags & O_NOFOLLOW)
  const reads = !(flags & (O_WRONLY | O_TRUNC))
  return {
    action: 'open',
    file,
    reads,
    writes: (flags & (O_WRONLY | O_RDWR | O_TRUNC)) !== 0,
    creates,
    exclusive,
    flags,
    mode,
  }
}

/** pawl's own flag in `Opening.flags`, for a call such as `truncate` that writes a file but returns no descriptor. */
export const NO_DESCRIPTOR = 1 << 30
const AT_SYMLINK_FOLLOW = 0x400
const AT_REMOVEDIR = 0x200
const RENAME_NOREPLACE = 1
const RENAME_EXCHANGE = 2
const remount = (): Intent => ({ action: 'remount' })
const none = (): Intent => ({ action: 'none' })
const ifCgroups = (type: string | undefined): Intent | undefined =>
  type === 'cgroup' || type === 'cgroup2' ? { action: 'mount-cgroups' } : undefined

// In these decoders, `next` is the index of the first argument after those that name the file.
const chmod = (call: RawCall, file: Operand, next: number): Intent => ({
  action: 'attr',
  file,
  change: { mode: call.int(next) },
})
const chown = (call: RawCall, file: Operand, next: number): Intent => ({
  action: 'attr',
  file,
  change: { owner: [call.int(next) >>> 0, call.int(next + 1) >>> 0] },
})
const touch = (call: RawCall, file: Operand, next: number): Intent => ({
  action: 'touch',
  file,
  change: { times: call.isNull(next) ? 'now' : 'given' },
})
const xattr = (call: RawCall, file: Operand, next: number, removes = false): Intent => ({
  action: 'attr',
  file,
  change: { attribute: call.string(next), removes },
})

const DECODERS: { [name in SyscallName]?: (call: RawCall) => Intent } = {
  open: (call) => open(path(call, 0), call.int(1), call.int(2)),
  openat: (call) => open(at(call, 0), call.int(2), call.int(3)),
  openat2: (call) => {
    const how = call.bytesAt(2, 12)
    const [flags, mode] = how.length === 12 ? [how.readInt32LE(0), how.readInt32LE(8)] : [constants.O_RDWR, 0]
    return open(at(call, 0), flags, mode)
  },
  creat: (call) => open(path(call, 0), constants.O_WRONLY | constants.O_CREAT | constants.O_TRUNC, call.int(1)),
  truncate: (call) => open(path(call, 0), constants.O_WRONLY | NO_DESCRIPTOR),
  execve: (call) => ({ action: 'exec', file: path(call, 0, true) }),
  execveat: (call) => ({ action: 'exec', file: at(call, 0, true) }),
  mkdir: (call) => ({ action: 'create', file: path(call, 0), mode: call.int(1) }),
  mkdirat: (call) => ({ action: 'create', file: at(call, 0), mode: call.int(2) }),
  mknod: (call) => ({ action: 'create', file: path(call, 0) }),
  mknodat: (call) => ({ action: 'create', file: at(call, 0) }),
  symlink: (call) => ({ action: 'create', file: path(call, 1), target: call.string(0) }),
  symlinkat: (call) => ({ action: 'create', file: at(call, 1), target: call.string(0) }),
  link: (call) => ({ action: 'link', file: path(call, 0), to: path(call, 1) }),
  linkat: (call) => ({ action: 'link', file: at(call, 0, (call.int(4) & AT_SYMLINK_FOLLOW) !== 0), to: at(call, 2) }),
  unlink: (call) => ({ action: 'delete', file: path(call, 0), directory: false }),
  rmdir: (call) => ({ action: 'delete', file: path(call, 0), directory: true }),
  unlinkat: (call) => ({ action: 'delete', file: at(call, 0), directory: (call.int(2) & AT_REMOVEDIR) !== 0 }),
  rename: (call) => ({ action: 'rename', file: path(call, 0), to: path(call, 1), exchange: false, flags: 0 }),
  renameat: (call) => ({ action: 'rename', file: at(call, 0), to: at(call, 2), exchange: false, flags: 0 }),
  renameat2: (call) => ({
    action: 'rename',
    file: at(call, 0),
    to: at(call, 2),
    exchange: (call.int(4) & RENAME_EXCHANGE) !== 0,
    keepsTarget: (call.int(4) & RENAME_NOREPLACE) !== 0,
    flags: call.int(4),
  }),
  chmod: (call) => chmod(call, path(call, 0, true), 1),
  fchmod: (call) => chmod(call, descriptor(call), 1),
  fchmodat: (call) => chmod(call, at(call, 0, true), 2),
  fchmodat2: (call) => chmod(call, at(call, 0, follows(call, 3)), 2),
  chown: (call) => chown(call, path(call, 0, true), 1),
  lchown: (call) => chown(call, path(call, 0), 1),
  fchown: (call) => chown(call, descriptor(call), 1),
  fchownat: (call) => chown(call, at(call, 0, follows(call, 4)), 2),
  utime: (call) => touch(call, path(call, 0, true), 1),
  utimes: (call) => touch(call, path(call, 0, true), 1),
  futimesat: (call) => touch(call, at(call, 0, true), 2),
  utimensat: (call) => touch(call, at(call, 0, follows(call, 3)), 2),
  setxattr: (call) => xattr(call, path(call, 0, true), 1),
  lsetxattr: (call) => xattr(call, path(call, 0), 1),
  fsetxattr: (call) => xattr(call, descriptor(call), 1),
  setxattrat: (call) => xattr(call, at(call, 0, follows(call, 2)), 3),
  removexattr: (call) => xattr(call, path(call, 0, true), 1, true),
  lremovexattr: (call) => xattr(call, path(call, 0), 1, true),
  fremovexattr: (call) => xattr(call, descriptor(call), 1, true),
  removexattrat: (call) => xattr(call, at(call, 0, follows(call, 2)), 3, true),
  connect: (call) => ({
    action: 'connect',
    fd: call.int(0),
    address: parseAddress(call.bytesAt(1, Math.min(call.int(2) >>> 0, SOCKADDR_BYTES))),
  }),
  listen: (call) => ({ action: 'listen', fd: call.int(0) }),
  mount: (call) => ifCgroups(call.isNull(2) ? undefined : call.string(2)) ?? remount(),
  fsopen: (call) => ifCgroups(call.string(0)) ?? none(),
  move_mount: remount,
  chroot: remount,
  pivot_root: remount,
}

/** Calls that change the working directory. They are traced whenever reads are, so that the tracer can cache it. */
const MOVES: typeof DECODERS = {
  chdir: (call) => ({ action: 'chdir', file: path(call, 0) }),
  fchdir: (call) => ({ action: 'chdir', file: descriptor(call) }),
}

const look = (call: RawCall): Intent => ({ action: 'look', file: path(call, 0) })
const lookAt = (call: RawCall): Intent => ({ action: 'look', file: at(call, 0) })

/** Calls that only look a path up. They slow a command down, so they are traced only for checks. */
const LOOKS: typeof DECODERS = {
  stat: look,
  lstat: look,
  access: look,
  readlink: look,
  newfstatat: lookAt,
  statx: lookAt,
  faccessat: lookAt,
  faccessat2: lookAt,
  readlinkat: lookAt,
}

export const TRACED_CALLS = Object.keys(DECODERS) as SyscallName[]
export const MOVING_CALLS = Object.keys(MOVES) as SyscallName[]
export const LOOKING_CALLS = Object.keys(LOOKS) as SyscallName[]

const BY_NUMBER = new Map(
  Object.entries({ ...DECODERS, ...MOVES, ...LOOKS }).map(([name, decoder]) => [SYSCALL[name as SyscallName], decoder]),
)

export function decode(call: RawCall): Intent {
  return (BY_NUMBER.get(call.number) ?? none)(call)
}
