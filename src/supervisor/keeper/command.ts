// Starts a command the way a shell would.
import { accessSync, constants, existsSync, statSync } from 'node:fs'
import { changeDirectory } from '../../linux/mounts/mounts.ts'
import { type Spawn, spawn } from '../../linux/processes/spawn.ts'
import { errnoOf } from '../../model/errors.ts'
import { type BytePath, child, native, readable } from '../../model/paths.ts'
import { JOB_WRAPPER } from '../../protocol/run.ts'
import type { Ending, Launch } from '../../protocol/supervisor.ts'

export interface Command extends Pick<Launch, 'argv' | 'env' | 'cwd' | 'umask'> {
  stdio: Spawn['fds']
  /** On a terminal: its path, and the pipes on which suspension is reported and resumption is ordered. */
  jobControl?: { terminal: BytePath; report: number; order: number } | undefined
}

/**
 * A wrapper script that gives a command job control. The kernel ignores Ctrl-Z for a process group with no parent in
 * its session, so on a terminal this shell is the parent. Bash finds the terminal through descriptor 2, so the
 * command's own stderr is passed as 5.
 */
const JOB_CONTROL = `set -m
[ -n "$BASH_VERSION" ] || exec 2>/dev/null
(exec "$@" 2>&5 3>&- 4>&- 5>&-); status=$?
while [ $status -gt 128 ] && kill -0 %% 2>/dev/null; do
  echo >&3; read -r order <&4; fg >/dev/null; status=$?
done
exit $status`

/**
 * Spawns a command, and returns its pid or why it could not start. Leaves the calling thread in the command's
 * directory.
 *
 * The child closes `lifeline` first. It holds the supervisor's descriptors until its exec, which waits for the tracer.
 * With `lifeline` open it would outlive a killed supervisor, and wait for ever.
 */
export function startCommand(command: Command, lifeline: number): { pid: number } | Ending {
  const { argv, env, cwd, umask, stdio, jobControl } = command
  const name = argv[0] ?? ''
  const start = (request: Spawn): { pid: number } => ({ pid: spawn({ ...request, umask, closes: lifeline }) })
  try {
    changeDirectory(cwd)
  } catch (error) {
    const why = errnoOf(error) === 'EACCES' ? 'cannot be entered' : 'does not exist'
    return { code: 125, problem: `the directory ${readable(cwd)} ${why} in the workspace` }
  }
  try {
    const program = findProgram(name, env)
    if (jobControl) {
      const { terminal, report, order } = jobControl
      const fds = [...stdio.slice(0, 2), terminal, report, order, ...stdio.slice(2)]
      const shell = existsSync('/bin/dash') ? '/bin/dash' : '/bin/sh'
      const carried = throughShell(env)
      const shellArgv = ['sh', '-c', JOB_CONTROL, JOB_WRAPPER, ...carried.prefix, ...argv]
      return start({ program: shell, argv: shellArgv, env: carried.env, fds })
    }
    try {
      return start({ program, argv, env, fds: stdio })
    } catch (error) {
      if (errnoOf(error) !== 'ENOEXEC') throw error
      return start({ program: '/bin/sh', argv: ['sh', program, ...argv.slice(1)], env, fds: stdio })
    }
  } catch (error) {
    if (errnoOf(error) === 'EACCES') return { code: 126, problem: `${readable(name)}: permission denied` }
    if (errnoOf(error) !== 'ENOENT') return { code: 126, problem: (error as Error).message }
    const why = name.includes('/') && existsSync(native(name)) ? 'its interpreter was not found' : 'command not found'
    return { code: 127, problem: `${readable(name)}: ${why}` }
  }
}

/** Finds a program by the command's own PATH, which `posix_spawnp` would not use. */
function findProgram(name: BytePath, env: BytePath[]): BytePath {
  const path =
    env.find((variable) => variable.startsWith('PATH='))?.slice('PATH='.length) ?? '/usr/local/bin:/usr/bin:/bin'
  const candidates = name.includes('/') ? [name] : path.split(':').map((directory) => child(directory || '.', name))
  let code = 'ENOENT'
  for (const candidate of name === '' ? [] : candidates) {
    if (!existsSync(native(candidate))) continue
    try {
      accessSync(native(candidate), constants.X_OK)
      if (statSync(native(candidate)).isFile()) return candidate
      if (name.includes('/')) code = 'EACCES'
    } catch {
      code = 'EACCES'
    }
  }
  throw Object.assign(new Error(code), { code })
}

/**
 * Carries variables through the wrapper shell, which drops those whose names are not identifiers. They pass under other
 * names, and the `env` command in `prefix` restores them.
 */
function throughShell(env: BytePath[]): { env: BytePath[]; prefix: BytePath[] } {
  const isOdd = (variable: BytePath): boolean => !/^[A-Za-z_]\w*=/.test(variable)
  const odd = env.filter((variable) => isOdd(variable) && !variable.startsWith('-'))
  if (odd.length === 0) return { env, prefix: [] }
  const names = odd.map((_, at) => `PAWL_CARRIED_${at}`)
  const restore = [...names.map((name) => `-u ${name}`), ...names.map((name) => `"\${${name}}"`)].join(' ')
  return {
    env: [...env.filter((variable) => !isOdd(variable)), ...odd.map((variable, at) => `${names[at]}=${variable}`)],
    prefix: ['/usr/bin/env', '-S', restore],
  }
}
