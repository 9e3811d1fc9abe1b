// Calls `statx` directly. A snapshot stats every file several times, and Node's `Stats` objects cost more to build than
// the system call does.
import { constants as os } from 'node:os'
import { errnoOf } from '../model/errors.ts'
import { type BytePath, readable } from '../model/paths.ts'
import { AT_EMPTY_PATH, AT_SYMLINK_NOFOLLOW, check, cName, declareNow, errno, systemError } from './libc.ts'
import { SYSCALL } from './syscalls.ts'

// musl has no `statx` before 1.2.5.
const statx = declareNow('long syscall(long nr, long dirfd, const char *path, long flags, long mask, void *answer)')

const BASIC_STATS = 0x7ff
const AT_STATX_FORCE_SYNC = 0x2000
const answer = Buffer.alloc(256)
const words = new Uint32Array(answer.buffer)
const WORD = { links: 4, uid: 5, gid: 6, mode: 7, inode: 8, size: 10, blocks: 12, ctime: 24, mtime: 28, mount: 36 }

/** A file's status. Values that may not fit a number are decimal strings. Times are nanoseconds since 1970. */
export interface Stat {
  /** The type and the permission bits. */
  mode: number
  links: number
  uid: number
  gid: number
  inode: string
  size: number
  allocated: number
  ctime: string
  mtime: string
}

/**
 * Stats `name` in the directory `fd`, or else `fd` itself, following no symlink. Undefined if there is no such name.
 */
export function statAt(fd: number, name: BytePath = '', flags = 0): Stat | undefined {
  if (statx(SYSCALL.statx, fd, cName(name), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | flags, BASIC_STATS, answer) !== 0) {
    if (errno() === os.errno.ENOENT) return undefined
    throw systemError(errno(), `look at ${readable(name)}`)
  }
  return {
    mode: word(WORD.mode) & 0xffff,
    links: word(WORD.links),
    uid: word(WORD.uid),
    gid: word(WORD.gid),
    inode: String(word(WORD.inode + 1) ? answer.readBigUInt64LE(4 * WORD.inode) : word(WORD.inode)),
    size: wide(WORD.size),
    allocated: 512 * wide(WORD.blocks),
    ctime: time(WORD.ctime),
    mtime: time(WORD.mtime),
  }
}

/**
 * Like `statAt`, but makes FUSE, virtiofs and NFS ask their server, because their cached attributes would hide an edit
 * made on the other side of the mount. On a local filesystem it is the same.
 */
export function freshStatAt(fd: number, name: BytePath): Stat | undefined {
  try {
    return statAt(fd, name, AT_STATX_FORCE_SYNC)
  } catch (error) {
    if (errnoOf(error) !== 'EIO') throw error
    // If the entry has changed its type there, FUSE fails once, and looks the name up again the next time.
    return statAt(fd, name, AT_STATX_FORCE_SYNC)
  }
}

/** Like `statAt`, for only the mode and the owner. Returns undefined on any failure, and `errno` says which. */
export function modeAt(fd: number, name: BytePath = ''): Pick<Stat, 'mode' | 'uid'> | undefined {
  const TYPE_MODE_UID = 0xb
  if (statx(SYSCALL.statx, fd, cName(name), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, TYPE_MODE_UID, answer) !== 0)
    return undefined
  return { mode: word(WORD.mode) & 0xffff, uid: word(WORD.uid) }
}

export function mountIdOf(handle: number, name: BytePath = ''): bigint {
  const MOUNT_ID = 0x1000
  check(statx(SYSCALL.statx, handle, cName(name), AT_EMPTY_PATH, MOUNT_ID, answer), 'statx')
  return answer.readBigUInt64LE(4 * WORD.mount)
}

function word(at: number): number {
  return words[at] ?? 0
}

function wide(at: number): number {
  return word(at) + word(at + 1) * 2 ** 32
}

function time(at: number): string {
  if (word(at) > 0 && word(at + 1) === 0) return word(at) + String(word(at + 2)).padStart(9, '0')
  return String(answer.readBigInt64LE(4 * at) * 1_000_000_000n + BigInt(word(at + 2)))
}

/**
 * The time, in nanoseconds, after which a timestamp is racy, in Git's sense. A file that changed later could change
 * again within the same tick of the kernel's clock, and keep its timestamp.
 */
export function racyAfter(): number {
  return Date.now() * 1e6 - 30e6
}
