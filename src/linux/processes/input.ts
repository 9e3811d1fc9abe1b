// Helpers for measuring how much of its standard input a command has read.
import { openSync, writeFileSync } from 'node:fs'
import { descriptorPath } from '../beneath.ts'
import { check, close, declare, ioctl } from '../libc.ts'

const memfdCreate = declare('int memfd_create(const char *name, unsigned int flags)')
const lseek = declare('int64_t lseek(int fd, int64_t offset, int whence)')

/** Creates an anonymous file in memory with this content, and returns a read-only descriptor for it. */
export function openInMemory(content: Buffer): number {
  const MFD_CLOEXEC = 1
  const draft = check(memfdCreate('stdin', MFD_CLOEXEC), 'make a file in memory')
  try {
    writeFileSync(draft, content)
    return openSync(descriptorPath(draft), 'r')
  } finally {
    close(draft)
  }
}

export function offsetOf(fd: number): number {
  const SEEK_CUR = 1
  return check(Number(lseek(fd, 0, SEEK_CUR)), 'lseek')
}

export function bytesInPipe(fd: number): number {
  const FIONREAD = 0x541b
  const answer = Buffer.alloc(4)
  check(ioctl(fd, FIONREAD, answer), 'measure a pipe')
  return answer.readInt32LE()
}
