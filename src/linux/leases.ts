// Uses file leases to tell whether a file is being written. The kernel grants a read lease only if no process, of any
// user, has the file open or mapped for writing.
import { closeSync, constants, openSync, statfsSync } from 'node:fs'
import { constants as os } from 'node:os'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, native } from '../model/paths.ts'
import { descriptorPath } from './beneath.ts'
import { declare, errno } from './libc.ts'
import { withShortPath } from './long-paths.ts'

const fcntl = declare('int fcntl(int fd, int command, long argument)')

const F_SETSIG = 10
const F_SETLEASE = 1024
const F_GETLEASE = 1025
const F_RDLCK = 0
/** NFS, CIFS and SMB2 refuse a lease whenever the server has not delegated the file. */
const DELEGATING_FILESYSTEMS = [0x6969, 0xff534d42, 0xfe534d42]

/** Whether a file is open for writing. It is `unknown` for another user's file, or on a filesystem without leases. */
export type WriteState = 'closed' | 'open' | 'unknown'

/**
 * Runs `action` while any process that opens the file for writing has to wait, so `action` must be brief.
 * `state` says whether a process has the file open for writing or is waiting to open it.
 */
export function withLease<T>(path: BytePath, action: (state: () => WriteState) => T): T {
  const flags = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW
  // EAGAIN means that another process, such as a file server, holds a write lease.
  const fd = tolerate([...VANISHED, 'EACCES', 'EPERM', 'ENXIO', 'EAGAIN'], () =>
    withShortPath(path, (short) => openSync(native(short), flags)),
  )
  if (fd === undefined) return action(() => 'unknown')
  try {
    // The kernel signals the holder when a writer arrives. SIGIO would end this process, and SIGURG is ignored.
    fcntl(fd, F_SETSIG, os.signals.SIGURG)
    if (fcntl(fd, F_SETLEASE, F_RDLCK) === 0)
      return action(() => (fcntl(fd, F_GETLEASE, 0) === F_RDLCK ? 'closed' : 'open'))
    const isOpen = errno() === os.errno.EAGAIN && !DELEGATING_FILESYSTEMS.includes(statfsSync(descriptorPath(fd)).type)
    return action(() => (isOpen ? 'open' : 'unknown'))
  } finally {
    closeSync(fd)
  }
}

export function writeStateOf(path: BytePath): WriteState {
  return withLease(path, (state) => state())
}
