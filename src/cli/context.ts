// What the verbs share: their common options, and the connection to the daemon.

import { isAbsolute, posix, resolve } from 'node:path'
import type { Command } from 'commander'
import { Connection } from '../client/connection.ts'
import type { Evidence } from '../client/evidence.ts'
import { Pawl } from '../client/pawl.ts'
import { withSlashes } from '../client/remote-paths.ts'
import type { Workspace } from '../client/workspace.ts'
import { PawlError } from '../model/errors.ts'
import type { Subject } from '../model/hints.ts'
import { LOCAL_TENANT } from '../model/names.ts'
import { isWithin } from '../model/paths.ts'
import { optionsFor } from '../model/wording.ts'
import type { Moved } from '../protocol/api.ts'
import { subject } from './hints.ts'
import { ownArguments, ownDirectory } from './invocation.ts'
import { printJson, say, warn } from './output.ts'
import { showProgress } from './progress.ts'
import { sayStep } from './summary.ts'
import { repeated } from './values.ts'

export interface Common {
  workspace?: string
  /** False for `--no-project`. */
  project?: string | false
  json?: boolean
}

let shared: Connection | undefined

export function connection(): Connection {
  shared ??= new Connection('cli')
  return shared
}

export function pawl(): Pawl {
  return new Pawl(connection())
}

/** Adds a verb that has a `--json` option. */
export function dataVerb(parent: Command, usage: string, description: string): Command {
  return parent.command(usage).description(description).option('--json', 'print JSON')
}

export function inProject(command: Command): Command {
  return command
    .option('--project <dir>', 'use the project at this directory, even one that is gone')
    .option('--no-project', 'use the workspaces that have no project')
}

const usingUsual = new WeakSet<Command>()

/** Whether a verb acts on the usual workspace when it is given no `-w`. */
export function takesUsualWorkspace(verb: Command): boolean {
  return usingUsual.has(verb)
}

export function inWorkspace(command: Command): Command {
  usingUsual.add(command)
  return inProject(command.option('-w, --workspace <name>', 'the workspace (default: $PAWL_WORKSPACE, or "default")'))
}

export function workspaceVerb(parent: Command, usage: string, description: string): Command {
  return inWorkspace(dataVerb(parent, usage, description))
}

/** Returns the absolute path by which the daemon knows a file. */
export function absolute(path: string): string {
  return connection().pathOnDaemon(isAbsolute(path) ? path : resolve(ownDirectory(), path))
}

export function projectOf({ project }: Common): string | null {
  return project === false ? null : absolute(project ?? '.')
}

/** Whether the server has said that the token is the local tenant's. No other has projects, or needs `--no-project`. */
let isLocalToken = false

/** Returns whether the caller can have projects. Call it before making a workspace, so that the hints can name it. */
export async function mayHaveProjects(): Promise<boolean> {
  if (!connection().url) return true
  isLocalToken = (await connection().json('GET /identity')).tenant === LOCAL_TENANT
  return isLocalToken
}

/** Returns the project of a new workspace. A tenant has none on the server, so the current directory does not count. */
export async function projectToCreateIn(options: Common): Promise<string | null> {
  return options.project !== undefined || (await mayHaveProjects()) ? projectOf(options) : null
}

/** Returns the project's directory, and refuses `--no-project`. For verbs that act on the host's own files. */
export function hostProjectOf(options: Common): string {
  const project = projectOf(options)
  if (project === null) throw new PawlError('invalid', 'this verb needs a project')
  return project
}

/**
 * Resolves path operands against the current directory, or against `--project` if that is given. With a server, that
 * directory counts only if it is in the project, as on a folder that both machines share.
 */
export function pathsOf(options: Common, { project }: Evidence, paths: string[]): string[] {
  if (paths.includes(''))
    throw new PawlError('invalid', 'an empty string is no path', { hint: 'use `.` for everything here' })
  const here = projectOf(options)
  const start = here && (!connection().url || (project !== null && isWithin(here, project))) ? here : undefined
  return paths.map((path) => {
    if (isAbsolute(path)) return absolute(path)
    // The daemon resolves a path that is still relative against the workspace's directory.
    return start ? posix.resolve(start, withSlashes(path)) : withSlashes(path)
  })
}

/** Waits for the daemon, showing progress if that takes long. */
export async function waitFor<T>(work: Promise<T>): Promise<T> {
  return work.finally(showProgress(connection()))
}

/**
 * Returns the workspace to use without `-w`. Undefined leaves the choice to the daemon, which knows the workspace that
 * a token is tied to.
 */
export function usualWorkspace(): string | undefined {
  return connection().inside ?? (process.env.PAWL_WORKSPACE || undefined)
}

/** Returns the scope of a verb that applies to the whole project unless `-w` is given. */
export function scopeOf(options: Common): { project: string | null; workspace: string | undefined } {
  return { project: projectOf(options), workspace: options.workspace }
}

export function scopedVerb(parent: Command, usage: string, description: string): Command {
  return inProject(
    dataVerb(parent, usage, description).option(
      '-w, --workspace <name>',
      'only this workspace (default: the whole project)',
    ),
  )
}

export function openWorkspace(options: Common): Promise<Workspace> {
  const name = options.workspace ?? usualWorkspace()
  return waitFor(pawl().workspaces.open({ project: projectOf(options), name }))
}

/** Opens a workspace's evidence. The name given with `-w` may also be that of a removed workspace. */
export async function openEvidence(options: Common): Promise<Evidence> {
  if (options.workspace === undefined) return openWorkspace(options)
  const evidence = await waitFor(pawl().workspaces.evidence(options.workspace, { project: projectOf(options) }))
  if (evidence.removedAt)
    warn({ message: `${evidence.name} was removed at ${evidence.removedAt}; this is its evidence` })
  return evidence
}

export async function withWorkspace<T>(options: Common, verb: (workspace: Workspace) => Promise<T>): Promise<T> {
  return waitFor(verb(await openWorkspace(options)))
}

/** Returns what a suggested command must name to refer to this workspace. */
export function subjectFor({ name, project }: Pick<Workspace, 'name' | 'project'>): Subject {
  const { inside, url } = connection()
  if (inside) return name === inside ? {} : { workspace: name }
  // A server that has found a workspace with the options that were given will find it with them again.
  return project === null && (!url || isLocalToken) ? { ...subject(name), project } : subject(name)
}

/** Returns the options, such as ` -w job`, for a command in output that is no hint. */
export function flagFor(workspace: Pick<Workspace, 'name' | 'project'>): string {
  return optionsFor(subjectFor(workspace))
}

/** Splits a verb's arguments into the operands before `--`, at most `most` of them, and the paths after it. */
export function splitOperands(command: Command, most: number): [operands: string[], paths: string[]] {
  const given = ownArguments()
  const after = given.includes('--') ? given.length - given.indexOf('--') - 1 : 0
  const operands = command.args.slice(0, command.args.length - after)
  if (operands.length > most)
    command.error(`paths go after \`--\`, as in \`pawl ${command.name()} -- ${operands.at(-1)}\``)
  return [operands, command.args.slice(operands.length)]
}

export function reportMove(options: Common, moved: Moved, ifNothing: string): void {
  if (options.json) printJson(moved)
  else if (moved.step) sayStep(moved.step)
  else say(ifNothing)
  warn(...moved.notices)
}

export interface ConditionOptions {
  require?: string[]
  approved?: boolean
}

export function withConditions(command: Command): Command {
  return command
    .option('--require <check>', 'refuse unless this check is fresh; can be given again', repeated)
    .option('--approved', 'refuse unless an approval holds')
}
