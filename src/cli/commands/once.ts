import { type Command, Option } from 'commander'
import type { Ledger } from '../../client/handoff/ledger.ts'
import type { Workspace } from '../../client/workspace.ts'
import { PawlError } from '../../model/errors.ts'
import { printable } from '../../model/text.ts'
import type { Step } from '../../protocol/api.ts'
import { SETTLEMENTS, type Settlement, type Turn } from '../../protocol/handoff.ts'
import { type Common, openWorkspace, subjectFor, waitFor, workspaceVerb } from '../context.ts'
import { exitWith } from '../exit.ts'
import { colorsFor, print, printJson, printList, say, warn, write } from '../output.ts'
import { attend } from '../run/attend.ts'
import { pipedStreams } from '../run/stdio.ts'
import { sayStep, shellWords } from '../summary.ts'
import { seconds } from '../values.ts'

type Options = Common & { list?: boolean; settle?: Settlement; probe?: string; timeout?: number; quiet?: boolean }

export function once(program: Command): void {
  workspaceVerb(program, 'once [key] [command...]', 'run a side effect, unless it has succeeded before in this project')
    .usage('[options] <key> -- <command...>')
    .option('--probe <shell>', 'settles it if it is unsettled: exit 0 says that it happened, and 1 that it did not')
    .option('--timeout <seconds>', 'cut it off after this long', seconds)
    .option('-q, --quiet', 'print no summary')
    .addOption(
      new Option('--settle <as>', 'say that it happened, or may run again').choices(SETTLEMENTS).conflicts('list'),
    )
    .option('--list', "list the project's side effects")
    .action(async (key: string | undefined, command: string[], options: Options, verb: Command) => {
      if (options.list && key === undefined) return list(options)
      if (options.list || key === undefined || command.length > 0 === Boolean(options.settle))
        return verb.error('give KEY -- COMMAND, KEY --settle done|retry, or --list')
      const { settle } = options
      if (!settle && options.json) verb.error('--json goes with --list and --settle')
      if (!settle) return exitWith(async () => runOnce(await openWorkspace(options), key, command, options))
      await withLedger(options, (ledger) => ledger.settle(key, settle))
      if (options.json) printJson({ key, settled: settle })
      else say(`${printable(key)} ${settle === 'done' ? 'counts as done' : 'may run again'}`)
    })
}

/**
 * Runs a verb on the project's ledger. If the named workspace is gone, as when a hint names that of `run --rm`, the
 * usual workspace is used instead: all of a project's workspaces share the ledger.
 */
async function withLedger<T>(options: Options, verb: (ledger: Ledger) => Promise<T>): Promise<T> {
  const { workspace: named, ...unnamed } = options
  const workspace = await openWorkspace(options).catch((error) => {
    const isGone = named !== undefined && error instanceof PawlError && error.code === 'not-found'
    if (!isGone || options.project === false) throw error
    return openWorkspace(unnamed)
  })
  return waitFor(verb(workspace.ledger))
}

function runOnce(workspace: Workspace, key: string, command: string[], options: Options): Promise<number> {
  const runProbe = async (words: string[]): Promise<Step> =>
    (await attend(workspace, { command: words }, pipedStreams('none'), true)).step
  return workspace.ledger.perform(key, {
    async run(turn) {
      const request = { command, once: turn, timeoutSeconds: options.timeout }
      const { step, problem, denied, notices } = await attend(workspace, request, pipedStreams())
      if (problem) warn({ message: problem })
      else if (!options.quiet) sayStep(step, denied)
      warn(...notices)
      return step.exitCode
    },
    replay: (turn) => replay(key, turn, options),
    probe: options.probe === undefined ? undefined : { line: options.probe, run: runProbe },
    subject: subjectFor(workspace),
  })
}

function replay(key: string, { output, value }: Turn, options: Options): number {
  if (value !== undefined) print(JSON.stringify(value))
  write(1, Buffer.from(output?.stdout ?? '', 'base64'))
  write(2, Buffer.from(output?.stderr ?? '', 'base64'))
  const loss = output?.stdout || output?.stderr ? 'that was only part of its output; the rest' : 'its output'
  if (output?.cut) warn({ message: `${loss} was not kept` })
  if (!options.quiet) say(colorsFor(2).dim(`${printable(key)} was done before, and did not run again`))
  return 0
}

async function list(options: Options): Promise<void> {
  const entries = await withLedger(options, (ledger) => ledger.list())
  printList(options, 'side effects', entries, ['KEY', 'STATUS', 'STARTED', 'WHERE', 'COMMAND'], (entry) => [
    printable(entry.key),
    (entry.settledBy && entry.status === 'failed' ? 'may run again' : entry.status) +
      (entry.settledBy ? `, settled by ${printable(entry.settledBy)}` : ''),
    entry.startedAt,
    `${entry.workspace}${entry.step ? `:${entry.step}` : ''}`,
    shellWords(entry.command ?? []),
  ])
}
