// `pawl run --forks`: runs one command in several forks, and then the check in each.

import type { Readable } from 'node:stream'
import type { Workspace } from '../../client/workspace.ts'
import { PawlError, toPawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { DEFAULT_WORKSPACE } from '../../model/names.ts'
import { oneLine } from '../../model/text.ts'
import { abridge, count } from '../../model/units.ts'
import type { Warning } from '../../protocol/api.ts'
import type { CheckInfo } from '../../protocol/handoff.ts'
import type { RunRequest, RunResult } from '../../protocol/run.ts'
import { connection, pawl, waitFor } from '../context.ts'
import { EXIT } from '../exit.ts'
import { aboutWorkspace } from '../hints.ts'
import { colorsFor, noticeLines, printJson, say, warn } from '../output.ts'
import { LINUX_SIGNALS } from '../run/signals.ts'
import { surroundings } from '../run/surroundings.ts'
import { stepTitle, workLines } from '../summary.ts'
import { Board } from './board.ts'
import { type Listeners, SideBySide } from './commands.ts'
import { printResults, type Result } from './results.ts'

/** How many names may turn out to be taken before pawl gives up. */
const MOST_CLASHES = 20

type Job = Pick<RunRequest, 'command' | 'timeoutSeconds' | 'agent' | 'unattended' | 'bare'>

export interface AttemptOptions {
  forks: number
  check?: string | undefined
  /** The agent in pawl.yaml whose own rules the forks get. */
  rulesOf?: string | undefined
  json?: boolean | undefined
  quiet?: boolean | undefined
}

/** What all the attempts of one run share. */
interface Shared {
  job: Job
  check: CheckInfo | undefined
  board: Board
  commands: SideBySide
}

/** Runs the attempts, prints how they compare, and returns the exit status. */
export async function runAttempts(parent: Workspace, job: Job, options: AttemptOptions): Promise<number> {
  const check = options.check === undefined ? undefined : await findCheck(parent, options.check)
  const forks = await makeForks(parent, options)
  const names = forks.map(({ name }) => name)
  const isQuiet = options.quiet === true
  warn(...new Map(forks.flatMap(({ notices }) => notices.map((notice) => [notice.message, notice] as const))).values())
  if (!isQuiet) say(colorsFor(2).dim(`running in ${count(forks.length, 'fork')} of ${parent.name}: ${abridge(names)}`))

  const board = new Board(names, isQuiet)
  const commands = new SideBySide(board)
  const watching = new AbortController()
  // The results do not depend on this, and the attempts report it themselves if the daemon has gone.
  if (!isQuiet) showToolCalls(forks, board, watching.signal).catch(() => undefined)
  const shared = { job, check, board, commands }
  const results = await Promise.all(forks.map((fork, at) => attempt(fork, at + 1, commands.copyOfInput(), shared)))
  watching.abort()
  commands.close()
  board.close()

  const noneStarted = results.every(({ step }) => step === undefined)
  const wereRemoved = noneStarted && (await removeIfUnused(forks))
  if (wereRemoved) warn({ message: 'no attempt could start, so the forks are removed' })
  if (options.json) printJson(results)
  else if (!wereRemoved) printResults(parent, results, options)
  if (commands.interruption) return 128 + LINUX_SIGNALS[commands.interruption]
  if (noneStarted) return EXIT.couldNotRun
  return results.some(({ passed }) => passed) ? 0 : EXIT.failed
}

/** Looks the check up before anything runs, so that a mistyped name costs no attempt. */
async function findCheck(parent: Workspace, name: string): Promise<CheckInfo> {
  const known = await waitFor(parent.checks.list())
  const found = known.find((check) => check.name === name)
  if (found) return found
  const others = known.length > 0 ? `there are ${abridge(known.map((check) => check.name))}; ` : ''
  throw new PawlError('not-found', `there is no check named ${JSON.stringify(name)}`, {
    hint: prose`${others}add it under \`checks:\` in pawl.yaml, or run it once with ${cli`check NAME -- COMMAND`}`,
  })
}

/** Makes `try-1`, `try-2` and so on. While forks of earlier runs remain, it makes `try2-1`, and then `try3-1`. */
async function makeForks(parent: Workspace, { forks: amount, rulesOf }: AttemptOptions): Promise<Workspace[]> {
  const stem = parent.name === DEFAULT_WORKSPACE ? 'try' : `${parent.name.slice(0, 48)}-try`
  const all = await waitFor(connection().json('GET /overview'))
  const taken = new Set(
    all.flatMap(({ name, project }) => (project === parent.project ? name.replace(/-\d+$/, '') : [])),
  )
  for (let round = 1, clashes = 0; ; round++) {
    const name = round === 1 ? stem : `${stem}${round}`
    if (taken.has(name)) continue
    try {
      return await waitFor(parent.fork({ name, count: amount, agent: rulesOf, start: false }))
    } catch (error) {
      // Another run may have taken the name just now, or a workspace that this caller cannot see may have it.
      if (toPawlError(error).code !== 'conflict' || ++clashes > MOST_CLASHES) throw error
    }
  }
}

/** Removes the forks unless one has a step to look at, such as a failed `setup:`. Returns whether it did. */
async function removeIfUnused(forks: Workspace[]): Promise<boolean> {
  const logs = await Promise.all(forks.map((fork) => fork.log().catch(() => undefined)))
  // A virtual machine's fork begins with a step that restores its memory.
  if (!logs.every((steps) => steps?.every(({ trigger }) => trigger === 'fork'))) return false
  for (const fork of forks) await waitFor(fork.remove({ force: true, temporary: true, collect: false }))
  return true
}

/** Runs one attempt. It never rejects, because one that cannot run must not cut off the others. */
async function attempt(fork: Workspace, number: number, input: Readable | undefined, shared: Shared): Promise<Result> {
  const { job, check, board, commands } = shared
  const here = surroundings(fork)
  const result: Result = { workspace: fork.name, exitCode: EXIT.couldNotRun, passed: false }
  try {
    const request = { ...job, ...here, env: { ...here.env, PAWL_FORK: String(number) } }
    const started = (step: number): void => {
      board.setStatus(fork.name, 'running')
      // This stands if no result comes, as when the fork is removed while its command runs.
      Object.assign(result, { step, cutOff: 'lost' })
    }
    const { step } = await runStep(fork, request, started, shared, input).finally(() => input?.destroy())
    const seconds = (Date.parse(step.endedAt ?? step.startedAt) - Date.parse(step.startedAt)) / 1000
    Object.assign(result, { exitCode: step.exitCode, cutOff: step.cutOff, step: step.step, seconds })
    const verdict = check && !commands.interruption ? await runCheck(fork, check, shared) : undefined
    Object.assign(result, verdict, (await fork.attempt()).size)
    result.passed = step.exitCode === 0 && !step.cutOff && (!check || verdict?.passed === true)
  } catch (error) {
    result.passed = false
    result.error = toPawlError(error).message
    tell(fork, [toPawlError(error)], board)
  }
  board.setStatus(fork.name, result.passed ? 'passed' : 'failed', true)
  return result
}

async function runCheck(
  fork: Workspace,
  { name, command, cwd }: CheckInfo,
  shared: Shared,
): Promise<Pick<Result, 'check' | 'changedTests' | 'passed'>> {
  const { timeoutSeconds, bare } = shared.job
  // Give the parent's command, because the attempt may have given the name to another. A task's check cannot be given one.
  const own = name.includes(':') ? { command: [] } : { command, cwd }
  const request = { ...surroundings(fork), ...own, check: name, timeoutSeconds, bare }
  const { step } = await runStep(fork, request, () => shared.board.setStatus(fork.name, `checking ${name}`), shared)
  const { status, changedTests } = (await fork.checks.list()).find((each) => each.name === name) ?? {}
  return { check: status, changedTests, passed: step.exitCode === 0 && !step.cutOff }
}

async function runStep(
  fork: Workspace,
  request: Parameters<SideBySide['run']>[1],
  started: Listeners['started'],
  { board, commands }: Shared,
  input?: Readable,
): Promise<RunResult> {
  const listeners = { started, notices: (notices: Warning[]) => tell(fork, notices, board) }
  const result = await commands.run(fork, request, listeners, input)
  const { step, denied, problem, notices } = result
  const colors = colorsFor(2)
  const summary = (): string[] => [stepTitle(step, colors, 60), ...workLines({ ...step, denied }, colors, 'brief')]
  if (!problem) board.say(fork.name, aboutWorkspace(fork, summary))
  tell(fork, problem ? [{ message: problem }, ...notices] : notices, board)
  return result
}

function tell(fork: Workspace, notices: Warning[], board: Board): void {
  board.warn(
    fork.name,
    aboutWorkspace(fork, () => notices.flatMap(noticeLines)),
  )
}

/** Shows each tool call as it starts, because an agent without a terminal prints nothing until it has finished. */
async function showToolCalls(forks: Workspace[], board: Board, signal: AbortSignal): Promise<void> {
  for await (const event of pawl().events({ signal })) {
    if (event.type !== 'step-started' || event.kind !== 'tool') continue
    const fork = forks.find(({ id }) => id === event.workspace.id)
    if (!fork) continue
    const [step] = await connection().json(`POST /workspaces/${fork.id}/log`, { from: event.step, settled: true })
    const call = oneLine(step?.command?.join(' ') ?? '', 100)
    if (signal.aborted) return
    board.say(fork.name, [`${colorsFor(2).bold(`step ${event.step}`)}  ${call}`])
    board.setStatus(fork.name, call)
  }
}
