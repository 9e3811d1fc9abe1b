import { posix } from 'node:path'
import { PawlError, toPawlError } from '../model/errors.ts'
import { readable, toBytes, toText } from '../model/paths.ts'
import type { Notice, RunRequest, RunResult } from '../protocol/api.ts'
import type { Launch } from '../protocol/supervisor.ts'
import { apply } from './apply.ts'
import { type Surroundings, surround } from './environment.ts'
import { takeHeadStart } from './head-start.ts'
import { catchUp, superviseRun, wake } from './lifecycle.ts'
import type { Client, Machine, Running } from './machine.ts'
import { readStep } from './merging.ts'
import { applyLimits } from './power.ts'
import { adoptLayout } from './rezone.ts'
import { denialsOf, redactionNotices } from './rules/advice.ts'
import { raiseGates, settleClosed } from './rules/enforce.ts'
import { follow } from './sync.ts'
import { Transaction } from './transaction.ts'
import type { Caller, Workspace } from './workspace.ts'

const USUAL_UMASK = 0o022

export interface Job extends RunRequest, Pick<Launch, 'detached' | 'restart' | 'terminal'> {
  service?: string | undefined
  /** Variables that it gets whatever the caller has. */
  overrides?: Record<string, string> | undefined
  /** Nothing is synced first. */
  asItIs?: boolean | undefined
  /** It is one of pawl's own helpers for files. This is what its step says was done; `env` is all that it gets. */
  fileOperation?: string[] | undefined
}

export const DETACHED = { detached: true, streams: { stdin: 'none', stdout: 'pipe', stderr: 'pipe' } } as const

export interface StartedRun {
  step: number
  /** For input and signals, with the step as the tag. */
  machine: Machine
  notices: Notice[]
  /** Why the program could not be started. */
  problem: string | undefined
  /** Settles when the command has exited and its output has been sent. */
  exited: Promise<unknown>
  /** Settles when its checkpoint is stored. Nobody has to wait for it. */
  result: Promise<RunResult>
}

/** What happens to the files before anything starts. Call in the workspace's turn, as for `readyMachine`. */
export async function bringUpToDate(workspace: Workspace, syncing = true): Promise<Notice[]> {
  const { project } = workspace
  await adoptLayout(workspace)
  project.rulebook.checkTrusted()
  await catchUp(workspace)
  const { base } = workspace.state
  const notices = [...(syncing ? await follow(workspace) : []), ...project.takeNotices()]
  if (workspace.state.base !== base) await settleClosed(workspace)
  return notices
}

/** A supervisor that is awake, with its rules and limits in force. */
export async function readyMachine(workspace: Workspace): Promise<{ machine: Machine; notices: Notice[] }> {
  const machine = await wake(workspace)
  return { machine, notices: [...(await raiseGates(workspace, machine)), ...(await applyLimits(workspace, machine))] }
}

export function startRun(
  workspace: Workspace,
  caller: Caller,
  job: Job,
  client?: Client,
  earlier: Notice[] = [],
): Promise<StartedRun> {
  return workspace.inTurn(async () => {
    const notices = [...earlier, ...(await bringUpToDate(workspace, !job.asItIs))]
    const { machine, notices: later } = await readyMachine(workspace)
    const parent = caller.inside?.workspace === workspace.id ? caller.inside.step : undefined
    const cwd = toBytes(posix.resolve(toText(workspace.layout.project), job.cwd ?? '.'))
    const { env, dropped, lease, origin }: Surroundings =
      parent === undefined && !job.fileOperation
        ? await surround(workspace, machine, caller, job, cwd)
        : { env: job.env ?? {}, dropped: [], origin: machine.origins.get(parent ?? 0) }
    notices.push(...later, ...(lease?.notices ?? []))
    const argv = job.command.map(toBytes)
    const { timeoutSeconds, umask = USUAL_UMASK, streams, detached, restart, terminal, service, fileOperation } = job
    const run: Running = {
      client,
      denied: [],
      isStanding: Boolean(terminal ?? service),
      isRaw: Boolean(fileOperation),
      hasTerminal: streams.terminal?.raw,
    }

    const launch = async (): Promise<{ step: number; problem: string | undefined }> => {
      // Whoever gave up during a long snapshot does not expect the command to run after all.
      if (client?.isGone()) throw new PawlError('unavailable', 'the client left before the command started')
      const transaction = new Transaction(workspace)
      const tag = transaction.start(fileOperation ? 'file' : 'run', caller, {
        ...{
          command: fileOperation ?? argv.map(readable),
          cwd: readable(cwd),
          timeoutSeconds,
          parent,
          terminal,
          service,
        },
        ...{ policy: workspace.policy.hash, dropped: dropped.length > 0 ? dropped : undefined },
      })
      transaction.commit({ durable: false })

      client?.started(tag, notices)
      Object.assign(machine, { idle: false, scanned: false })
      machine.runs.set(tag, run)
      if (origin) machine.origins.set(tag, origin)
      const variables = Object.entries({ ...env, ...job.overrides }).map(([name, value]) => toBytes(`${name}=${value}`))
      const launching = { tag, argv, env: variables, cwd, umask, streams, detached, restart, terminal }
      const { problem } = await machine.channel.call('launch', launching).catch((error) => {
        machine.runs.delete(tag)
        throw error
      })
      return { step: tag, problem }
    }
    const { step, problem } = await launch().catch(async (error) => {
      await lease?.end()
      throw error
    })
    const exited = superviseRun(workspace, machine, step, run, timeoutSeconds && Date.now() + timeoutSeconds * 1000)
    if (!run.isStanding) void takeHeadStart(workspace, machine, exited)
    const result = exited
      .finally(() => lease?.end())
      .then(async () => {
        machine.usedAt = Date.now()
        const finished = await workspace.inTurn(() => finish(workspace, caller, step, run, job.apply))
        return { ...finished, notices: [...finished.notices, ...((await lease?.end()) ?? [])] }
      })
    // With no client to hear of a failure, the next verb meets it.
    result.catch(() => undefined)
    return { step, machine, notices, problem, exited, result }
  })
}

async function finish(
  workspace: Workspace,
  caller: Caller,
  number: number,
  run: Running,
  applying = false,
): Promise<RunResult> {
  await catchUp(workspace)
  const step = readStep(workspace, number)
  if (step?.exitCode === undefined) {
    throw new PawlError('unavailable', `the workspace stopped before step ${number} was stored`, {
      hint: `see what was kept with \`pawl show${workspace.flag} ${number}\``,
    })
  }
  const result: RunResult = {
    step: { ...step, exitCode: step.exitCode },
    problem: run.ending?.problem,
    denied: denialsOf(workspace, step, run.denied),
    notices: [...redactionNotices(workspace, step), ...[...(run.troubles ?? [])].map((message) => ({ message }))],
  }
  if (!applying) return result
  try {
    result.applied = await apply(workspace, { ...caller, trigger: 'apply' }, { parent: number })
  } catch (error) {
    // The command's own status is what a caller is waiting for.
    const { message, hint } = toPawlError(error)
    result.notices.push({ message, hint })
  }
  return result
}
