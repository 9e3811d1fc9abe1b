// What a workspace with no project sees: the system's programs and settings, and nothing of any user's.
import { accessSync, constants, existsSync, lstatSync, readdirSync } from 'node:fs'
import { homedir } from 'node:os'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, isWithin, native, toBytes } from '../../model/paths.ts'
import { keyOf, type Layout } from '../../tree/layout.ts'
import type { MountLayout } from '../mount-layout.ts'
import { realDirectory } from './describe-mounts.ts'

const SYSTEM = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/libx32', '/etc', '/sys', '/nix/store']
const UNSEEN = [...VANISHED, 'EACCES']

export function describeBareMounts(layout: Layout, home: BytePath, recordReads: boolean): MountLayout {
  const isShown = (path: BytePath): boolean => SYSTEM.some((directory) => isWithin(path, directory))
  // The `pawl` inside needs Node, wherever that is installed.
  const node = [toBytes(process.execPath)].filter((path) => !isShown(path))
  return {
    roots: ['/tmp', '/var/tmp', layout.project].map((target) => ({
      key: keyOf(layout, target),
      target,
      live: false,
      optional: false,
    })),
    system: [...SYSTEM.filter((path) => existsSync(path)), ...node],
    rebound: [],
    masked: [...[home, realDirectory(toBytes(homedir())) ?? home].filter(isShown), ...notForEveryone('/etc')],
    hidden: [],
    recordReads,
  }
}

/** The paths in `directory` that this user can read and others cannot, such as /etc/shadow and host keys for root. */
function notForEveryone(directory: BytePath): BytePath[] {
  return (tolerate(UNSEEN, () => readdirSync(native(directory), 'latin1')) ?? []).flatMap((name) => {
    const path = child(directory, name)
    const stats = tolerate(UNSEEN, () => lstatSync(native(path)))
    if (!stats) return []
    const needed = stats.isDirectory() ? constants.S_IROTH | constants.S_IXOTH : constants.S_IROTH
    if ((stats.mode & needed) === needed) return stats.isDirectory() ? notForEveryone(path) : []
    const asks = stats.isDirectory() ? constants.X_OK : constants.R_OK
    return tolerate(UNSEEN, () => accessSync(native(path), asks) ?? path) ?? []
  })
}
