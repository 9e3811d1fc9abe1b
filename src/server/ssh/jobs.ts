// The jobs behind an SSH session: a shell, a command, or pawl's helper. Each is a step that obeys the rules.
import { existsSync } from 'node:fs'
import { givenVariables, provideOwn, providePawl } from '../../access/index.ts'
import type { Job } from '../../exec/index.ts'
import { definedOnly } from '../../model/programs.ts'
import { INSIDE } from '../../protocol/home.ts'
import type { TerminalSize } from '../../protocol/run.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { Visit } from './visit.ts'

/** Starts the user's shell with the script's arguments. A virtual machine may lack the shell that the host has. */
const IN_OWN_SHELL =
  'for name in "$SHELL" bash sh; do SHELL=$(command -v "$name") && export SHELL && exec "$SHELL" "$@"; done'
const HELPER = 'ssh-helper.cjs'

/** What the client has asked for before it starts a session. */
export interface Settings {
  env: Record<string, string>
  terminal?: TerminalSize | undefined
}

/** A shell starts in the project. A command starts in the home directory, where editors expect to install their server. */
export function shellJob(visit: Visit, workspace: Workspace, settings: Settings, command?: string): Job {
  const { terminal } = settings
  const args = command === undefined ? [] : ['-c', command]
  return {
    command: ['sh', ...args],
    cwd: command === undefined ? undefined : homeIn(visit, workspace),
    env: { ...(visit.caller.host ? {} : (visit.env ?? hostVariables(visit, workspace))), ...settings.env },
    streams: terminal
      ? { stdin: 'terminal', stdout: 'terminal', stderr: 'terminal', terminal: { ...terminal, raw: true } }
      : { stdin: 'pipe', stdout: 'pipe', stderr: 'pipe' },
    bare: true,
    stepwise: 'always',
    runHooks: { marks: {}, prepare: async () => ['/bin/sh', '-c', IN_OWN_SHELL, 'sh', ...args] },
  }
}

export function sftpJob(visit: Visit, workspace: Workspace): Job {
  return { ...helperJob('sftp'), cwd: homeIn(visit, workspace) }
}

export function helperJob(task: 'sftp' | 'forward'): Job {
  const command = [INSIDE.node, `${INSIDE.directory}/${HELPER}`, task]
  return {
    command,
    fileOperation: [task],
    streams: { stdin: 'pipe', stdout: 'pipe', stderr: 'pipe' },
    bare: true,
    stepwise: 'always',
    runHooks: {
      marks: {},
      async prepare(locked, workingCopy) {
        await Promise.all([providePawl(locked, workingCopy), provideOwn(workingCopy, HELPER, 'dist')])
        return command
      },
    },
  }
}

function hostVariables({ caller, env }: Visit, workspace: Workspace): Record<string, string> {
  return definedOnly(givenVariables(workspace, caller.host, { env }).given)
}

/** Undefined, which stands for the project, if there is no home directory. */
function homeIn({ caller, env }: Visit, workspace: Workspace): string | undefined {
  const { HOME } = { ...givenVariables(workspace, caller.host, { env }).inherited, ...workspace.config.env }
  return HOME && (!workspace.seesHost || existsSync(HOME)) ? HOME : undefined
}
