// Prepares what a command finds around it: its variables, its placeholders, and the `pawl` program.

import { existsSync, readFileSync } from 'node:fs'
import type { GivenSecret, Lease } from '../../egress/index.ts'
import { realDirectory } from '../../engines/index.ts'
import { type BytePath, toBytes, toText } from '../../model/paths.ts'
import { definedOnly, type Env, packagePath } from '../../model/programs.ts'
import { shellWord } from '../../model/units.ts'
import { screenEnvironment } from '../../policy/environment.ts'
import { type About, INSIDE, MOVED_NODE } from '../../protocol/home.ts'
import type { RunRequest } from '../../protocol/run.ts'
import { BARE_ENVIRONMENT } from '../../sources/index.ts'
import {
  type Caller,
  type Locked,
  type Origin,
  updateSettings,
  type WorkingCopy,
  type Workspace,
} from '../../workspace/index.ts'
import { provideGnupgHome } from './gnupg.ts'
import { GIT_SETTINGS, GUEST_ENVIRONMENT, gitSettings, inGuest } from './guest.ts'
import { issuePlaceholders } from './placeholders.ts'
import { projectLogins } from './project-logins.ts'
import { OLD_STORE_VARIABLE, runsOnlyNpm, toolSettings } from './tool-settings.ts'

export interface CommandEnvironment {
  env: Record<string, string>
  dropped: string[]
  lease?: Lease | undefined
  origin: Origin | undefined
}

/** What an agent needs to reach its provider. */
export interface AgentKeys {
  /** Variables that replace the caller's, and that hold the placeholders of `given`. */
  variables: Record<string, string>
  given: GivenSecret[]
  /** The agent has a login, which the daemon helps it to renew. */
  renews: boolean
}

/** The variables that a workspace with no project takes from its caller without being told to. */
const OF_THE_TERMINAL = ['TERM', 'COLORTERM']
const USERS_RUN = '/run/user/'

/** Returns the host environment to use when the caller brings none: the last caller's, or else the daemon's. */
export function hostEnvironment({ callerEnv, config }: Workspace): Env {
  return callerEnv ?? { ...process.env, PATH: config.path ?? process.env.PATH }
}

/** Returns the host variables that pawl may use on a command's behalf. With no project, the SSH agent is left out. */
export function lentBy({ project }: Workspace, host: Env): Env {
  const { SSH_AUTH_SOCK: _agent, ...rest } = host
  return project.source.hostAccess ? { ...host } : rest
}

/** Returns a minimal environment, such as for a child of a step whose own was lost with an earlier daemon. */
export function leastEnvironment(workspace: Workspace): Record<string, string> {
  const { PATH, HOME, LANG } = hostEnvironment(workspace)
  return workspace.seesHost ? definedOnly({ PATH, HOME, LANG }) : ownEnvironment(workspace)
}

/** Returns the environment of a workspace that inherits no variables from the host. */
function ownEnvironment({ engine, project }: Workspace): Record<string, string> {
  if (engine.usesHostSystem) return BARE_ENVIRONMENT
  return {
    ...GUEST_ENVIRONMENT,
    // An image has no such directory, so it exists only where it is the project.
    ...(!project.source.hostAccess &&
      !project.source.remote && { ...BARE_ENVIRONMENT, LOGNAME: BARE_ENVIRONMENT.USER }),
  }
}

/** Uses the environment that a caller sent as its host environment, unless `caller.host` is set already. */
export function withCallerEnv(caller: Caller, ambient: Env | undefined): Caller {
  return { ...caller, host: caller.host ?? ambient }
}

export function rememberEnvironment(workspace: Locked, env: Env): void {
  workspace.callerEnv = env
  if (env.PATH && env.PATH !== workspace.config.path)
    updateSettings(workspace, { config: { path: env.PATH } }, { durable: false })
}

/** Copies a file from pawl's npm package into pawl's own directory in the workspace. */
export function provideOwn(workingCopy: WorkingCopy, name: string, directory: 'dist' | 'inside'): Promise<void> {
  return workingCopy.provide(name, () => readFileSync(packagePath(`${directory}/${name}`)))
}

/** Puts the `pawl` program into the workspace, for its commands to call. */
export function providePawl(workspace: Workspace, workingCopy: WorkingCopy): Promise<unknown> {
  return Promise.all([
    ...['cli.cjs', 'ws.cjs'].map((file) => provideOwn(workingCopy, file, 'dist')),
    workingCopy.provide('node', () => `#!/bin/sh\n${execNode(workspace)} "$@"\n`),
    workingCopy.provide('bin/pawl', () => `#!/bin/sh\n${execNode(workspace)} ${INSIDE.directory}/cli.cjs "$@"\n`),
    introduce(workspace, workingCopy),
  ])
}

/** Tells the `pawl` program inside a workspace which workspace it is in. */
export function introduce({ project, name, id, layout }: Workspace, workingCopy: WorkingCopy): Promise<void> {
  const about: About = {
    home: project.source.hostAccess?.pawlHome ?? '',
    workspace: name,
    id,
    directory: toText(layout.project),
  }
  return workingCopy.provide('about.json', () => JSON.stringify(about))
}

interface GivenVariables {
  /** The variables that count as the host's environment. */
  given: Env
  /** The variables that a command inherits from `given`, and the names of those whose secrets were taken out. */
  inherited: Record<string, string>
  dropped: string[]
  /** The variables that the request sets on purpose. */
  meant: Record<string, string>
}

/** Sorts out a request's variables. `host` is set for a caller whose own variables cannot count as the host's. */
export function givenVariables(
  workspace: Workspace,
  host: Env | undefined,
  request: Pick<RunRequest, 'env' | 'pass'>,
): GivenVariables {
  const { policy, project, engine } = workspace
  const given = lentBy(workspace, host ?? request.env ?? hostEnvironment(workspace))
  const isMeant = ([variable]: [string, string]): boolean =>
    host !== undefined || OF_THE_TERMINAL.includes(variable) || request.pass?.includes(variable) === true
  const meant = Object.fromEntries(Object.entries(request.env ?? {}).filter(isMeant))
  if (!project.source.hostAccess) return { given, meant, inherited: ownEnvironment(workspace), dropped: [] }
  const { env, dropped } = screenEnvironment(
    { ...(engine.usesHostSystem && toolSettings(workspace, given)), ...definedOnly(given) },
    policy.pass,
  )
  return { given, meant, inherited: engine.usesHostSystem ? env : inGuest(env, toText(project.root)), dropped }
}

/** Builds the environment of a command from outside the workspace. One that an agent starts inherits a prepared one. */
export async function prepareEnvironment(
  workspace: Locked,
  workingCopy: WorkingCopy,
  caller: Caller,
  request: RunRequest,
  cwd: BytePath,
  agent?: AgentKeys,
): Promise<CommandEnvironment> {
  const { project, config, seesHost, engine } = workspace
  const { given, meant, ...screened } = givenVariables(workspace, caller.host, request)
  rememberEnvironment(workspace, given)
  if (!engine.usesHostSystem)
    await workingCopy.provide(GIT_SETTINGS, () =>
      gitSettings(project.hostDirectory, project.source.hostAccess ? given : {}),
    )
  const inherited = { ...screened.inherited }
  if (!given[OLD_STORE_VARIABLE] && runsOnlyNpm(workspace, request.command)) delete inherited[OLD_STORE_VARIABLE]
  const env: Record<string, string> = { ...inherited, ...agent?.variables, ...config.env, ...meant }
  const starter = caller.starter ?? { env, variables: { ...screened.inherited, ...config.env, ...meant } }
  const origin: Origin = { env: given, starter }
  const dropped = screened.dropped.filter(
    (variable) => variable in env && !(variable in meant) && !config.env?.[variable] && !agent?.variables[variable],
  )
  // A shell's own PWD may lead through a symlink.
  if (caller.host || !seesHost || !env.PWD) env.PWD = toText(cwd)
  if (given.SSH_AUTH_SOCK) env.SSH_AUTH_SOCK = INSIDE['ssh-agent']
  const gnupg = !meant.GNUPGHOME && !config.env?.GNUPGHOME && (await provideGnupgHome(workspace, workingCopy, given))
  if (gnupg) env.GNUPGHOME = gnupg
  if (env.PATH?.includes(USERS_RUN) && seesHost) env.PATH = env.PATH.split(':').map(outOfRun).join(':')
  // An installed pawl knows when it is inside a workspace, so PATH can mostly stay as it is.
  const hasPawl = (directory: string): boolean => directory.startsWith('/') && existsSync(`${directory}/pawl`)
  // Otherwise pawl's own directory is added. Without the host's files, its `pawl` may be missing or a dangling link.
  if (env.PATH && !(seesHost && env.PATH.split(':').some(hasPawl))) env.PATH += `:${INSIDE.bin}`
  const secrets = [...(agent?.given ?? []), ...projectLogins(workspace, workingCopy, origin)]
  const { lease, replaced } = await issuePlaceholders(workspace, workingCopy, origin, env, secrets, agent?.renews)
  const gone = [...new Set([...dropped, ...replaced])].filter((variable) => !lease?.variables[variable]).sort()
  // A trigger has no client, so the one-time notice would be wasted on it.
  if (caller.triggerId === undefined) tellOfWithheld(workspace, gone)
  return { env, dropped: gone, origin, lease }
}

/** Queues a notice about the variables whose secrets were taken out. Each is named only once for a workspace. */
function tellOfWithheld(workspace: Workspace, variables: string[]): void {
  const { withheld = [] } = workspace.config
  const fresh = variables.filter((variable) => !withheld.includes(variable))
  if (fresh.length === 0) return
  updateSettings(workspace, { config: { withheld: [...withheld, ...fresh] } }, { durable: false })
  workspace.pendingNotices.push({
    code: 'credentials-withheld',
    message: `commands get these variables without their secrets: ${fresh.join(', ')}`,
    hint: 'to pass one as it is, add `env: { pass: [NAME] }` to pawl.yaml',
  })
}

/** Resolves a PATH entry in /run/user. fnm puts a symlink there on PATH, but a workspace has a /run of its own. */
function outOfRun(directory: string): string {
  return directory.startsWith(USERS_RUN) ? toText(realDirectory(toBytes(directory)) ?? toBytes(directory)) : directory
}

function execNode({ engine, workingState }: Workspace): string {
  const check = `command -v node > /dev/null || { echo 'pawl: inside a virtual machine it needs Node in the image' >&2; exit 127; }`
  const path = workingState.disk?.world.node ? MOVED_NODE : process.execPath
  return engine.usesHostSystem ? `exec ${shellWord(path)}` : `${check}\nexec node`
}
