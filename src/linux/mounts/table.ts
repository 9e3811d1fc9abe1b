// Reads the mount table from /proc.
import { readFileSync } from 'node:fs'
import { type BytePath, below, child, innermost, isWithin } from '../../model/paths.ts'

export interface Mount {
  path: BytePath
  type: string
  readOnly: boolean
  /** The options that say when access times are updated, as `mount` takes them. */
  accessTimes: string[]
  /** The filesystem's device number, and the directory of it that is mounted. */
  device: string
  root: BytePath
  source: BytePath
  /** The options of the filesystem itself. */
  options: string[]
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
      const [id, parent, device = '', root = '', path = '', flags = '', ...rest] = line.split(' ').map(unescaped)
      const [type = '', source = '', options = ''] = rest.slice(rest.indexOf('-') + 1)
      const accessTimes = flags.split(',').filter((option) => option.endsWith('atime'))
      if (!/noatime|relatime/.test(flags)) accessTimes.push('strictatime')
      const readOnly = flags.startsWith('ro')
      return { id, parent, path, type, readOnly, accessTimes, device, root, source, options: options.split(',') }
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
  return all.filter((mount) => isTop(mount) && !isShadowed(mount))
}

function unescaped(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)))
}

/** The other paths at which the same directory is mounted, by itself or as part of one above it. */
export function aliasesOf(mounts: Mount[], path: BytePath): BytePath[] {
  const mountOf = (each: BytePath): Mount | undefined => innermost(mounts, (mount) => mount.path, each)
  const own = mountOf(path)
  if (!own) return []
  const inFilesystem = child(own.root, below(path, own.path))
  return mounts.flatMap((mount) => {
    if (mount === own || mount.device !== own.device || !isWithin(inFilesystem, mount.root)) return []
    const alias = child(mount.path, below(inFilesystem, mount.root))
    return mountOf(alias) === mount ? alias : []
  })
}

/** Whether other machines can change the files, so that inotify does not hear of every change. */
export function isRemote(mount: Mount): boolean {
  return /^(nfs|cifs|smb|9p|virtiofs|fuse|ceph|vboxsf|drvfs|lustre|afs)/.test(mount.type)
}
