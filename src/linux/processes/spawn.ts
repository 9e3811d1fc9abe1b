import { constants } from 'node:fs'
import { type BytePath, readable } from '../../model/paths.ts'
import { addressOf, check, cString, declare, O_CLOEXEC, systemError } from '../libc.ts'
import { SYSCALL } from '../syscalls.ts'

const posixSpawn = declare(
  'int posix_spawn(void *pid, const void *path, void *actions, void *attributes, const void *argv, const void *env)',
)
const actionsInit = declare('int posix_spawn_file_actions_init(void *actions)')
const actionsDestroy = declare('int posix_spawn_file_actions_destroy(void *actions)')
const addDup = declare('int posix_spawn_file_actions_adddup2(void *actions, int from, int to)')
const addClose = declare('int posix_spawn_file_actions_addclose(void *actions, int fd)')
const addOpen = declare(
  'int posix_spawn_file_actions_addopen(void *actions, int fd, const void *path, int how, int mode)',
)
const attributesInit = declare('int posix_spawnattr_init(void *attributes)')
const setFlags = declare('int posix_spawnattr_setflags(void *attributes, short flags)')
const setDefaultSignals = declare('int posix_spawnattr_setsigdefault(void *attributes, const void *signals)')
const setSignalMask = declare('int posix_spawnattr_setsigmask(void *attributes, const void *signals)')
const sigaction = declare('int sigaction(int signal, const void *action, void *previous)')
const waitpid = declare('int waitpid(int pid, void *status, int options)')
const pipe2 = declare('int pipe2(void *fds, int flags)')
const umask = declare('int umask(int mask)')
const closeRange = declare('long syscall(long nr, long first, long last, long flags)')

const SIGCHLD = 17
const CLOSE_RANGE_CLOEXEC = 4
// Larger than the opaque structures of any C library.
const STRUCT_BYTES = 512

export interface Spawn {
  program: BytePath
  argv: BytePath[]
  env: BytePath[]
  /**
   * The child's descriptors, from 0 on. Each is a descriptor of this process, or a path to open. A terminal that is
   * opened by path becomes the child's controlling terminal.
   */
  fds: (number | BytePath)[]
  umask?: number
  /** A descriptor of this process that the child closes before it makes any other call on a file. */
  closes?: number
  /** The child ignores SIGCHLD, so that the kernel reaps its children. */
  reaper?: boolean
}

/** Starts a program in a session of its own, from the calling thread and so in that thread's namespaces. */
export function spawn(request: Spawn): number {
  const SETSIGDEF_SETSIGMASK_SETSID = 0x04 | 0x08 | 0x80
  const actions = Buffer.alloc(STRUCT_BYTES)
  const attributes = Buffer.alloc(STRUCT_BYTES)
  const pid = Buffer.alloc(4)
  // Reset the child's signals to their defaults. Node ignores SIGPIPE, and the child would inherit that.
  const signals = Buffer.alloc(STRUCT_BYTES, 0xff)
  if (request.reaper) signals.writeUInt32LE(~(1 << (SIGCHLD - 1)) >>> 0)
  attributesInit(attributes)
  setFlags(attributes, SETSIGDEF_SETSIGMASK_SETSID)
  setDefaultSignals(attributes, signals)
  setSignalMask(attributes, Buffer.alloc(STRUCT_BYTES))
  // Mark all other descriptors close-on-exec. Libraries leave some inheritable, as OpenSSL does with /dev/urandom.
  check(closeRange(SYSCALL.close_range, 3, 2 ** 32 - 1, CLOSE_RANGE_CLOEXEC), 'close_range')
  actionsInit(actions)
  if (request.closes !== undefined) addClose(actions, request.closes)
  request.fds.forEach((source, fd) => {
    if (typeof source === 'number') addDup(actions, source, fd)
    else addOpen(actions, fd, cString(source), constants.O_RDWR, 0)
  })
  if (request.umask !== undefined) umask(request.umask)
  const start = (): number =>
    posixSpawn(pid, cString(request.program), actions, attributes, stringArray(request.argv), stringArray(request.env))
  const failure = request.reaper ? ignoringChildren(start) : start()
  actionsDestroy(actions)
  if (failure) throw systemError(failure, `start ${readable(request.program)}`)
  return pid.readInt32LE()
}

/** A null-terminated array of pointers, followed by the strings that they point to. */
export function stringArray(strings: BytePath[]): Buffer {
  let at = (strings.length + 1) * 8
  const block = Buffer.alloc(strings.reduce((size, text) => size + text.length + 1, at))
  const address = addressOf(block)
  strings.forEach((text, index) => {
    block.writeBigUInt64LE(address + BigInt(at), index * 8)
    at += block.write(text, at, 'latin1') + 1
  })
  return block
}

function ignoringChildren(action: () => number): number {
  const SIG_IGN = 1
  const ignore = Buffer.alloc(STRUCT_BYTES)
  const previous = Buffer.alloc(STRUCT_BYTES)
  ignore.writeUInt32LE(SIG_IGN)
  check(sigaction(SIGCHLD, ignore, previous), 'sigaction')
  try {
    return action()
  } finally {
    sigaction(SIGCHLD, previous, null)
  }
}

export interface Exit {
  /** As a shell reports it: 128 plus the number of a fatal signal. */
  code: number
  signal?: number
}

/**
 * Collects the exit status of a child, as `waitpid` does. Returns undefined if the child has not ended: it still runs
 * and `block` is false, or it has only stopped.
 */
export function reap(pid: number, block = false): Exit | undefined {
  const WNOHANG = 1
  const STOPPED = 0x7f
  const answer = Buffer.alloc(4)
  if (check(waitpid(pid, answer, block ? 0 : WNOHANG), 'waitpid') === 0) return undefined
  const signal = answer.readInt32LE() & 0x7f
  // A child that the caller has seized also reports that it has stopped.
  if (signal === STOPPED) return undefined
  return signal ? { code: 128 + signal, signal } : { code: answer.readUInt8(1) }
}

export function makePipe(): { read: number; write: number } {
  const fds = Buffer.alloc(8)
  check(pipe2(fds, O_CLOEXEC), 'pipe')
  return { read: fds.readInt32LE(0), write: fds.readInt32LE(4) }
}
