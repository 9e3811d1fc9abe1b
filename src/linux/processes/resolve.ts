// Resolves a path as another process would, whatever its mounts and its root are. No single lookup by the kernel does
// that, because absolute symlinks and /proc/self depend on who follows them.
import { constants, statfsSync } from 'node:fs'
import { constants as os } from 'node:os'
import type { BytePath } from '../../model/paths.ts'
import { descriptorPath, openHandle, RESOLVE } from '../beneath.ts'
import { AT_FDCWD, close, errno } from '../libc.ts'
import { mountIdOf, statAt } from '../stat.ts'
import { readLink } from './processes.ts'

const PROC_SUPER_MAGIC = 0x9fa0
const MAX_SYMLINKS = 40

/**
 * Opens a handle on what `path` means to the thread whose directory in /proc is `proc`, or returns -1. A relative path
 * starts at its descriptor `start`, or else at its working directory.
 */
export function resolveAs(proc: string, start: number | undefined, path: BytePath, follow: boolean): number {
  let here = openOwn(proc, path.startsWith('/') ? 'root' : start === undefined ? 'cwd' : `fd/${start}`)
  const moveTo = (next: number): void => {
    close(here)
    here = next
  }
  const names = namesIn(path)
  if (here >= 0 && !names.includes('..')) {
    const plain = openHandle(here, names.join('/') || '.', RESOLVE.withoutLinks, follow ? 0 : constants.O_NOFOLLOW)
    if (plain >= 0 || errno() !== os.errno.ELOOP) {
      close(here)
      return plain
    }
  }
  for (let links = 0; here >= 0 && names.length > 0; ) {
    const name = names.shift() ?? '.'
    if (name === '..' && placeOf(here) === rootOf(proc)) continue
    const next = openHandle(here, name, RESOLVE.withoutLinks, follow || names.length > 0 ? 0 : constants.O_NOFOLLOW)
    if (next >= 0 || errno() !== os.errno.ELOOP || ++links > MAX_SYMLINKS) moveTo(next)
    else if (statfsSync(descriptorPath(here)).type !== PROC_SUPER_MAGIC) {
      const target = readLink(`${descriptorPath(here)}/${name}`) ?? name
      names.unshift(...namesIn(target))
      if (target.startsWith('/')) moveTo(openOwn(proc, 'root'))
    } else if (name === 'self' || name === 'thread-self') {
      // The number after `task` is from another pid namespace, but threads have the same links.
      if (names[0] === 'task') names.splice(0, 2)
      moveTo(openOwn(proc, '.'))
    } else moveTo(openHandle(here, name, RESOLVE.anywhere))
  }
  return here
}

/** The `placeOf` a thread's root directory. Undefined if the thread has ended. */
export function rootOf(proc: string): string | undefined {
  return using(openOwn(proc, 'root'), placeOf)
}

/** Identifies a directory together with its mount. A new mount namespace has new mounts. */
export function placeOf(directory: number): string {
  return `${mountIdOf(directory)}:${statAt(directory)?.inode}`
}

/** Runs `action` on a handle and closes it. Undefined if the handle could not be opened. */
export function using<T>(handle: number, action: (handle: number) => T): T | undefined {
  if (handle < 0) return undefined
  try {
    return action(handle)
  } finally {
    close(handle)
  }
}

function openOwn(proc: string, link: string): number {
  return openHandle(AT_FDCWD, `${proc}/${link}`, RESOLVE.anywhere)
}

function namesIn(path: BytePath): BytePath[] {
  return path.split('/').filter(Boolean)
}
