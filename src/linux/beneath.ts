import { constants } from 'node:fs'
import { type BytePath, nameOf, parentOf, readable } from '../model/paths.ts'
import { AT_FDCWD, check, close, cName, cString, declare, O_CLOEXEC, O_PATH } from './libc.ts'
import { SYSCALL } from './syscalls.ts'

const openat2 = declare('long syscall(long nr, long dirfd, const void *path, const void *how, size_t size)')

const openat = declare('int openat(int dirfd, const char *path, int flags, int mode)')

const RESOLVE_NO_SYMLINKS = 0x04
const RESOLVE_BENEATH = 0x08
const RESOLVE_IN_ROOT = 0x10
const PATH_MAX = 4096

export const RESOLVE = {
  anywhere: 0,
  withoutLinks: RESOLVE_NO_SYMLINKS,
  beneath: RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH,
  inRoot: RESOLVE_IN_ROOT,
  inRootWithoutLinks: RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS,
}

const how = Buffer.alloc(24)

/**
 * Opens an `O_PATH` descriptor, which names a file without giving access to it. Returns -1 and sets errno on failure.
 */
export function openHandle(directory: number, path: BytePath, resolve: number, flags = 0): number {
  how.writeUInt32LE(O_PATH | O_CLOEXEC | flags, 0)
  how.writeUInt32LE(resolve, 16)
  return openat2(SYSCALL.openat2, directory, cString(path), how, how.length)
}

export function openDirectory(path: BytePath): number {
  return check(openHandle(AT_FDCWD, path, RESOLVE.anywhere, constants.O_DIRECTORY), `open ${readable(path)}`)
}

export function descriptorPath(fd: number): BytePath {
  return `/proc/self/fd/${fd}`
}

/**
 * Gives access to the paths below one directory, however long they are, without following any symlink on the way. pawl
 * uses it for every path that a workspace could have written.
 */
export class Beneath {
  private readonly root: number
  private last: { path: BytePath; fd: number } | undefined

  constructor(directory: BytePath) {
    this.root = openDirectory(directory)
  }

  /** Runs `action` with a `Beneath` that is closed afterwards. */
  static with<T>(directory: BytePath, action: (beneath: Beneath) => T): T {
    const beneath = new Beneath(directory)
    try {
      return action(beneath)
    } finally {
      beneath.close()
    }
  }

  /**
   * Returns a short path to `relative` through /proc. It is valid until this object is asked about another directory.
   * The caller must not follow its last component.
   */
  at(relative: BytePath): BytePath {
    return `${this.inside(parentOf(relative))}/${nameOf(relative) || '.'}`
  }

  /** Returns a short path to the directory `relative`. It is valid for as long as a path from `at`. */
  inside(relative: BytePath): BytePath {
    return descriptorPath(this.directory(relative))
  }

  /** Returns a descriptor for the directory `relative`. It is valid for as long as a path from `at`. */
  directory(relative: BytePath): number {
    if (relative === '') return this.root
    if (this.last?.path !== relative) {
      this.forget()
      this.last = { path: relative, fd: this.open(relative) }
    }
    return this.last.fd
  }

  /**
   * Opens a file without following a symlink. A worker thread that closes it with `node:fs` must have Node's tracking
   * of descriptors turned off.
   */
  openFile(relative: BytePath, flags: number, mode = 0): number {
    const fd = openat(
      this.directory(parentOf(relative)),
      cName(nameOf(relative)),
      flags | constants.O_NOFOLLOW | O_CLOEXEC,
      mode,
    )
    return fd >= 0 ? fd : check(fd, `open ${readable(relative)}`)
  }

  /** Closes the cached directory. Call this after moving or deleting a directory. */
  forget(): void {
    if (this.last) close(this.last.fd)
    this.last = undefined
  }

  close(): void {
    this.forget()
    close(this.root)
  }

  private open(relative: BytePath): number {
    const cut = relative.length < PATH_MAX ? -1 : relative.indexOf('/', relative.length - PATH_MAX + 1)
    const start = cut < 0 ? this.root : this.open(relative.slice(0, cut))
    try {
      const fd = openHandle(start, relative.slice(cut + 1), RESOLVE.beneath, constants.O_DIRECTORY)
      return check(fd, `open ${readable(relative)}`)
    } finally {
      if (start !== this.root) close(start)
    }
  }
}
