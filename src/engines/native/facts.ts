// Reads the facts about the machine that a diagnosis needs, without trying to start anything.
import { existsSync, readFileSync } from 'node:fs'
import { homedir, release } from 'node:os'
import { readMounts } from '../../linux/mounts/table.ts'
import { tolerate } from '../../model/errors.ts'
import { innermost, isWithin, readable, toBytes } from '../../model/paths.ts'
import { packagePath } from '../../model/programs.ts'
import { isPrivileged, realDirectory, writableDirectories } from './describe-mounts.ts'
import type { Facts } from './diagnose.ts'

function setting(name: string): number | undefined {
  const text = tolerate(['ENOENT', 'EACCES'], () => readFileSync(`/proc/sys/${name}`, 'latin1'))
  return text === undefined ? undefined : Number(text)
}

export function gatherFacts(home: string): Facts {
  const mounts = readMounts()
  const privileged = isPrivileged()
  // The home directory is built from its parts, so a mount below it is harmless.
  const roots = privileged ? [] : writableDirectories().filter((path) => path !== realDirectory(toBytes(homedir())))
  return {
    kernel: release(),
    privileged,
    container: ['/.dockerenv', '/run/.containerenv'].some((marker) => existsSync(marker)),
    apparmorRestricts: setting('kernel/apparmor_restrict_unprivileged_userns') === 1,
    apparmorProfile: packagePath('apparmor/pawl'),
    namespacesOff: ['kernel/unprivileged_userns_clone', 'user/max_user_namespaces'].find((name) => setting(name) === 0),
    home,
    homeFilesystem: innermost(mounts, (mount) => mount.path, toBytes(home))?.type ?? 'unknown',
    submounts: mounts
      .filter(({ path }) => roots.some((root) => path !== root && isWithin(path, root)))
      .map(({ path }) => readable(path)),
    watches: setting('fs/inotify/max_user_watches') ?? 0,
  }
}
