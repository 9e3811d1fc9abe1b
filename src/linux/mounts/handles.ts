// Handles mounts and mount namespaces by descriptor, so that no path is looked up twice and no symlink is followed.

import { constants } from 'node:fs'
import { type BytePath, readable } from '../../model/paths.ts'
import { openDirectory, openHandle, RESOLVE } from '../beneath.ts'
import { AT_EMPTY_PATH, AT_FDCWD, check, close, declare, O_CLOEXEC } from '../libc.ts'
import { SYSCALL } from '../syscalls.ts'
import { AT_RECURSIVE, CLONE_FS, CLONE_NEWNS, detachMount, makeReadOnly, unshare } from './mounts.ts'

const setns = declare('int setns(int fd, int type)')
const openat = declare('int openat(int dirfd, const char *path, int flags)')
const openTree = declare('long syscall(long nr, long fd, const char *path, long flags)')
const moveMount = declare('long syscall(long nr, long from, const char *a, long to, const char *b, long flags)')
const fchdir = declare('int fchdir(int fd)')

/** Moves the calling thread, and no other, between namespaces. Construct it while the host's /proc is still visible. */
export class Namespaces {
  private readonly thread = openDirectory('/proc/thread-self')
  private readonly descriptors = openDirectory('/proc/self/fd')

  constructor() {
    check(unshare(CLONE_FS), 'give a thread its own root')
  }

  current(kind = 'mnt'): number {
    return check(openat(this.thread, `ns/${kind}`, constants.O_RDONLY | O_CLOEXEC), 'open a namespace')
  }

  /**
   * Opens the pid, UTS and IPC namespaces that `isolateThread` made. Call it only after the first child has started.
   */
  others(): number[] {
    return ['pid_for_children', 'uts', 'ipc'].map((kind) => this.current(kind))
  }

  join(others: number[]): void {
    for (const namespace of others) check(setns(namespace, 0), 'enter a namespace')
  }

  /** Moves into a copy of the current mount namespace, and returns a descriptor for the original. */
  fork(): number {
    const left = this.current()
    check(unshare(CLONE_NEWNS), 'copy a mount namespace')
    return left
  }

  enter(namespace: number): void {
    check(setns(namespace, CLONE_NEWNS), 'enter a mount namespace')
  }

  /** Runs `action` in `namespace`, and then enters `afterwards`. */
  visit<T>(namespace: number, afterwards: number, action: () => T): T {
    this.enter(namespace)
    try {
      return action()
    } finally {
      this.enter(afterwards)
    }
  }

  /** Detaches the topmost mount where `mount` is attached, in the current namespace. False if it is already gone. */
  detach(mount: number): boolean {
    check(fchdir(this.descriptors), 'enter /proc')
    return detachMount(String(mount)) === 0
  }
}

/** Creates a detached bind mount of what `handle` names in the current namespace. `deep` includes the mounts below. */
export function cloneMount(handle: number, { deep = true, readOnly = false } = {}): number {
  const OPEN_TREE_CLONE = 1
  const flags = AT_EMPTY_PATH | (deep ? AT_RECURSIVE : 0)
  const mount = check(openTree(SYSCALL.open_tree, handle, '', flags | OPEN_TREE_CLONE | O_CLOEXEC), 'clone a mount')
  if (readOnly) makeReadOnly('', mount, flags)
  return mount
}

/** Attaches a detached mount at `place`. If `place` is a symlink, the mount covers the link and does not follow it. */
export function attachMount(mount: number, place: number): void {
  const BOTH_EMPTY_PATHS = 0x4 | 0x40
  check(moveMount(SYSCALL.move_mount, mount, '', place, '', BOTH_EMPTY_PATHS), 'attach a mount')
}

/** Bind-mounts `source` at `target`. The mount is made read-only first, so that no failure can leave it writable. */
export function bindReadOnly(source: BytePath, target: BytePath): void {
  const opened: number[] = []
  const keep = (fd: number): number => {
    opened.push(fd)
    return fd
  }
  const handle = (path: BytePath): number =>
    keep(check(openHandle(AT_FDCWD, path, RESOLVE.anywhere), `bind ${readable(source)}`))
  try {
    attachMount(keep(cloneMount(handle(source), { readOnly: true })), handle(target))
  } finally {
    for (const fd of opened) close(fd)
  }
}
