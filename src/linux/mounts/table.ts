// Reads the mount table from /proc.
import { readFileSync } from 'node:fs'
import { type BytePath, isWithin } from '../../model/paths.ts'

export interface Mount {
  path: BytePath
  type: string
  readOnly: boolean
}

/** The visible mounts, without those that a later mount covers. */
export function readMounts(): Mount[] {
  return parseMounts(readFileSync('/proc/self/mountinfo', 'latin1'))
}

function parseMounts(mountinfo: string): Mount[] {
  const all = mountinfo
    .split('\n')
    .filter(Boolean)
    .map((line) => {
      const [id, parent, , , escaped = '', options = '', ...rest] = line.split(' ')
      const path = escaped.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)))
      return { id, parent, path, type: rest[rest.indexOf('-') + 1] ?? '', readOnly: options.startsWith('ro') }
    })
  type Line = (typeof all)[number]
  const isShadowed = (mount: Line): boolean => {
    const parent = all.find((other) => other.id === mount.parent && other !== mount)
    const covers = (other: Line): boolean =>
      other.parent === mount.parent && other.path !== mount.path && isWithin(mount.path, other.path)
    return parent !== undefined && (all.some(covers) || isShadowed(parent))
  }
  const isTop = (mount: Line): boolean =>
    !all.some((other) => other !== mount && other.parent === mount.id && other.path === mount.path)
  return all
    .filter((mount) => isTop(mount) && !isShadowed(mount))
    .map(({ path, type, readOnly }) => ({ path, type, readOnly }))
}

/** Whether other machines can change the files, so that inotify does not hear of every change. */
export function isRemote(mount: Mount): boolean {
  return /^(nfs|cifs|smb|9p|virtiofs|fuse|ceph|vboxsf|drvfs|lustre|afs)/.test(mount.type)
}
