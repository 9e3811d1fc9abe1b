// Socket calls that Node lacks, most of them on another process's sockets.
import { constants as fs, writeFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { constants as os } from 'node:os'
import type { BytePath } from '../model/paths.ts'
import { check, close, declare, errno, ioctl, O_CLOEXEC } from './libc.ts'
import { SYSCALL } from './syscalls.ts'

const socket = declare('int socket(int domain, int type, int protocol)')
const bind = declare('int bind(int fd, const void *address, unsigned int length)')
const connect = declare('int connect(int fd, const void *address, unsigned int length)')
const fcntl = declare('int fcntl(int fd, int command, long argument)')
const getsockname = declare('int getsockname(int fd, void *address, void *length)')
const getsockopt = declare('int getsockopt(int fd, int level, int name, void *value, void *length)')
const setsockopt = declare('int setsockopt(int fd, int level, int name, const void *value, unsigned int length)')
const syscall = declare('long syscall(long nr, long a, long b, long c)')

const [AF_UNIX, AF_INET, AF_INET6] = [1, 2, 10]
const [SOCK_STREAM, SOCK_DGRAM] = [1, 2]
const [SOL_SOCKET, SO_REUSEADDR, SO_TYPE, SO_PEERCRED] = [1, 2, 3, 17]
export const SOCKADDR_BYTES = 128

/** `host` is dotted for IPv4, even when an IPv6 socket maps it. An IPv6 address has all its eight groups. */
export interface InternetAddress {
  family: 4 | 6
  host: string
  port: number
}

/** A socket in the abstract namespace has a `name`, and an empty `path`. */
export interface UnixAddress {
  path: BytePath
  name?: string
}

export function parseAddress(bytes: Buffer): InternetAddress | UnixAddress | undefined {
  const family = bytes.length < 3 ? 0 : bytes.readUInt16LE()
  if (family === AF_UNIX && bytes[2] === 0) return { path: '', name: bytes.toString('latin1', 3).replace(/\0+$/, '') }
  if (family === AF_UNIX) return { path: bytes.toString('latin1', 2).split('\0')[0] ?? '' }
  if (family === AF_INET && bytes.length >= 8)
    return { family: 4, host: bytes.subarray(4, 8).join('.'), port: bytes.readUInt16BE(2) }
  if (family !== AF_INET6 || bytes.length < 24) return undefined
  const hex = bytes.toString('hex', 8, 24)
  const host = /^0{20}ffff/.test(hex) ? bytes.subarray(20, 24).join('.') : hex.replace(/.{4}(?!$)/g, '$&:')
  return { family: 6, host, port: bytes.readUInt16BE(2) }
}

function formatAddress({ family, host, port }: InternetAddress): Buffer {
  const bytes = Buffer.alloc(family === 4 ? 16 : 28)
  bytes.writeUInt16LE(family === 4 ? AF_INET : AF_INET6)
  bytes.writeUInt16BE(port, 2)
  const quad = host.includes('.') ? host.split('.').map(Number) : undefined
  if (quad) bytes.set(family === 4 ? quad : [255, 255, ...quad], family === 4 ? 4 : 18)
  else bytes.write(host.replaceAll(':', ''), 8, 'hex')
  return bytes
}

/** Brings up the loopback of a new network namespace, and makes a whole range of addresses local to it. */
export function configureLoopback(address: string, mask: string): void {
  const [SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK, UP_LOOPBACK_RUNNING] = [0x8914, 0x8916, 0x891c, 0x49]
  const fd = check(socket(AF_INET, SOCK_DGRAM | O_CLOEXEC, 0), 'socket')
  const set = (request: number, name: string, value: Buffer): number => {
    const block = Buffer.alloc(40)
    block.write(name)
    value.copy(block, 16)
    return check(ioctl(fd, request, block), 'set up the network namespace')
  }
  set(SIOCSIFFLAGS, 'lo', Buffer.of(UP_LOOPBACK_RUNNING))
  // A route alone would not do: `getaddrinfo` looks for an address that is not the loopback's.
  set(SIOCSIFADDR, 'lo:1', formatAddress({ family: 4, host: address, port: 0 }))
  set(SIOCSIFNETMASK, 'lo:1', formatAddress({ family: 4, host: mask, port: 0 }))
  close(fd)
  try {
    writeFileSync('/proc/sys/net/ipv4/ip_unprivileged_port_start', '0')
  } catch {
    // A container's /proc/sys is read-only. Low ports then stay closed to servers, as on the host.
  }
}

/** Copies another process's TCP socket into this process. Returns undefined if `fd` is anything else. */
export function takeStreamSocket(process: number, fd: number): number | undefined {
  const taken = copyDescriptor(process, fd)
  if (taken < 0) return undefined
  if (option(taken, SOL_SOCKET, SO_TYPE) === SOCK_STREAM && localAddress(taken)) return taken
  close(taken)
  return undefined
}

/** The address to which a socket of another process is bound. */
export function boundAddress(process: number, fd: number): InternetAddress | UnixAddress | undefined {
  const taken = copyDescriptor(process, fd)
  if (taken < 0) return undefined
  const address = addressOf(taken)
  close(taken)
  return address
}

function copyDescriptor(process: number, fd: number): number {
  const pidfd = syscall(SYSCALL.pidfd_open, process, 0, 0)
  const taken = pidfd < 0 ? -1 : syscall(SYSCALL.pidfd_getfd, pidfd, fd, 0)
  if (pidfd >= 0) close(pidfd)
  return taken
}

function addressOf(fd: number): InternetAddress | UnixAddress | undefined {
  const bytes = Buffer.alloc(SOCKADDR_BYTES)
  return getsockname(fd, bytes, int(bytes.length)) === 0 ? parseAddress(bytes) : undefined
}

export function localAddress(fd: number): InternetAddress | undefined {
  const address = addressOf(fd)
  return address && 'port' in address ? address : undefined
}

/**
 * Whether a TCP socket is neither connected nor connecting. Programs call `connect` again to learn how the first call
 * went, and that is not a new connection.
 */
export function isUnconnected(fd: number): boolean {
  const [SOL_TCP, TCP_INFO, TCP_CLOSE] = [6, 11, 7]
  return (option(fd, SOL_TCP, TCP_INFO) & 0xff) === TCP_CLOSE
}

/**
 * Starts connecting a socket to a loopback port. Returns what its owner's `connect` would get: an errno, or 0 for a
 * blocking socket. That socket is left connecting, so that the kernel completes its owner's call, restarted or not.
 */
export function connectToLoopback(fd: number, port: number): number {
  const [SOL_IPV6, IPV6_V6ONLY, F_GETFL, F_SETFL] = [41, 26, 3, 4]
  const { family = 4, host: bound = '' } = localAddress(fd) ?? {}
  const needsSix = family === 6 && (option(fd, SOL_IPV6, IPV6_V6ONLY) === 1 || /:0001$/.test(bound))
  const address = formatAddress({ family, host: needsSix ? '1'.padStart(32, '0') : '127.0.0.1', port })
  const flags = fcntl(fd, F_GETFL, 0)
  fcntl(fd, F_SETFL, flags | fs.O_NONBLOCK)
  const result = connect(fd, address, address.length) === 0 ? 0 : errno()
  fcntl(fd, F_SETFL, flags)
  return result === os.errno.EINPROGRESS && !(flags & fs.O_NONBLOCK) ? 0 : result
}

/** Whether anything in this network namespace listens on a TCP port. */
export function isListening(port: number): boolean {
  return ([4, 6] as const).some((family) => {
    const fd = socket(family === 4 ? AF_INET : AF_INET6, SOCK_STREAM | O_CLOEXEC, 0)
    if (fd < 0) return false
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, int(1), 4)
    const any = formatAddress({ family, host: family === 4 ? '0.0.0.0' : '', port })
    const taken = bind(fd, any, any.length) < 0 && errno() === os.errno.EADDRINUSE
    close(fd)
    return taken
  })
}

/** The pid of the process at the other end of a Unix socket. */
export function peerOf(connection: Socket): number {
  return option((connection as unknown as { _handle: { fd: number } })._handle.fd, SOL_SOCKET, SO_PEERCRED)
}

function int(value: number): Uint8Array {
  return new Uint8Array(Int32Array.of(value).buffer)
}

/** Reads the first four bytes of a socket option, or returns -1 on failure. */
function option(fd: number, level: number, name: number): number {
  const value = Buffer.alloc(4)
  return getsockopt(fd, level, name, value, int(value.length)) === 0 ? value.readInt32LE() : -1
}
