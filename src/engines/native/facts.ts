// Reads the facts about the machine that a diagnosis needs, without trying to start anything.
import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { release } from 'node:os'
import { hasUserAttributes } from '../../linux/attributes.ts'
import { readMounts } from '../../linux/mounts/table.ts'
import { readText } from '../../linux/processes/processes.ts'
import { tolerate } from '../../model/errors.ts'
import { innermost, readable, toBytes } from '../../model/paths.ts'
import { NAMESPACES } from './confinement.ts'
import { isPrivileged } from './describe-mounts.ts'
import type { Facts } from './diagnose.ts'
import { otherHome } from './other-home.ts'
import { launcherInstallation, launcherWorks } from './user-namespace.ts'

/** Directories that are always empty, so that a mount on them masks nothing. */
const EMPTY_IN_PROC = ['/proc/sys/fs/binfmt_misc', '/proc/fs/nfsd']

function setting(name: string): number | undefined {
  const text = tolerate(['ENOENT', 'EACCES'], () => readFileSync(`/proc/sys/${name}`, 'latin1'))
  return text === undefined ? undefined : Number(text)
}

export function gatherFacts(home: string): Facts {
  const mounts = readMounts()
  const privileged = isPrivileged()
  return {
    kernel: release(),
    privileged,
    container: ['/.dockerenv', '/run/.containerenv'].some((marker) => existsSync(marker)),
    nested: !readText('/proc/self/uid_map')?.includes('4294967295'),
    hasSeccompFilter: /^Seccomp:\s+2/m.test(readText('/proc/self/status') ?? ''),
    makesUserNamespace: spawnSync('unshare', ['--user', 'true'], { stdio: 'ignore' }).status === 0,
    namespaceLimits: Object.fromEntries(
      Object.keys(NAMESPACES).map((kind) => [kind, setting(`user/max_${kind}_namespaces`)]),
    ),
    onlyRootMayUnshare: setting('kernel/unprivileged_userns_clone') === 0,
    maskedInProc: mounts
      .filter(({ path }) => path.startsWith('/proc/') && !EMPTY_IN_PROC.includes(path))
      .map(({ path }) => readable(path)),
    apparmorRestricts: setting('kernel/apparmor_restrict_unprivileged_userns') === 1,
    apparmorRemedy: launcherInstallation(),
    launcherWorks: launcherWorks(),
    home,
    homeFilesystem: innermost(mounts, (mount) => mount.path, toBytes(home))?.type ?? 'unknown',
    homeHasAttributes: hasUserAttributes(toBytes(home)),
    homeRemedy: otherHome(home, mounts),
    watches: setting('fs/inotify/max_user_watches') ?? 0,
  }
}
