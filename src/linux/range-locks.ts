// Locks on a range of a file's bytes. They belong to the open file, so they end when its descriptor is closed.
import { declare } from './libc.ts'

const fcntl = declare('int fcntl(int fd, int command, void *argument)')

const F_OFD_SETLK = 37
const F_RDLCK = 0
const F_UNLCK = 2
const FLOCK = { bytes: 32, type: 0, start: 8, length: 16 }

export interface ByteRange {
  start: number
  length: number
}

/** Never waits. It fails if another process has a write lock in the range, or if the filesystem has no locks. */
export function tryReadLock(fd: number, range: ByteRange): boolean {
  return setLock(fd, F_RDLCK, range)
}

export function unlock(fd: number, range: ByteRange): void {
  setLock(fd, F_UNLCK, range)
}

function setLock(fd: number, type: number, { start, length }: ByteRange): boolean {
  const lock = Buffer.alloc(FLOCK.bytes)
  lock.writeInt16LE(type, FLOCK.type)
  lock.writeBigInt64LE(BigInt(start), FLOCK.start)
  lock.writeBigInt64LE(BigInt(length), FLOCK.length)
  return fcntl(fd, F_OFD_SETLK, lock) === 0
}
