// Looks a path up as a process in another mount namespace would.
import { constants } from 'node:fs'
import { constants as os } from 'node:os'
import { posix } from 'node:path'
import { type BytePath, child, nameOf, parentOf } from '../model/paths.ts'
import { descriptorPath, openHandle, RESOLVE } from './beneath.ts'
import { AT_EMPTY_PATH, close, declare, errno } from './libc.ts'
import { readLink } from './processes/processes.ts'
import { modeAt } from './stat.ts'
import { SYSCALL } from './syscalls.ts'

const faccessat2 = declare('long syscall(long nr, long dirfd, const void *path, long mode, long flags)')

export interface Found {
  /** The path, with every symlink on the way resolved. */
  path: BytePath
  type: 'file' | 'link' | 'dir' | 'missing'
  /** Whether the access that was asked about is allowed. */
  allowed: boolean
}

const NO_PATH = Buffer.alloc(1)
const UNTIDY = /\/\/|\/\.\.?(\/|$)|.\/$/
const TYPES: Record<number, Found['type']> = { [constants.S_IFDIR]: 'dir', [constants.S_IFLNK]: 'link' }
const MAX_DANGLING = 8

/**
 * Resolves `path` with the descriptor `root` as its root directory. `access` is a mask of `R_OK`, `W_OK` and `X_OK`,
 * which is checked for the real user without any capability.
 */
export function lookUp(root: number, path: BytePath, follow: boolean, access: number, hops = 0): Found {
  const flags = follow ? 0 : constants.O_NOFOLLOW
  let fd = openHandle(root, path, RESOLVE.inRootWithoutLinks, flags)
  const plain = fd >= 0 || errno() !== os.errno.ELOOP
  if (!plain) fd = openHandle(root, path, RESOLVE.inRoot, flags)
  if (fd < 0)
    return { path: plain ? tidy(path) : whereItWouldBe(root, path, follow, hops), type: 'missing', allowed: false }
  const found: Found = {
    path: plain ? tidy(path) : (readLink(descriptorPath(fd)) ?? path),
    type: TYPES[(modeAt(fd)?.mode ?? 0) & constants.S_IFMT] ?? 'file',
    allowed: access === 0 || faccessat2(SYSCALL.faccessat2, fd, NO_PATH, access, AT_EMPTY_PATH) === 0,
  }
  close(fd)
  return found
}

export function tidy(path: BytePath): BytePath {
  return UNTIDY.test(path) ? posix.resolve(path) : path
}

/** The path at which a missing file would be created. Creating through a dangling symlink creates the link's target. */
function whereItWouldBe(root: number, path: BytePath, follow: boolean, hops: number): BytePath {
  const trimmed = path.replace(/\/+$/, '')
  const parent = lookUp(root, parentOf(trimmed) || '/', true, 0, hops + 1)
  const resolved = tidy(child(parent.path, nameOf(trimmed)))
  if (!follow || parent.type !== 'dir' || hops > MAX_DANGLING) return resolved
  const target = readLink(descriptorPath(root) + resolved)
  if (target === undefined) return resolved
  return lookUp(root, target.startsWith('/') ? target : child(parent.path, target), true, 0, hops + 1).path
}
