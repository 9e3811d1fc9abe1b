// Starts a command in a workspace as a step, and builds its result once it has exited.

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
  providePawl,
  raiseGates,
  redactorOf,
} from '../access/index.ts'
import type { Started } from '../evidence/index.ts'
import { apply, followUnlessBusy, readStep } from '../history/index.ts'
import { findLooseCache } from '../linux/mounts/loose-caches.ts'
import { noticeOf, PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { readable, toBytes, toText } from '../model/paths.ts'
import { abridge } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import { secretsAmong } from '../policy/environment.ts'
import type { Notice, Step } from '../protocol/api.ts'
import type { RunRequest, RunResult } from '../protocol/run.ts'
import type { Ending, Launch } from '../protocol/supervisor.ts'
import {
  adoptLayout,
  applyLimits,
  captureChanges,
  checkRoomForProcess,
  limitNotices,
  strainNotices,
  superviseRun,
  takeDamageWarnings,
  takeHeadStart,
  takeNotices,
  tellSupervisor,
  unstoredNotices,
  updateClosedFiles,
  wake,
} from '../runtime/index.ts'
import type { Tree } from '../tree/tree.ts'
import {
  type Caller,
  type Captured,
  type Client,
  type Locked,
  parentFor,
  Running,
  Transaction,
  type WorkingCopy,
  type Workspace,
} from '../workspace/index.ts'
import { noteShown } from './saves/notices.ts'

const USUAL_UMASK = 0o022

export interface Job
  extends RunRequest,
    Pick<Launch, 'detached' | 'paced' | 'restart' | 'terminal' | 'probed' | 'stepwise'> {
  runHooks?: RunHooks | undefined
  service?: string | undefined
  /** Variables that the command gets regardless of the caller's. */
  overrides?: Record<string, string> | undefined
  /** Its timeout kills only its first process. */
  sparesChildren?: true | undefined
  /** Skips the sync with the host before the command. */
  asItIs?: boolean | undefined
  /** Marks a file API helper, and is logged as its command. Such a helper gets no variables except `env`. */
  fileOperation?: string[] | undefined
}

/** What makes a command a check, a side effect or a session. Each method is called with the workspace's lock held. */
export interface RunHooks {
  marks: Pick<Started, 'agent' | 'startedBy' | 'check' | 'once'>
  /** Called after `arrange`. */
  keys?(): AgentKeys
  /** Called before the rules are put in force. */
  arrange?(locked: Locked): Promise<Notice[]>
  /** Returns the command line to launch in place of the job's own. May also change the variables. */
  prepare?(locked: Locked, workingCopy: WorkingCopy, commandEnvironment: CommandEnvironment): Promise<string[]>
  /** Called with the number that the step will get, once nothing but a failure can keep it from starting. */
  starting?(step: number): Promise<void>
  started?(transaction: Transaction, step: number): void
  /** Called once the step is stored. `before` is the head that the command started on. */
  conclude?(locked: Locked, step: Step, run: Running, before: Tree): Promise<Notice[]>
}

/** Starts a job of any kind: a plain command, a check, a side effect or a session. */
export type Launcher = (workspace: Workspace, caller: Caller, job: Job, client?: Client) => Promise<StartedRun>

export const DETACHED = { detached: true, streams: { stdin: 'none', stdout: 'pipe', stderr: 'pipe' } } as const

export interface StartedRun {
  step: number
  /** For sending input and signals to the command, with `step` as the tag. */
  workingCopy: WorkingCopy
  notices: Notice[]
  /** Why the program could not be started. */
  problem: string | undefined
  /** The process id inside the workspace. */
  pid: number | undefined
  /** Settles when the command has exited and its output has been sent. */
  exited: Promise<Ending>
  /** Settles when the step's checkpoint is stored. It is safe not to await this. */
  result: Promise<RunResult>
}

/** Prepares the files for a command: captures earlier writes and, if `syncing`, follows the host. */
export async function bringUpToDate(workspace: Locked, syncing = true): Promise<Notice[]> {
  const { project } = workspace
  await adoptLayout(workspace)
  project.rulebook.checkTrusted()
  await captureChanges(workspace)
  const { base } = workspace.state
  const notices = [...(syncing ? await followUnlessBusy(workspace) : []), ...project.takeNotices()]
  if (workspace.state.base !== base) await updateClosedFiles(workspace)
  return notices
}

/** Starts or wakes the supervisor, and puts the rules and limits in force. Only a command needs the `pawl` program. */
export async function readyWorkingCopy(
  workspace: Locked,
  isForCommand = false,
): Promise<{ workingCopy: WorkingCopy; notices: Notice[] }> {
  const workingCopy = await wake(workspace)
  // Different threads of the supervisor do these two, so a first command waits only for the slower.
  const [notices] = await Promise.all([
    raiseGates(workspace, workingCopy),
    isForCommand && providePawl(workspace, workingCopy),
  ])
  await applyLimits(workspace, workingCopy)
  if (isForCommand) checkRoomForProcess(workspace, workingCopy)
  // Each command is told of a limit that is not enforced, because another client may have had the first notice.
  const standing = isForCommand ? [...limitNotices(workspace, workingCopy), ...looseCacheNotices(workspace)] : []
  return { workingCopy, notices: [...notices, ...standing] }
}

function looseCacheNotices({ project: { source } }: Locked): Notice[] {
  const loose = source.directory === undefined ? undefined : findLooseCache([source.directory])
  if (!loose) return []
  return [
    worded({
      code: 'stale-cache',
      message: `${loose.detail}. Commands may get old files, and pawl will not apply there`,
      hint: loose.remedy,
    }),
  ]
}

export function startRun(
  workspace: Workspace,
  caller: Caller,
  job: Job,
  client?: Client,
  earlier: Notice[] = [],
): Promise<StartedRun> {
  return workspace.withLock('none', async (locked) => {
    const { runHooks } = job
    if (!caller.inside && !job.fileOperation)
      locked.project.rulebook.noteVariables(caller.host ?? job.env ?? hostEnvironment(locked))
    const notices = [
      ...earlier,
      ...(await bringUpToDate(locked, !job.asItIs)),
      ...((await runHooks?.arrange?.(locked)) ?? []),
    ]
    const { workingCopy, notices: later } = await readyWorkingCopy(locked, !job.fileOperation)
    const parent = parentFor(locked, caller)
    const cwd = toBytes(posix.resolve(toText(locked.layout.project), job.cwd ?? '.'))
    const inherited = workingCopy.steps.origins.get(parent ?? 0)
    const commandEnvironment: CommandEnvironment =
      parent === undefined && !job.fileOperation
        ? await prepareEnvironment(locked, workingCopy, caller, job, cwd, runHooks?.keys?.())
        : {
            env: { ...(job.env ?? inherited?.inside ?? leastEnvironment(locked)) },
            dropped: [],
            origin: inherited && { ...inherited },
          }
    const { env, dropped, lease, origin } = commandEnvironment
    const known = { ...origin?.env, ...locked.config.env, ...job.env }
    redactorOf(locked).learn(secretsAmong(Object.entries(known)))
    notices.push(...takeNotices(locked), ...later, ...(lease?.notices ?? []))
    const before = locked.state.head
    const { timeoutSeconds, umask = USUAL_UMASK, streams, detached, restart, terminal, service, fileOperation } = job
    const run = new Running({
      client,
      isLongLived: Boolean(terminal ?? service),
      isRaw: Boolean(fileOperation),
      hasTerminal: streams.terminal?.raw,
      hasParts: Boolean(runHooks?.marks.agent),
    })

    const launch = async (): Promise<Pick<StartedRun, 'step' | 'problem' | 'pid'>> => {
      const argv = ((await runHooks?.prepare?.(locked, workingCopy, commandEnvironment)) ?? job.command).map(toBytes)
      // A client that gave up during a long snapshot does not expect the command to run after all.
      if (client?.isGone()) throw new PawlError('unavailable', 'the client left before the command started')
      if (runHooks?.starting) await runHooks.starting(locked.log.lastStep + 1)
      const transaction = new Transaction(locked)
      const tag = transaction.start(fileOperation ? 'file' : 'run', caller, {
        command: fileOperation ?? job.command.map(toBytes).map(readable),
        cwd: readable(cwd),
        timeoutSeconds,
        sparesChildren: job.sparesChildren,
        parent,
        terminal,
        service,
        policy: locked.policy.hash,
        dropped: dropped.length > 0 ? dropped : undefined,
        ...runHooks?.marks,
      })
      runHooks?.started?.(transaction, tag)
      if (locked.seesHost) void workingCopy.channel.tell('prepare', { tag })
      transaction.commit({ durable: false })

      // The tracer must know an agent's private files before the agent opens one.
      if (privateFilesOf(locked, tag).length > 0) await tellSupervisor(locked, workingCopy, tag)

      workingCopy.noteLaunch(tag, run)
      if (origin) workingCopy.steps.noteOrigin(tag, Object.assign(origin, { inside: env }))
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
      const launched = workingCopy.channel.call('launch', launching)
      client?.started(tag, fileOperation ? notices : noteShown(workingCopy, notices))
      const { problem, pid, hasInput } = await launched.catch((error) => {
        workingCopy.steps.forgetRun(tag)
        throw error
      })
      // A supervisor from an earlier release has given the command a pipe instead.
      if (streams.stdinFile !== undefined && !hasInput)
        for (const bytes of [Buffer.from(streams.stdinFile, 'base64'), Buffer.alloc(0)])
          void workingCopy.channel.tell('input', { tag, bytes })
      return { step: tag, problem, pid }
    }
    const { step, problem, pid } = await launch().catch(async (error) => {
      await lease?.end()
      throw error
    })
    const exited = superviseRun(locked, workingCopy, step, run, timeoutSeconds && Date.now() + timeoutSeconds * 1000)
    if (!run.isLongLived) void takeHeadStart(locked, workingCopy, exited)
    const result = exited
      .finally(() => lease?.end())
      .then(async () => {
        workingCopy.noteActivity()
        const finished = await workspace.withLock('changes', (again) =>
          finish(again, caller, job, { number: step, run, before }),
        )
        return { ...finished, notices: [...finished.notices, ...((await lease?.end()) ?? [])] }
      })
    // There may be no client to await a failure. The next verb then runs into the same problem, and reports it.
    result.catch(() => undefined)
    return { step, workingCopy, notices, problem, pid, exited, result }
  })
}

async function finish(
  workspace: Captured,
  caller: Caller,
  { runHooks, apply: applying, detached }: Job,
  { number, run, before }: { number: number; run: Running; before: Tree },
): Promise<RunResult> {
  const step = readStep(workspace, number)
  if (step?.exitCode === undefined) {
    throw new PawlError('unavailable', `the workspace stopped before step ${number} was stored`, {
      hint: prose`see what was kept with ${cliIn(workspace.subject)`show ${number}`}`,
    })
  }
  const result: RunResult = {
    step: { ...step, exitCode: step.exitCode },
    problem: run.ending?.problem,
    denied: denialsOf(workspace, step, run.denied),
    notices: [...failureNotices(workspace, step), ...run.troubles.map(worded)],
  }
  if (run.sentTo)
    result.notices.push({
      code: 'irreversible',
      message: `step ${number} sent data to ${abridge([...run.sentTo])}; undo cannot reach that`,
    })
  result.notices.push(...unstoredNotices(workspace), ...strainNotices(workspace))
  // Nobody waits for a detached command, so its warnings stay for the next verb.
  if (!detached) result.notices.push(...takeDamageWarnings(workspace, run))
  if (run.ending?.isStarved)
    result.notices.push(
      worded({
        code: 'out-of-memory',
        message: 'the guest ran out of memory, and its kernel ended a process',
        hint: prose`give it more with ${cliIn(workspace.subject)`resize --memory SIZE`}, which ends the others too`,
      }),
    )
  result.notices.push(...((await runHooks?.conclude?.(workspace, step, run, before)) ?? []))
  if (!applying) return result
  try {
    result.applied = await apply(workspace, { ...caller, trigger: 'apply' }, { parent: number })
  } catch (error) {
    // A failed apply is only a notice, because the caller is waiting for the command's own exit status.
    result.notices.push(noticeOf(error))
  }
  return result
}
