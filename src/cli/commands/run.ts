import { type Command, Option } from 'commander'
import type { Workspace } from '../../client/workspace.ts'
import { knownAgentOf } from '../../model/agents.ts'
import { toPawlError } from '../../model/errors.ts'
import { prose } from '../../model/hints.ts'
import { FORKS_AT_ONCE } from '../../model/limits.ts'
import { randomName } from '../../model/names.ts'
import { abridge } from '../../model/units.ts'
import { sourceOf, worded } from '../../model/wording.ts'
import type { Warning } from '../../protocol/api.ts'
import type { Input } from '../../protocol/requests.ts'
import type { RunResult } from '../../protocol/run.ts'
import {
  type Common,
  connection,
  flagFor,
  inWorkspace,
  openWorkspace,
  pawl,
  projectToCreateIn,
  subjectFor,
  waitFor,
} from '../context.ts'
import { runAttempts } from '../forks/attempts.ts'
import { moveSubjectTo } from '../hints.ts'
import { colorsFor, print, say, warn } from '../output.ts'
import { attend } from '../run/attend.ts'
import { surroundings } from '../run/surroundings.ts'
import { sayHeldBack, sayStep } from '../summary.ts'
import { seconds, wholeNumber } from '../values.ts'
import { choosingEngine, type EngineChoice } from './create.ts'

interface Options extends Common, EngineChoice {
  timeout?: number
  new?: string
  rm?: boolean
  apply?: boolean
  quiet?: boolean
  detach?: boolean
  restart?: 'on-failure'
  agent?: string
  unattended?: boolean
  setup: boolean
  forks?: number
  check?: string
}

export function run(program: Command): void {
  const described = program
    .command('run [command...]')
    .description('run a command or an agent, with its writes held back')
  choosingEngine(inWorkspace(described))
    .usage('[options] [--] <command...>')
    .passThroughOptions()
    .option('--timeout <seconds>', 'end it and all its descendants after this long', seconds)
    .addOption(new Option('--new <name>', 'make this workspace first').conflicts('workspace'))
    .addOption(new Option('--rm', 'use a throwaway workspace').conflicts('workspace'))
    .option('--agent <name>', 'run an agent of pawl.yaml; the command is then its further arguments')
    .option('--unattended', 'a session that nobody watches: its notes wait for review')
    .option('--apply', "apply the project's changes afterwards")
    .addOption(new Option('-d, --detach', "print the step's number, and leave it running").conflicts('rm'))
    .addOption(new Option('--restart <when>', 'with --detach: start it again').choices(['on-failure']))
    .addOption(
      new Option('--forks <n>', 'run it in this many forks at once, with PAWL_FORK set to 1…N, and compare them')
        .argParser(wholeNumber(`a number from 1 to ${FORKS_AT_ONCE}`, 1, FORKS_AT_ONCE))
        .conflicts(['rm', 'apply', 'detach']),
    )
    .option('--check <name>', 'with --forks: then run this check in each')
    .option('--json', 'with --detach or --forks: print JSON')
    .option('--no-setup', 'without `setup:` and `services:`')
    .option('-q, --quiet', 'print no summary')
    .action(async (command: string[], options: Options, verb: Command) => {
      const { forks } = options
      if (options.restart && !options.detach) verb.error('--restart goes with --detach')
      if (options.json && !options.detach && !forks) verb.error('--json goes with --detach or --forks')
      if (options.check !== undefined && !forks) verb.error('--check goes with --forks')
      if (command.length === 0 && options.agent === undefined) verb.error("missing required argument 'command'")
      const fresh = options.new !== undefined || options.rm
      const { engine, image } = options
      if ((engine ?? image) !== undefined && !fresh) verb.error('--engine and --image go with --new or --rm')
      const chosen = await (fresh
        ? waitFor(
            pawl().workspaces.create({
              project: await projectToCreateIn(options),
              name: options.new,
              start: false,
              engine,
              image,
            }),
          )
        : openWorkspace(options))
      moveSubjectTo(chosen)
      const { timeout: timeoutSeconds, apply, agent, unattended } = options
      const request = { command, timeoutSeconds, apply, agent, unattended, bare: !options.setup }
      const agentName = agent ?? knownAgentOf(command)
      if (forks) {
        const rulesOf = (await hasOwnRules(chosen, agentName)) ? agentName : undefined
        process.exitCode = await runAttempts(chosen, request, { ...options, forks, rulesOf })
        return
      }
      const throwaways = new Set(options.rm ? [chosen] : [])
      try {
        const workspace = await workspaceFor(chosen, agentName, options)
        moveSubjectTo(workspace)
        if (options.detach) return await detach(workspace, request, options)
        if (options.rm) throwaways.add(workspace)
        // An apply can be undone only through its workspace, so never erase a workspace that applies.
        if (apply) throwaways.delete(workspace)
        const result = await attend(workspace, request).catch(async (error) => {
          if (options.rm && apply) await removeUnlessRefused(workspace)
          throw error
        })
        const refusal = options.rm && apply ? await removeIfApplied(workspace, result) : undefined
        report(workspace, result, options, refusal)
        process.exitCode = result.step.exitCode
      } finally {
        for (const each of throwaways) await waitFor(each.remove({ force: true, temporary: true, collect: false }))
      }
    })
}

/** Returns the workspace to run in. An agent with rules of its own gets a fork, since rules belong to a workspace. */
async function workspaceFor(workspace: Workspace, agent: string | undefined, options: Options): Promise<Workspace> {
  if (!(await hasOwnRules(workspace, agent))) return workspace
  const [fork] = await waitFor(
    workspace.fork({ name: options.new ? `${options.new}-${agent}` : randomName(agent ?? ''), agent, start: false }),
  )
  say(colorsFor(2).dim(`${agent} has rules of its own, and runs in the fork ${fork.name}`))
  return fork
}

async function hasOwnRules(workspace: Workspace, agent: string | undefined): Promise<boolean> {
  const agents = agent === undefined ? [] : await workspace.agents()
  return agents.some(({ name, forks }) => name === agent && forks)
}

/** Removes the workspace if all of its changes were applied. Otherwise returns the reason for keeping it. */
async function removeIfApplied(workspace: Workspace, { applied }: RunResult): Promise<Warning | undefined> {
  if (applied?.heldBack.length) return { message: 'not all of its changes were applied' }
  return removeUnlessRefused(workspace)
}

/** Removes the workspace, or returns why not. The daemon refuses while it has work that exists nowhere else. */
async function removeUnlessRefused(workspace: Workspace): Promise<Warning | undefined> {
  try {
    await waitFor(workspace.remove({ collect: false }))
    return undefined
  } catch (error) {
    const failure = toPawlError(error)
    const { paths = [] } = failure
    return worded({
      message:
        paths.length > 0 ? `not all of its changes were applied: ${abridge(paths)}` : sourceOf(failure, 'message'),
      hint: sourceOf(failure, 'hint'),
    })
  }
}

/** Prints the summary after a command. `refusal` is the reason why `--rm` kept the workspace. */
function report(
  workspace: Workspace,
  { step, problem, denied, applied, notices }: RunResult,
  options: Options,
  refusal: Warning | undefined,
): void {
  const kept = !options.rm || refusal !== undefined
  const flag = flagFor(workspace)
  if (problem) warn({ message: problem })
  if (!options.quiet && !problem) sayStep(step, denied)
  warn(...notices)
  // Show the apply's own summary only if it included changes that earlier steps had left pending.
  const own = new Set(step.changes.map(({ path }) => path))
  if (applied?.step && !options.quiet && applied.changes.some(({ path }) => !own.has(path))) sayStep(applied.step)
  if (applied && kept) sayHeldBack(applied, subjectFor(workspace))
  if (refusal)
    warn(
      worded({
        ...refusal,
        message: prose`kept the workspace ${workspace.name}, because ${sourceOf(refusal, 'message')}`,
      }),
    )
  const closing = (): string | undefined => {
    if (applied?.step && kept) return `applied to your files.  pawl undo${flag}`
    if (applied?.step)
      return `applied to your files.  pawl undo${flag} brings the workspace back, and a second takes this back`
    // Ignore an agent's changes outside the project, because it always changes its own files there.
    const changes = step.changes.filter(({ path }) => !step.agent || !path.startsWith('/'))
    if (applied || changes.length + step.git.length === 0) return undefined
    if (!kept) return 'thrown away; your files are unchanged.'
    if (workspace.project === null) return undefined
    return `pending; your files are unchanged.  pawl diff${flag} · pawl undo${flag} · pawl apply${flag}`
  }
  const line = options.quiet ? undefined : closing()
  if (line) say(colorsFor(2).dim(line))
}

async function detach(
  workspace: Workspace,
  request: Pick<
    Input<'POST /workspaces/:workspace/steps'>,
    'command' | 'timeoutSeconds' | 'apply' | 'agent' | 'unattended' | 'bare'
  >,
  options: Options,
): Promise<void> {
  const body = { ...request, ...surroundings(workspace), restart: options.restart }
  const { step, notices } = await waitFor(connection().json(`POST /workspaces/${workspace.id}/steps`, body))
  const flag = flagFor(workspace)
  warn(...notices)
  print(options.json ? JSON.stringify({ step, workspace: workspace.name }) : String(step))
  if (!options.quiet)
    say(
      colorsFor(2).dim(
        `step ${step} runs on.  pawl attach${flag} ${step} · pawl wait${flag} ${step} · pawl kill${flag} ${step}`,
      ),
    )
}
