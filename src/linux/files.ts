// File calls that Node lacks.
import { constants as os } from 'node:os'
import type { BytePath } from '../model/paths.ts'
import type { Beneath } from './beneath.ts'
import { AT_FDCWD, AT_SYMLINK_NOFOLLOW, check, cString, declare, errno } from './libc.ts'
import { statAt } from './stat.ts'
import { SYSCALL } from './syscalls.ts'

const utimensat = declare('int utimensat(int dirfd, const void *path, const void *times, int flags)')
const futimens = declare('int futimens(int fd, const void *times)')
const renameat2 = declare('long syscall(long nr, long fromfd, const void *from, long tofd, const void *to, long flags)')
const lseek = declare('long lseek(int fd, long offset, int whence)')
const mknodat = declare('long syscall(long nr, long dirfd, const void *path, long mode, long device)')
const lgetxattr = declare('long lgetxattr(const void *path, const char *name, void *value, size_t size)')
const flock = declare('int flock(int fd, int operation)')
const syncfs = declare('int syncfs(int fd)')
const ioctlWithNumber = declare('int ioctl(int fd, unsigned long request, long argument)')

const NS_PER_SECOND = 1_000_000_000n
const UTIME_OMIT = (1n << 30n) - 2n
const times = new BigInt64Array([0n, UTIME_OMIT, 0n, 0n])
const timeBytes = new Uint8Array(times.buffer)

/** Sets the modification time to the nanosecond, of an open file or of a path without following it. */
export function setMtime(file: number | BytePath, nanoseconds: string): void {
  const time = BigInt(nanoseconds)
  const fraction = ((time % NS_PER_SECOND) + NS_PER_SECOND) % NS_PER_SECOND
  times[2] = (time - fraction) / NS_PER_SECOND
  times[3] = fraction
  const result =
    typeof file === 'number'
      ? futimens(file, timeBytes)
      : utimensat(AT_FDCWD, cString(file), timeBytes, AT_SYMLINK_NOFOLLOW)
  check(result, 'set modification time')
}

/** Runs `action`, which adds or removes an entry of `directory`, and then puts back the directory's modification time. */
export function keepingMtime(beneath: Beneath, directory: BytePath, action: () => void): void {
  const before = statAt(beneath.directory(directory))
  action()
  if (before) setMtime(beneath.at(directory), before.mtime)
}

const RENAME_FLAGS = { 'no-replace': 1, exchange: 2 }

/** Calls `renameat2` with raw flags, such as those that a traced process passed. */
export function renameWithFlags(from: BytePath, to: BytePath, flags: number): void {
  check(renameat2(SYSCALL.renameat2, AT_FDCWD, cString(from), AT_FDCWD, cString(to), flags), 'rename')
}

/** Renames without replacing, or exchanges two paths. Fails with EINVAL if the filesystem does not support that. */
export function renameAtomically(from: BytePath, to: BytePath, manner: keyof typeof RENAME_FLAGS): void {
  renameWithFlags(from, to, RENAME_FLAGS[manner])
}

/** Where the next data lies at or after `offset`; Infinity when only a hole follows. */
export function nextData(fd: number, offset: number): number {
  const SEEK_DATA = 3
  const found = lseek(fd, offset, SEEK_DATA)
  if (found >= 0) return Number(found)
  return errno() === os.errno.ENXIO ? Number.POSITIVE_INFINITY : offset
}

/** Where the next hole after `offset` starts, or Infinity if that is unknown. The end of a file counts as a hole. */
export function nextHole(fd: number, offset: number): number {
  const SEEK_HOLE = 4
  const found = lseek(fd, offset, SEEK_HOLE)
  return found > offset ? Number(found) : Number.POSITIVE_INFINITY
}

/** Makes `to` share the blocks of `from`, where the filesystem can. */
export function reflink(from: number, to: number): boolean {
  const FICLONE = 0x40049409
  return ioctlWithNumber(to, FICLONE, from) === 0
}

/** Creates a whiteout, the entry that marks a path as deleted in an overlay's layer. */
export function makeWhiteout(path: BytePath): void {
  const S_IFCHR = 0o020000
  check(mknodat(SYSCALL.mknodat, AT_FDCWD, cString(path), S_IFCHR, 0), 'make whiteout')
}

/** Creates a FIFO, or a socket's file on which nothing listens. `mode` includes the type. */
export function makeNode(path: BytePath, mode: number): void {
  check(mknodat(SYSCALL.mknodat, AT_FDCWD, cString(path), mode, 0), 'make a FIFO or socket')
}

const attribute = Buffer.alloc(1)

/** Whether a directory of an overlay layer hides the ones beneath it. */
export function isOpaque(path: BytePath): boolean {
  return lgetxattr(cString(path), 'user.overlay.opaque', attribute, 1) === 1 && attribute.toString() === 'y'
}

/** Takes an exclusive lock that lasts as long as the descriptor; false if another process has it. */
export function tryLock(fd: number): boolean {
  const LOCK_EX_NB = 2 | 4
  const result = flock(fd, LOCK_EX_NB)
  if (result < 0 && errno() === os.errno.EAGAIN) return false
  check(result, 'lock')
  return true
}

export function syncFilesystem(fd: number): void {
  check(syncfs(fd), 'sync filesystem')
}
