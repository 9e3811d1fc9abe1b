// Builds and installs the seccomp filter, a BPF program that picks the system calls to report to the tracer.
import { constants as fs } from 'node:fs'
import { constants as os } from 'node:os'
import { AT_EMPTY_PATH, addressOf, check, declare, errno, O_PATH } from '../libc.ts'
import { REFRESH_FLAGS } from '../mounts/mounts.ts'
import { RLIMIT_LOCKS } from '../processes/processes.ts'
import { AUDIT_ARCH, SYSCALL, type SyscallName } from '../syscalls.ts'
import { LOOKING_CALLS, MOVING_CALLS, TRACED_CALLS } from './traced-calls.ts'

const seccomp = declare('long syscall(long nr, long operation, long flags, const void *program)')

type Instruction = [code: number, ifTrue: number, ifFalse: number, operand: number]

const NUMBER = 0
const ARCHITECTURE = 4
const argument = (index: number): number => 16 + 8 * index

const load = (offset: number): Instruction => [0x20, 0, 0, offset]
const answer = (action: number): Instruction => [0x06, 0, 0, action]
const ALLOW = answer(0x7fff0000)
const NOTIFY = answer(0x7fc00000)
const fail = (number: number): Instruction => answer(0x50000 | number)

const ifEqual = (value: number, ...body: Instruction[]): Instruction[] => [[0x15, 0, body.length, value], ...body]
const unlessEqual = (value: number, ...body: Instruction[]): Instruction[] => [[0x15, body.length, 0, value], ...body]
const ifAnyBit = (bits: number, ...body: Instruction[]): Instruction[] => [[0x45, 0, body.length, bits], ...body]

function onCall(name: SyscallName, ...body: Instruction[]): Instruction[] {
  const number = SYSCALL[name]
  return number === undefined ? [] : ifEqual(number, ...body)
}

/** Which calls the filter reports. Each level includes the one before. `looks` adds lookups, such as `stat`. */
export type Watching = 'writes' | 'reads' | 'looks'

/** No namespace confines these. They reach the daemon's user's keyrings, and the kernel's log of every tenant's crashes. */
const HOST_WIDE_CALLS = ['add_key', 'request_key', 'keyctl', 'syslog'] as const

/** Refuses the calls that would reach past a workspace that is kept apart from the host. */
function hideHost(): Instruction[] {
  const CLONE_NEWCGROUP = 0x02000000
  const { ENOSYS, EPERM } = os.errno
  // In a cgroup namespace of its own, a process can mount its control groups writable and raise their limits. Where the
  // workspace has no group of its own, it would get the daemon's, with all that lies below.
  const noCgroupNamespace = [load(argument(0)), ...ifAnyBit(CLONE_NEWCGROUP, fail(EPERM)), ALLOW]
  return [
    ...HOST_WIDE_CALLS.flatMap((name) => onCall(name, fail(ENOSYS))),
    ...onCall('unshare', ...noCgroupNamespace),
    ...onCall('clone', ...noCgroupNamespace),
    // A filter cannot read the flags of `clone3`. Programs fall back to `clone`, as they must under Docker.
    ...onCall('clone3', fail(ENOSYS)),
  ]
}

function program(watching: Watching, hidesHost: boolean): Instruction[] {
  const X32_ABI = 0x40000000
  const AF_VSOCK = 40
  const WRITING = fs.O_WRONLY | fs.O_RDWR | fs.O_CREAT | fs.O_TRUNC
  const open = (flags: number): Instruction[] => [
    load(argument(flags)),
    ...ifAnyBit(O_PATH, watching === 'looks' ? NOTIFY : ALLOW),
    ...ifAnyBit(WRITING, NOTIFY),
    watching === 'writes' ? ALLOW : NOTIFY,
  ]
  // With AT_EMPTY_PATH the call is about a descriptor, whose opening was already reported.
  const unlessOpen = (flags: number): Instruction[] => [
    load(argument(flags)),
    ...ifAnyBit(AT_EMPTY_PATH, ALLOW),
    NOTIFY,
  ]
  const looks = [
    ...onCall('newfstatat', ...unlessOpen(3)),
    ...onCall('statx', ...unlessOpen(2)),
    ...LOOKING_CALLS.flatMap((name) => onCall(name, NOTIFY)),
  ]
  const { EAFNOSUPPORT, ENOSYS, EPERM } = os.errno
  // RLIMIT_LOCKS holds the process's tag, the number of its step, so a process may read it but not set it.
  const onlyIfNull = (offset: number): Instruction[] => [load(offset), ...unlessEqual(0, fail(EPERM))]
  const guardTag = (resource: number): Instruction[] => [
    load(argument(resource)),
    ...ifEqual(RLIMIT_LOCKS, ...onlyIfNull(argument(resource + 1)), ...onlyIfNull(argument(resource + 1) + 4)),
    ALLOW,
  ]
  return [
    // Another ABI, or io_uring, would be a way to touch files unseen.
    load(ARCHITECTURE),
    ...unlessEqual(AUDIT_ARCH, fail(ENOSYS)),
    load(NUMBER),
    ...ifAnyBit(X32_ABI, fail(ENOSYS)),
    ...onCall('io_uring_setup', fail(ENOSYS)),
    ...(hidesHost ? hideHost() : []),
    // A network namespace does not confine vsock, which leads to the hypervisor and to other virtual machines.
    ...onCall('socket', load(argument(0)), ...ifEqual(AF_VSOCK, fail(EAFNOSUPPORT)), ALLOW),
    // pawl remounts each overlay before each command. That changes no path, so it need not wait for the tracer.
    ...onCall('mount', load(argument(3)), ...ifEqual(REFRESH_FLAGS, ALLOW), NOTIFY),
    ...onCall('openat', ...open(2)),
    ...onCall('open', ...open(1)),
    ...onCall('setrlimit', ...guardTag(0)),
    ...onCall('prlimit64', ...guardTag(1)),
    ...[...TRACED_CALLS, ...(watching === 'writes' ? [] : MOVING_CALLS)].flatMap((name) => onCall(name, NOTIFY)),
    ...(watching === 'looks' ? looks : []),
    ALLOW,
  ]
}

/** Filters the calling thread and all that it starts. Returns the descriptor on which their calls are reported. */
export function installFilter(watching: Watching, hidesHost: boolean): number {
  const SET_MODE_FILTER = 1
  // Without SPEC_ALLOW, kernels before 5.16 slow a filtered process down with Spectre mitigations.
  const SPEC_ALLOW_NEW_LISTENER = 4 | 8
  const WAIT_KILLABLE_RECV = 32
  const instructions = program(watching, hidesHost)
  const block = Buffer.alloc(16 + instructions.length * 8)
  block.writeUInt16LE(instructions.length)
  block.writeBigUInt64LE(addressOf(block) + 16n, 8)
  instructions.forEach(([code, ifTrue, ifFalse, operand], index) => {
    const at = 16 + index * 8
    block.writeUInt16LE(code, at)
    block.writeUInt8(ifTrue, at + 2)
    block.writeUInt8(ifFalse, at + 3)
    block.writeUInt32LE(operand >>> 0, at + 4)
  })
  const install = (flags: number): number => seccomp(SYSCALL.seccomp, SET_MODE_FILTER, flags, block)
  const listener = install(SPEC_ALLOW_NEW_LISTENER | WAIT_KILLABLE_RECV)
  const tooOld = listener < 0 && errno() === os.errno.EINVAL
  return check(tooOld ? install(SPEC_ALLOW_NEW_LISTENER) : listener, 'install the seccomp filter')
}
