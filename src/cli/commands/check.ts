import { type Command, Option } from 'commander'
import type { Workspace } from '../../client/workspace.ts'
import { printable } from '../../model/text.ts'
import { abridge, shellWord } from '../../model/units.ts'
import type { CheckInfo } from '../../protocol/handoff.ts'
import { type Common, openWorkspace, waitFor, withWorkspace, workspaceVerb } from '../context.ts'
import { EXIT, exitWith } from '../exit.ts'
import { printJson, printList, say, warn } from '../output.ts'
import { attend } from '../run/attend.ts'
import { pipedStreams } from '../run/stdio.ts'
import { sayStep } from '../summary.ts'
import { seconds } from '../values.ts'

type Options = Common & { list?: boolean; stale?: boolean; timeout?: number }

export function check(program: Command): void {
  workspaceVerb(
    program,
    'check [name] [command...]',
    'run a check, which stays fresh until a file that it read changes',
  )
    .usage('[options] [name] [-- command...]')
    .addOption(new Option('--list', 'list the checks, and whether each still holds').conflicts('stale'))
    .option('--stale', 'run those that are stale or used the network')
    .option('--timeout <seconds>', 'end each after this long', seconds)
    .action(async (name: string | undefined, command: string[], options: Options, verb: Command) => {
      if ((name === undefined) === !(options.list || options.stale))
        verb.error('give the name of a check, --list or --stale')
      if (options.list) return list(options, await withWorkspace(options, (workspace) => workspace.checks.list()))
      await exitWith(async () => {
        const workspace = await openWorkspace(options)
        const known = (): Promise<CheckInfo[]> => waitFor(workspace.checks.list())
        const due = name === undefined ? (await known()).filter(isDue).map((each) => each.name) : [name]
        const statuses: number[] = []
        for (const each of due) statuses.push(await run(workspace, each, command, options))
        const failing = name === undefined ? (await known()).filter(({ status }) => status === 'failed') : []
        if (options.json) printJson((await known()).filter((each) => due.includes(each.name)))
        if (failing.length > 0) warn({ message: `failing: ${abridge(failing.map((each) => each.name))}` })
        else if (due.length === 0) say('no check is stale')
        return statuses.find(Boolean) ?? (failing.length > 0 ? EXIT.failed : 0)
      })
    })
}

/** Whether `--stale` should run a check. A failed check would only fail again, unless its inputs have changed. */
function isDue({ status, external, changed }: CheckInfo): boolean {
  return status === 'stale' || external || changed.length > 0
}

async function run(workspace: Workspace, name: string, command: string[], options: Options): Promise<number> {
  const request = { command, check: name, timeoutSeconds: options.timeout }
  // A check gets no stdin, because pawl could not tell later whether that input had changed. With --json, its output
  // goes to stderr, so that stdout has only the JSON.
  const { step, problem, denied, notices } = await attend(workspace, request, pipedStreams('none'), options.json)
  if (problem) warn({ message: problem })
  else sayStep(step, denied)
  warn(...notices)
  return step.exitCode
}

function list(options: Options, checks: CheckInfo[]): void {
  printList(
    options,
    'checks',
    checks,
    ['NAME', 'STATUS', 'STEP', 'COMMAND', 'CHANGED'],
    ({ name, command, status, external, step, workspace, changed }) => [
      printable(name),
      status + (external ? ', external' : ''),
      step === undefined ? 'not run' : `${workspace ? `${workspace}:` : ''}${step}`,
      printable(command.map(shellWord).join(' ')),
      printable(abridge(changed)),
    ],
  )
}
