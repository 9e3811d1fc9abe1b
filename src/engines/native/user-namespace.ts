// The commands that start a program in a user namespace. Where AppArmor restricts those, they go through the launcher
// that `apparmor/install` sets up for one user.
import { spawnSync } from 'node:child_process'
import { realpathSync } from 'node:fs'
import { readText } from '../../linux/processes/processes.ts'
import { tolerate } from '../../model/errors.ts'
import { packagePath, programPath } from '../../model/programs.ts'
import { shellWord } from '../../model/units.ts'
import { isPrivileged } from './describe-mounts.ts'

type Command = [program: string, ...words: string[]]

/** `unshare` makes the namespaces, because Node has threads, and a process with threads cannot make a user namespace. */
export function supervisorCommand(home: string): Command {
  const launcher = installedLauncher()
  if (launcher) return [launcher, 'supervisor', home]
  const user = isPrivileged() ? [] : ['--map-current-user', '--keep-caps']
  return ['unshare', '--net', ...user, process.execPath, programPath('supervisor'), home]
}

/** Runs `du -sk` as root of a user namespace, where it can read this user's directories of any mode. */
export function duCommand(directory: string): Command {
  if (process.getuid?.() === 0) return ['du', '-sk', directory]
  const launcher = installedLauncher()
  return launcher ? [launcher, 'du', directory] : ['unshare', '--map-root-user', 'du', '-sk', directory]
}

/** The shell command that installs the launcher for this user, this Node and this copy of pawl. */
export function launcherInstallation(): string {
  return `sudo sh ${shellWord(packagePath('apparmor/install'))} ${process.getuid?.()} ${shellWord(process.execPath)}`
}

/** Whether the launcher is installed and gets capabilities, which its `du` needs to map itself to root. */
export function launcherWorks(): boolean {
  const launcher = installedLauncher()
  return launcher !== undefined && spawnSync(launcher, ['du', '/dev/null'], { stdio: 'ignore' }).status === 0
}

/** The launcher's path, unless there is none or it would start another Node or another copy of pawl. */
function installedLauncher(): string | undefined {
  const directory = `/usr/local/libexec/pawl/${process.getuid?.()}`
  const leadsTo = (name: string, target: string): boolean =>
    tolerate(['ENOENT', 'EACCES'], () => realpathSync(`${directory}/${name}`) === realpathSync(target)) === true
  const isUsable =
    leadsTo('node', process.execPath) &&
    leadsTo('supervisor.cjs', programPath('supervisor')) &&
    readText('/sys/module/apparmor/parameters/enabled')?.startsWith('Y')
  return isUsable ? `${directory}/launch` : undefined
}
