import { type Command, Option } from 'commander'
import type { WorkspaceOptions } from '../../client/workspace.ts'
import { ENGINES } from '../../protocol/api.ts'
import { type Common, dataVerb, flagFor, inProject, pawl, projectToCreateIn, waitFor } from '../context.ts'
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
  choosingEngine(
    workspaceFlags(inProject(dataVerb(program, 'create <name>', 'make a workspace from the project as it is now'))),
  )
    .option('--follow', "bring in the host's changes before each command, as `default` does")
    .action(async (name: string, options: Common & WorkspaceFlags & EngineChoice & { follow?: boolean }) => {
      const { follow, engine, image } = options
      const given = {
        project: await projectToCreateIn(options),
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
    })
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
