import { posix } from 'node:path'
import {
  type AgentKeys,
  type CommandEnvironment,
  denialsOf,
  failureNotices,
  hostEnvironment,
  leastEnvironment,
  prepareEnvironment,
  privateFilesOf,
  raiseGates,
  redactorOf,
} from '../access/index.ts'
import type { Started } from '../evidence/index.ts'
import { apply, follow, readStep } from '../history/index.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { readable, toBytes, toText } from '../model/paths.ts'
import { abridge } from '../model/units.ts'
import { secretsAmong } from '../policy/environment.ts'
import type { Notice, Step } from '../protocol/api.ts'
import type { RunRequest, RunResult } from '../protocol/run.ts'
import type { Ending, Launch } from '../protocol/supervisor.ts'
import {
  adoptLayout,
  applyLimits,
  captureChanges,
  settleClosed,
  superviseRun,
  takeDamageWarnings,
  takeHeadStart,
  takeNews,
  tellSupervisor,
  unstoredNotices,
  wake,
} from '../runtime/index.ts'
import type { Tree } from '../tree/tree.ts'
import {
  type Caller,
  type Client,
  type Locked,
  type Machine,
  parentFor,
  type Running,
  Transaction,
  type Workspace,
} from '../workspace/index.ts'

const USUAL_UMASK = 0o022

export interface Job
  extends RunRequest,
    Pick<Launch, 'detached' | 'paced' | 'restart' | 'terminal' | 'probed' | 'stepwise'> {
  runHooks?: RunHooks | undefined
  service?: string | undefined
  /** Variables that it gets whatever the caller has. */
  overrides?: Record<string, string> | undefined
  /** Nothing is synced first. */
  asItIs?: boolean | undefined
  /** It is one of pawl's own helpers for files. This is what its step says was done; `env` is all that it gets. */
  fileOperation?: string[] | undefined
}

/** What makes a command a check, a side effect or a session. Each method is called with the workspace's lock held. */
export interface RunHooks {
  marks: Pick<Started, 'agent' | 'check' | 'once'>
  /** Called after `arrange`. */
  keys?(): AgentKeys
  /** Before the rules are put in force. */
  arrange?(locked: Locked): Promise<Notice[]>
  /** May change the variables. Gives what is really started, where that is not the job's own command. */
  prepare?(locked: Locked, machine: Machine, commandEnvironment: CommandEnvironment): Promise<string[]>
  started?(transaction: Transaction, step: number): void
  /** Its step is stored. `before` is the head that it started on. */
  conclude?(locked: Locked, step: Step, run: Running, before: Tree): Promise<Notice[]>
}

/** Starts whatever a caller asks for. */
export type Launcher = (workspace: Workspace, caller: Caller, job: Job, client?: Client) => Promise<StartedRun>

export const DETACHED = { detached: true, streams: { stdin: 'none', stdout: 'pipe', stderr: 'pipe' } } as const

export interface StartedRun {
  step: number
  /** For input and signals, with the step as the tag. */
  machine: Machine
  notices: Notice[]
  /** Why the program could not be started. */
  problem: string | undefined
  /** As the workspace sees it. */
  pid: number | undefined
  /** Settles when the command has exited and its output has been sent. */
  exited: Promise<Ending>
  /** Settles when its checkpoint is stored. Nobody has to wait for it. */
  result: Promise<RunResult>
}

/** What happens to the files before anything starts. */
export async function bringUpToDate(workspace: Locked, syncing = true): Promise<Notice[]> {
  const { project } = workspace
  await adoptLayout(workspace)
  project.rulebook.checkTrusted()
  await captureChanges(workspace)
  const { base } = workspace.state
  const notices = [...(syncing ? await follow(workspace) : []), ...project.takeNotices()]
  if (workspace.state.base !== base) await settleClosed(workspace)
  return notices
}

/** A supervisor that is awake, with its rules and limits in force. */
export async function readyMachine(workspace: Locked): Promise<{ machine: Machine; notices: Notice[] }> {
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
  return workspace.withLock(async (locked) => {
    const { runHooks } = job
    if (!caller.inside && !job.fileOperation)
      locked.project.rulebook.noteVariables(caller.host ?? job.env ?? hostEnvironment(locked))
    const notices = [
      ...earlier,
      ...(await bringUpToDate(locked, !job.asItIs)),
      ...((await runHooks?.arrange?.(locked)) ?? []),
    ]
    const { machine, notices: later } = await readyMachine(locked)
    const parent = parentFor(locked, caller)
    const cwd = toBytes(posix.resolve(toText(locked.layout.project), job.cwd ?? '.'))
    const inherited = machine.origins.get(parent ?? 0)
    const commandEnvironment: CommandEnvironment =
      parent === undefined && !job.fileOperation
        ? await prepareEnvironment(locked, machine, caller, job, cwd, runHooks?.keys?.())
        : {
            env: { ...(job.env ?? inherited?.inside ?? leastEnvironment(locked)) },
            dropped: [],
            origin: inherited && { ...inherited },
          }
    const { env, dropped, lease, origin } = commandEnvironment
    const known = { ...origin?.env, ...locked.settings.env, ...job.env }
    redactorOf(locked).learn(secretsAmong(Object.entries(known)))
    notices.push(...takeNews(locked), ...later, ...(lease?.notices ?? []))
    const before = locked.state.head
    const { timeoutSeconds, umask = USUAL_UMASK, streams, detached, restart, terminal, service, fileOperation } = job
    const run: Running = {
      client,
      denied: [],
      isLongLived: Boolean(terminal ?? service),
      isRaw: Boolean(fileOperation),
      hasTerminal: streams.terminal?.raw,
      hasParts: Boolean(runHooks?.marks.agent),
    }

    const launch = async (): Promise<Pick<StartedRun, 'step' | 'problem' | 'pid'>> => {
      const argv = ((await runHooks?.prepare?.(locked, machine, commandEnvironment)) ?? job.command).map(toBytes)
      // Whoever gave up during a long snapshot does not expect the command to run after all.
      if (client?.isGone()) throw new PawlError('unavailable', 'the client left before the command started')
      const transaction = new Transaction(locked)
      const tag = transaction.start(fileOperation ? 'file' : 'run', caller, {
        ...{
          command: fileOperation ?? job.command.map(toBytes).map(readable),
          cwd: readable(cwd),
          timeoutSeconds,
          parent,
          terminal,
          service,
        },
        ...{ policy: locked.policy.hash, dropped: dropped.length > 0 ? dropped : undefined, ...runHooks?.marks },
      })
      runHooks?.started?.(transaction, tag)
      if (locked.seesHost) void machine.channel.tell('prepare', { tag })
      transaction.commit({ durable: false })

      // The tracer must know an agent's private files before the agent opens one.
      if (privateFilesOf(locked, tag).length > 0) await tellSupervisor(locked, machine, tag)

      Object.assign(machine, { idle: false, scanned: false })
      machine.runs.set(tag, run)
      if (origin) machine.origins.set(tag, Object.assign(origin, { inside: env }))
      const variables = Object.entries({ ...env, ...job.overrides }).map(([name, value]) => toBytes(`${name}=${value}`))
      const stepwise = runHooks ? job.stepwise : streams.terminal?.raw ? ('interactive' as const) : undefined
      const launching = {
        tag,
        argv,
        env: variables,
        cwd,
        umask,
        streams,
        detached,
        restart,
        terminal,
        stepwise,
        probed: job.probed,
        paced: job.paced,
      }
      const launched = machine.channel.call('launch', launching)
      client?.started(tag, notices)
      const { problem, pid, hasInput } = await launched.catch((error) => {
        machine.runs.delete(tag)
        throw error
      })
      // A supervisor from an earlier release has given the command a pipe instead.
      if (streams.stdinFile !== undefined && !hasInput)
        for (const bytes of [Buffer.from(streams.stdinFile, 'base64'), Buffer.alloc(0)])
          void machine.channel.tell('input', { tag, bytes })
      return { step: tag, problem, pid }
    }
    const { step, problem, pid } = await launch().catch(async (error) => {
      await lease?.end()
      throw error
    })
    const exited = superviseRun(locked, machine, step, run, timeoutSeconds && Date.now() + timeoutSeconds * 1000)
    if (!run.isLongLived) void takeHeadStart(locked, machine, exited)
    const result = exited
      .finally(() => lease?.end())
      .then(async () => {
        machine.usedAt = Date.now()
        const finished = await locked.withLock(() => finish(locked, caller, job, { number: step, run, before }))
        return { ...finished, notices: [...finished.notices, ...((await lease?.end()) ?? [])] }
      })
    // With no client to hear of a failure, the next verb meets it.
    result.catch(() => undefined)
    return { step, machine, notices, problem, pid, exited, result }
  })
}

async function finish(
  workspace: Locked,
  caller: Caller,
  { runHooks, apply: applying, detached }: Job,
  { number, run, before }: { number: number; run: Running; before: Tree },
): Promise<RunResult> {
  await captureChanges(workspace)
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
    notices: [...failureNotices(workspace, step), ...[...(run.troubles ?? [])].map((message) => ({ message }))],
  }
  if (run.sentTo)
    result.notices.push({ message: `step ${number} sent data to ${abridge([...run.sentTo])}; undo cannot reach that` })
  result.notices.push(...unstoredNotices(workspace))
  // Nobody waits for a detached command, so its warnings stay for the next verb.
  if (!detached) result.notices.push(...takeDamageWarnings(workspace, run))
  if (run.ending?.isStarved)
    result.notices.push({
      message: 'the guest ran out of memory, and its kernel ended a process',
      hint: `give it more with \`pawl resize${workspace.flag} --memory SIZE\`, which ends the others too`,
    })
  result.notices.push(...((await runHooks?.conclude?.(workspace, step, run, before)) ?? []))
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
