import { constants, readSync } from 'node:fs'
import type { BytePath } from '../model/paths.ts'
import { check, close, cString, declare, ioctl, O_CLOEXEC } from './libc.ts'

const init = declare('int inotify_init1(int flags)')
const addWatch = declare('int inotify_add_watch(int fd, const void *path, uint32_t mask)')

const IN_MODIFY = 0x2
const IN_MODIFY_ATTRIB_CLOSE_WRITE = IN_MODIFY | 0x4 | 0x8
const IN_MOVE_CREATE_DELETE = 0x40 | 0x80 | 0x100 | 0x200
const IN_UNMOUNT_OVERFLOW = 0x2000 | 0x4000
const IN_IGNORED = 0x8000
const IN_ONLYDIR_EXCL_UNLINK = 0x1000000 | 0x4000000
const FIONREAD = 0x541b
const HEADER = 16

export interface WatchEvent {
  watch: number
  name: BytePath
  /**
   * `written`: the writer has not closed the file yet. `replaced`: the name now means another inode, or none. `lost`:
   * the kernel dropped events.
   */
  kind: 'written' | 'changed' | 'replaced' | 'unwatched' | 'lost'
}

/**
 * Watches directories. Events are read synchronously on demand, so a caller sees every change that was finished before
 * it asked.
 */
export class Inotify {
  private readonly fd = check(init(constants.O_NONBLOCK | O_CLOEXEC), 'inotify_init')
  private readonly buffer = Buffer.alloc(64 * 1024)

  watch(directory: BytePath): number {
    const mask = IN_MODIFY_ATTRIB_CLOSE_WRITE | IN_MOVE_CREATE_DELETE | IN_ONLYDIR_EXCL_UNLINK
    return check(addWatch(this.fd, cString(directory), mask), 'inotify_add_watch')
  }

  *drain(): Generator<WatchEvent> {
    const { buffer } = this
    for (;;) {
      // The queue is mostly empty, and asking for its size costs far less than the error of a failed read.
      check(ioctl(this.fd, FIONREAD, buffer), 'ioctl')
      if (buffer.readInt32LE(0) === 0) return
      const length = readSync(this.fd, buffer)
      for (let at = 0; at < length; ) {
        const end = at + HEADER + buffer.readUInt32LE(at + 12)
        const name = buffer.toString('latin1', at + HEADER, end).replace(/\0+$/, '')
        yield { watch: buffer.readInt32LE(at), name, kind: kindOf(buffer.readUInt32LE(at + 4)) }
        at = end
      }
    }
  }

  close(): void {
    close(this.fd)
  }
}

function kindOf(mask: number): WatchEvent['kind'] {
  if (mask & IN_UNMOUNT_OVERFLOW) return 'lost'
  if (mask & IN_IGNORED) return 'unwatched'
  if (mask & IN_MODIFY) return 'written'
  return mask & IN_MOVE_CREATE_DELETE ? 'replaced' : 'changed'
}
