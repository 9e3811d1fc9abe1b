// Calls into the C library through koffi, and turns its failures into errors like those of `node:fs`.
import { constants } from 'node:os'
import { getSystemErrorMap } from 'node:util'
import koffi from 'koffi'
import { type BytePath, native } from '../model/paths.ts'

type Argument = number | bigint | string | Uint8Array | null | (Uint8Array | null)[]
type CFunction = (...args: Argument[]) => number

const libc = koffi.load(null)

/** Declares a C function. It is looked up at its first call, so that a thread pays only for what it uses. */
export function declare(prototype: string): CFunction {
  let bound: CFunction | undefined
  return (...args) => {
    bound ??= declareNow(prototype)
    return bound(...args)
  }
}

/**
 * Declares a C function and looks it up at once. Use it for hot functions, where the indirection of `declare` is slow.
 */
export function declareNow(prototype: string): CFunction {
  return libc.func(prototype) as CFunction
}

export function errno(): number {
  return koffi.errno()
}

export function addressOf(buffer: Uint8Array): bigint {
  return BigInt(koffi.address(buffer))
}

/** An error shaped like those of `node:fs`, so that callers treat both alike. */
export function systemError(number: number, what: string): NodeJS.ErrnoException {
  const code = Object.entries(constants.errno).find(([, value]) => value === number)?.[0] ?? `E${number}`
  const description = getSystemErrorMap().get(-number)?.[1] ?? 'failed'
  return Object.assign(new Error(`${what}: ${description} (${code})`), { code, errno: -number })
}

export function check(result: number, what: string): number {
  if (result < 0) throw systemError(errno(), what)
  return result
}

export function cString(bytes: BytePath): Buffer {
  return Buffer.from(`${bytes}\0`, 'latin1')
}

/** Like `cString`, but faster for ASCII. The argument must be declared as `const char *`. */
export function cName(bytes: BytePath): string | Buffer {
  return typeof native(bytes) === 'string' ? bytes : cString(bytes)
}

export const AT_FDCWD = -100
export const AT_SYMLINK_NOFOLLOW = 0x100
export const AT_EMPTY_PATH = 0x1000
export const O_CLOEXEC = 0o2000000
export const O_PATH = 0o10000000

export const ioctl = declare('int ioctl(int fd, unsigned long request, void *argument)')
/** Closes a descriptor that Node did not open. A worker thread prints a warning if `node:fs` closes one of those. */
export const close = declare('int close(int fd)')
