// Extended attributes, and the POSIX ACLs that are stored in them. No function here follows a symlink.
import { constants as os } from 'node:os'
import { tolerate } from '../model/errors.ts'
import type { BytePath } from '../model/paths.ts'
import { check, cString, declare, errno } from './libc.ts'

const llistxattr = declare('long llistxattr(const void *path, void *names, size_t size)')
const lgetxattr = declare('long lgetxattr(const void *path, const void *name, void *value, size_t size)')
const lsetxattr = declare('int lsetxattr(const void *path, const void *name, const void *value, size_t size, int how)')
const lremovexattr = declare('int lremovexattr(const void *path, const void *name)')

export const ACCESS_ACL = 'system.posix_acl_access'
export const DEFAULT_ACL = 'system.posix_acl_default'
/** The errors from a filesystem without extended attributes. Both names stand for the same number. */
export const NO_ATTRIBUTES = ['ENOTSUP', 'EOPNOTSUPP']

/** A buffer as large as the kernel's limit for a value, and for the list of names. */
const scratch = Buffer.alloc(64 * 1024)

const ACL = { header: 4, entry: 8, group: 0x04, mask: 0x10, other: 0x20 }

export function listAttributes(path: BytePath): string[] {
  const list = (): number => check(llistxattr(cString(path), scratch, scratch.length), 'list attributes')
  const length = tolerate(NO_ATTRIBUTES, list) ?? 0
  return scratch.toString('latin1', 0, length).split('\0').filter(Boolean)
}

export function getAttribute(path: BytePath, name: string): Buffer | undefined {
  const length = lgetxattr(cString(path), cString(name), scratch, scratch.length)
  // A scan asks this of every directory, so the usual answer must not cost an exception.
  if (length < 0 && [os.errno.ENODATA, os.errno.EOPNOTSUPP].includes(errno())) return undefined
  return Buffer.from(scratch.subarray(0, check(length, `read ${name}`)))
}

/** Whether the filesystem of `directory` can hold `user.*` attributes. tmpfs cannot before Linux 6.6. */
export function hasUserAttributes(directory: BytePath): boolean {
  const size = lgetxattr(cString(`${directory}/.`), cString('user.pawl'), scratch, scratch.length)
  return size >= 0 || errno() !== os.errno.EOPNOTSUPP
}

export function setAttribute(path: BytePath, name: string, value: Buffer): void {
  check(lsetxattr(cString(path), cString(name), value, value.length, 0), `set ${name}`)
}

export function removeAttribute(path: BytePath, name: string): void {
  tolerate(['ENODATA'], () => check(lremovexattr(cString(path), cString(name)), `remove ${name}`))
}

/** The bits for the group and for others that a default ACL lets a new file have, as acl(5) describes it. */
export function modeAllowedBy(defaultAcl: Buffer): number {
  const permissions = new Map<number, number>()
  for (let at = ACL.header; at + ACL.entry <= defaultAcl.length; at += ACL.entry)
    permissions.set(defaultAcl.readUInt16LE(at), defaultAcl.readUInt16LE(at + 2))
  const group = permissions.get(ACL.mask) ?? permissions.get(ACL.group) ?? 0
  return (group << 3) | (permissions.get(ACL.other) ?? 0)
}
