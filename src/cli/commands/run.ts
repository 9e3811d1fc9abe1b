import { type Command, InvalidArgumentError, Option } from 'commander'
import type { Workspace } from '../../client/workspace.ts'
import type { RunResult } from '../../protocol/api.ts'
import { type Common, flagFor, inWorkspace, openWorkspace, pawl, projectOf, waitFor } from '../context.ts'
import { colorsFor, say, warn } from '../output.ts'
import { attend } from '../run/attend.ts'
import { sayHeldBack, sayStep } from '../summary.ts'

interface Options extends Common {
  timeout?: number
  new?: string
  rm?: boolean
  apply?: boolean
  quiet?: boolean
}

export function run(program: Command): void {
  inWorkspace(program.command('run <command...>').description('run a command as one step, with its writes held back'))
    .usage('[options] [--] <command...>')
    .passThroughOptions()
    .option('--timeout <seconds>', 'end it and all its descendants after this long', seconds)
    .addOption(new Option('--new <name>', 'make this workspace first').conflicts('workspace'))
    .addOption(new Option('--rm', 'use a throwaway workspace').conflicts('workspace'))
    .option('--apply', "apply the project's changes afterwards")
    .option('-q, --quiet', 'print no summary')
    .action(async (command: string[], options: Options) => {
      const fresh = options.new !== undefined || options.rm
      const workspace = await (fresh
        ? waitFor(pawl().workspaces.create({ project: projectOf(options), name: options.new }))
        : openWorkspace(options))
      let keep = !options.rm
      try {
        const result = await attend(workspace, { command, timeoutSeconds: options.timeout, apply: options.apply })
        keep ||= options.apply === true && !isAllApplied(result)
        report(workspace, result, options, keep)
        process.exitCode = result.step.exitCode
      } finally {
        if (!keep) await waitFor(workspace.remove({ force: true, collect: false }))
      }
    })
}

/** A file that was deleted here may have been moved to where apply does not reach, and only the workspace has it. */
function isAllApplied({ step, applied }: RunResult): boolean {
  if (!applied || applied.heldBack.length > 0) return false
  const done = new Set(applied.changes.map(({ path }) => path))
  const left = step.changes.filter(({ path }) => !done.has(path))
  return (
    left.length === 0 ||
    (left.every(({ path }) => path.startsWith('/')) && !applied.changes.some(({ kind }) => kind === 'deleted'))
  )
}

function report(
  workspace: Workspace,
  { step, problem, denied, applied, notices }: RunResult,
  options: Options,
  kept: boolean,
): void {
  const flag = flagFor(workspace)
  if (problem) warn({ message: problem })
  if (!options.quiet && !problem) sayStep(step, denied)
  warn(...notices)
  // Earlier steps may have left changes pending.
  const own = new Set(step.changes.map(({ path }) => path))
  if (applied?.step && !options.quiet && applied.changes.some(({ path }) => !own.has(path))) sayStep(applied.step)
  if (applied && kept) sayHeldBack(applied, flag)
  if (options.rm && kept)
    warn({ message: `kept the workspace ${workspace.name}, because not all of its changes were applied` })
  const closing = (): string | undefined => {
    if (applied?.step) return `applied to your files.${kept ? `  pawl undo${flag}` : ''}`
    if (applied || step.changes.length + step.git.length === 0) return undefined
    if (!kept) return 'thrown away; your files are unchanged.'
    return `pending; your files are unchanged.  pawl diff${flag} · pawl undo${flag} · pawl apply${flag}`
  }
  const line = options.quiet ? undefined : closing()
  if (line) say(colorsFor(2).dim(line))
}

function seconds(text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text)
  throw new InvalidArgumentError('It takes a number of seconds above 0.')
}
