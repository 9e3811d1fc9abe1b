// How to tell from a file, after a call, whether that call was carried out.
import { constants } from 'node:fs'
import { constants as os } from 'node:os'
import { getAttribute } from '../../linux/attributes.ts'
import { descriptorPath } from '../../linux/beneath.ts'
import { AT_FDCWD, errno } from '../../linux/libc.ts'
import { readLink } from '../../linux/processes/processes.ts'
import type { AttributeChange } from '../../linux/seccomp/traced-calls.ts'
import { modeAt, type Stat, statAt } from '../../linux/stat.ts'
import { type BytePath, nameOf } from '../../model/paths.ts'

const { S_IFMT, S_IFSOCK } = constants
const PERMISSIONS = 0o777
const LONGEST_NAME = 255
/** As an argument of `chown`: leave this one as it is. */
const KEEP_ID = 2 ** 32 - 1
const USER = process.getuid?.()

/** Checks a file below `root`. True: the call had its effect. False: none so far. Undefined: the file does not tell. */
export type Postcondition = (root: number) => boolean | undefined

export function created(path: BytePath): Postcondition {
  if (nameOf(path).length > LONGEST_NAME) return () => false
  return (root) => (modeAt(root, relative(path)) ? true : isAbsence() ? false : undefined)
}

export function removed(path: BytePath): Postcondition {
  return (root) => {
    const found = modeAt(root, relative(path))
    if (!found) return isAbsence() || undefined
    // `bind` is not traced, and a server makes its socket again right after deleting it.
    return (found.mode & S_IFMT) === S_IFSOCK ? undefined : false
  }
}

export function renamed(from: BytePath, to: BytePath): Postcondition {
  return (root) => {
    const isGone = removed(from)(root)
    // A rename between two names of one file succeeds, and leaves both.
    return isGone === false && isSameFile(statIfThere(root, from), statIfThere(root, to)) ? undefined : isGone
  }
}

/** The postcondition of a rename that swaps two paths. Call it before the swap, to note the old inode. */
export function exchanged(start: number, path: BytePath): Postcondition {
  const before = statIfThere(start, path)?.inode
  return (root) => {
    const now = statIfThere(root, path)?.inode
    return before && now ? now !== before : undefined
  }
}

/**
 * The postcondition of an attribute change; call it before the change. A file may have had the wanted value already, so
 * this can only show that the call failed. `proc` is the caller's directory in /proc.
 */
export function changed(start: number, path: BytePath, change: AttributeChange, proc: string): Postcondition {
  if ('attribute' in change) {
    const { attribute, removes } = change
    // The kernel keeps no ACL that says the same as the mode.
    if (attribute === undefined || attribute.startsWith('system.')) return () => undefined
    if (removes && hasAttribute(start, path, attribute) === false) return () => false
    return (root) => (hasAttribute(root, path, attribute) === removes ? false : undefined)
  }
  // In a user namespace of its own, the caller's numbers stand for other users.
  const namesOthers = 'owner' in change && !isOwnId(change.owner) && readLink(`${proc}/ns/user`) !== ownNamespace()
  return (root) => {
    const now = namesOthers ? undefined : statIfThere(root, path)
    return now && !isAsWanted(now, change) ? false : undefined
  }
}

/** Whether a process with mounts of its own has the same file at `path` as the workspace has. */
export function isSameFor(proc: string, root: number, path: BytePath): boolean {
  return isSameFile(statIfThere(AT_FDCWD, `${proc}/root${path || '/'}`), statIfThere(root, path))
}

function isAsWanted({ mode, uid, gid }: Stat, change: Exclude<AttributeChange, { attribute: unknown }>): boolean {
  const isOwner = USER === 0 || USER === uid
  if ('mode' in change) return isOwner && (mode & PERMISSIONS) === (change.mode & PERMISSIONS)
  // Whoever may write a file may also give it the present time.
  if ('times' in change) return isOwner || change.times === 'now'
  const [user, group] = change.owner
  return (user === KEEP_ID || (isOwner && user === uid)) && (group === KEEP_ID || (isOwner && group === gid))
}

function isOwnId([user, group]: [number, number]): boolean {
  return (user === KEEP_ID || user === USER) && (group === KEEP_ID || group === process.getgid?.())
}

let namespace: string | undefined
function ownNamespace(): string | undefined {
  namespace ??= readLink('/proc/self/ns/user')
  return namespace
}

function isSameFile(one: Stat | undefined, other: Stat | undefined): boolean {
  return one !== undefined && one.inode === other?.inode && one.ctime === other.ctime
}

function hasAttribute(root: number, path: BytePath, name: string): boolean | undefined {
  try {
    return getAttribute(descriptorPath(root) + path, name) !== undefined
  } catch {
    return undefined
  }
}

function statIfThere(root: number, path: BytePath): Stat | undefined {
  try {
    return statAt(root, root === AT_FDCWD ? path : relative(path))
  } catch {
    return undefined
  }
}

function isAbsence(): boolean {
  return errno() === os.errno.ENOENT || errno() === os.errno.ENOTDIR
}

function relative(path: BytePath): BytePath {
  return path.slice(1)
}
