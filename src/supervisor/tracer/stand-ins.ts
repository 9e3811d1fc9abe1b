// Notices when an open would reach the stand-in of a file that asks by a path that the workspace does not have: in a
// sandbox with mounts or a root of its own, or through another process's links in /proc.
import { constants } from 'node:fs'
import { constants as os } from 'node:os'
import { descriptorPath, openHandle, RESOLVE } from '../../linux/beneath.ts'
import { AT_FDCWD, close, errno } from '../../linux/libc.ts'
import { readLink } from '../../linux/processes/processes.ts'
import type { Operand } from '../../linux/seccomp/traced-calls.ts'
import { mountIdOf, statAt } from '../../linux/stat.ts'
import { type BytePath, below, isWithin } from '../../model/paths.ts'
import type { Masks } from '../gates/masks.ts'
import { absolutePath, type Caller, OTHER_PROCESS } from './callers.ts'

export class StandIns {
  private readonly masks: Masks
  private readonly workspaceRoot: string
  private sandboxed = new WeakMap<Caller, boolean>()

  constructor(masks: Masks, root: number) {
    this.masks = masks
    this.workspaceRoot = placeOf(root)
  }

  /** Call when a process is about to change its mounts or its root. */
  forgetRoots(): void {
    this.sandboxed = new WeakMap()
  }

  /** The path of the file whose stand-in `caller` would open. An ordinary lookup in the workspace is left to the guard. */
  reachedBy(caller: Caller, file: Operand): BytePath | undefined {
    const { start, path, follow } = file
    if (!path || !this.masks.hasStandIns || !(this.isSandboxed(caller) || OTHER_PROCESS.test(path))) return undefined
    const flags = follow ? 0 : constants.O_NOFOLLOW
    const from = path.startsWith('/') ? 'root' : start === undefined ? 'cwd' : `fd/${start}`
    const relative = path.replace(/^\/+/, '') || '.'
    return using(link(caller, from), (directory) => {
      const plain = openHandle(directory, relative, RESOLVE.withoutLinks, flags)
      if (plain >= 0 || errno() !== os.errno.ELOOP) return this.behind(plain)
      // No one lookup follows both kinds of link as the caller would: absolute symlinks, and those of /proc.
      const inRoot = (root: number): BytePath | undefined =>
        this.behind(openHandle(root, pathIn(root, caller, file), RESOLVE.inRoot, flags))
      return (
        using(link(caller, 'root'), inRoot) ?? this.behind(openHandle(directory, relative, RESOLVE.anywhere, flags))
      )
    })
  }

  private behind(handle: number): BytePath | undefined {
    return using(handle, (open) => this.masks.pathBehind(open))
  }

  private isSandboxed(caller: Caller): boolean {
    const known = this.sandboxed.get(caller) ?? using(link(caller, 'root'), placeOf) !== this.workspaceRoot
    this.sandboxed.set(caller, known)
    return known
  }
}

/** A handle on the directory that one of the caller's links in /proc leads to, or -1. */
function link({ proc }: Caller, name: string): number {
  return openHandle(AT_FDCWD, `${proc}/${name}`, RESOLVE.anywhere)
}

/** The operand's path from the caller's `root`. After a `chroot`, the links in /proc start with that root's own path. */
function pathIn(root: number, caller: Caller, file: Operand): BytePath {
  const path = absolutePath(caller, file) ?? ''
  const top = readLink(descriptorPath(root)) ?? '/'
  return path !== file.path && isWithin(path, top) ? below(path, top) : path
}

/** Identifies a directory together with its mount. A new mount namespace has new mounts. */
function placeOf(directory: number): string {
  return `${mountIdOf(directory)}:${statAt(directory)?.inode}`
}

/** Runs `action` on a handle and closes it. Undefined if the handle could not be opened. */
function using<T>(handle: number, action: (handle: number) => T): T | undefined {
  if (handle < 0) return undefined
  try {
    return action(handle)
  } finally {
    close(handle)
  }
}
