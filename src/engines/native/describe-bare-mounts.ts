// What a workspace with no project sees: the system's programs and their settings, and nothing of any user's.
import { accessSync, constants, existsSync, lstatSync, readdirSync } from 'node:fs'
import { homedir } from 'node:os'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, isWithin, native, toBytes } from '../../model/paths.ts'
import { GUEST_NAME } from '../../protocol/guest.ts'
import { EMPTY_HOME, keyOf, type Layout } from '../../tree/layout.ts'
import type { MountLayout } from '../mount-layout.ts'
import { replacedInEtc, shownInEtc } from './bare-etc.ts'
import { realDirectory } from './describe-mounts.ts'

const SYSTEM = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/libx32', '/nix/store']
/** What runtimes read in /sys. The rest has the host's network interfaces and disks, and other tenants' control groups. */
const IN_SYS = ['devices/system/cpu', 'devices/system/node', 'kernel/mm/hugepages', 'kernel/mm/transparent_hugepage']
const UNSEEN = [...VANISHED, 'EACCES']

export function describeBareMounts(layout: Layout, home: BytePath, recordReads: boolean): MountLayout {
  const etc = shownInEtc()
  const system = [...[...SYSTEM, ...IN_SYS.map((path) => `/sys/${path}`)].filter((path) => existsSync(path)), ...etc]
  const isShown = (path: BytePath): boolean => system.some((directory) => isWithin(path, directory))
  const node = toBytes(process.execPath)
  return {
    roots: [...new Set(['/tmp', '/var/tmp', EMPTY_HOME, layout.project])].map((target) => ({
      key: keyOf(layout, target),
      target,
      live: false,
      optional: false,
    })),
    system,
    blank: replacedInEtc(),
    node: isShown(node) ? undefined : node,
    hostname: GUEST_NAME,
    rebound: [],
    masked: [...[home, realDirectory(toBytes(homedir())) ?? home].filter(isShown), ...etc.flatMap(notForEveryone)],
    hidden: [],
    recordReads,
  }
}

/** Whether a workspace with no project is shown the directory that `path` is in. */
export function isShownWithoutProject(path: BytePath): boolean {
  return [...SYSTEM, ...shownInEtc()].some((directory) => isWithin(path, directory))
}

/** The paths at or below `path` that this user can read and others cannot, such as private keys for root. */
function notForEveryone(path: BytePath): BytePath[] {
  const stats = tolerate(UNSEEN, () => lstatSync(native(path)))
  if (!stats) return []
  const needed = stats.isDirectory() ? constants.S_IROTH | constants.S_IXOTH : constants.S_IROTH
  if ((stats.mode & needed) !== needed) {
    const asks = stats.isDirectory() ? constants.X_OK : constants.R_OK
    return tolerate(UNSEEN, () => accessSync(native(path), asks) ?? [path]) ?? []
  }
  const names = stats.isDirectory() ? tolerate(UNSEEN, () => readdirSync(native(path), 'latin1')) : []
  return (names ?? []).flatMap((name) => notForEveryone(child(path, name)))
}
