import { resolve } from 'node:path'
import { type Command, Option } from 'commander'
import type { GitSource } from '../../client/pawl.ts'
import type { WorkspaceOptions } from '../../client/workspace.ts'
import { PawlError } from '../../model/errors.ts'
import { ENGINES } from '../../protocol/api.ts'
import {
  type Common,
  dataVerb,
  flagFor,
  inProject,
  mayHaveProjects,
  pawl,
  projectToCreateIn,
  waitFor,
} from '../context.ts'
import { moveSubjectTo } from '../hints.ts'
import { printJson, say, warn } from '../output.ts'
import { pairs, seconds } from '../values.ts'

export interface WorkspaceFlags {
  label?: Record<string, string>
  env?: Record<string, string>
  ttl?: number
  setup: boolean
}

export function create(program: Command): void {
  gitFlags(
    choosingEngine(
      workspaceFlags(inProject(dataVerb(program, 'create <name>', 'make a workspace from the project as it is now'))),
    ),
    'make it from this Git repository instead',
  )
    .option('--template <name>', 'make it from this template instead')
    .option('--follow', "bring in the host's changes before each command, as `default` does")
    .action(
      async (
        name: string,
        options: Common & WorkspaceFlags & EngineChoice & GitFlags & { follow?: boolean; template?: string },
      ) => {
        const { follow, engine, image, template } = options
        const secret = template === undefined ? undefined : options.secret
        const git = gitSourceOf(secret === undefined ? options : { ...options, secret: undefined })
        const isApart = (git || template !== undefined) && !options.project
        if (isApart) await mayHaveProjects()
        const given = {
          project: isApart ? null : await projectToCreateIn(options),
          git,
          template,
          secret,
          name,
          follow,
          engine,
          image,
          ...workspaceOptionsOf(options),
        }
        const workspace = await waitFor(pawl().workspaces.create(given))
        moveSubjectTo(workspace)
        if (options.json) printJson(workspace)
        else say(`made workspace ${name}.  pawl run${flagFor(workspace)} -- COMMAND`)
        warn(...workspace.notices)
      },
    )
}

export type GitFlags = Omit<GitSource, 'url'> & { git?: string }

export function gitFlags(command: Command, description: string): Command {
  return command
    .option('--git <url>', description)
    .option('--ref <ref>', 'with --git: the branch, tag or commit (default: the default branch)')
    .option('--secret <name>', 'the stored secret that logs in to the repository')
    .option('--host-key <fingerprint>', "with --git: the SSH server's key, as in SHA256:…")
}

export function gitSourceOf({ git: url, ref, secret, hostKey }: GitFlags): GitSource | undefined {
  if (url !== undefined) return { url: /^\.\.?(\/|$)/.test(url) ? resolve(url) : url, ref, secret, hostKey }
  if ((ref ?? secret ?? hostKey) !== undefined)
    throw new PawlError('invalid', '--ref, --secret and --host-key need --git')
  return undefined
}

export type EngineChoice = Pick<WorkspaceOptions, 'engine' | 'image'>

export function choosingEngine(command: Command): Command {
  return command
    .addOption(
      new Option('--engine <name>', 'what a new workspace runs on (default: as pawl.yaml says, or native)').choices(
        ENGINES,
      ),
    )
    .option('--image <name>', 'a virtual machine with this image')
}

/** Adds the options that the verbs which create a workspace share. */
export function workspaceFlags(command: Command): Command {
  return command
    .option('--label <name=value>', 'a label to list it by', pairs)
    .option('--env <name=value>', 'a variable for every command; it is stored', pairs)
    .option('--ttl <seconds>', 'remove it after this long, whatever is pending', seconds)
    .option('--no-setup', 'leave `setup:` and `services:` for its first use')
}

export function workspaceOptionsOf({ label, env, ttl, setup }: WorkspaceFlags): WorkspaceOptions {
  return { labels: label, env, ttlSeconds: ttl, start: setup }
}
