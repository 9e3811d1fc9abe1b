// A request to run a command is upgraded to a channel, which carries its streams and signals.

import { AsyncResource } from 'node:async_hooks'
import { constants } from 'node:os'
import { setImmediate } from 'node:timers/promises'
import { forbidden, type Identity, parse, takeOver, withHintsFor, wordedFor } from '../api/index.ts'
import { askAboutSecretFiles, type StartedRun } from '../exec/index.ts'
import { errnoOf, PawlError } from '../model/errors.ts'
import { JSON_BODY_BYTES } from '../model/limits.ts'
import { isAtLeast } from '../model/roles.ts'
import { Channel, type Handlers } from '../protocol/channel.ts'
import { RUN_PROTOCOL, type RunCalls, type RunEvents } from '../protocol/run.ts'
import * as shapes from '../protocol/shapes.ts'
import { killSteps } from '../runtime/index.ts'
import { logFault, loggedUnlessGone } from '../store/index.ts'
import type { Registry, Workspace } from '../workspace/index.ts'
import type { Call } from './route.ts'

const MOST_FORWARDS = 200
const INTERRUPTING = (['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const).map((name) => constants.signals[name])

export function checkMayApply(identity: Identity, { apply }: { apply?: boolean | undefined }): void {
  if (apply && !isAtLeast(identity.role, 'reviewer')) throw forbidden(identity, 'reviewer')
}

export function upgradeToRun(call: Call<unknown>): undefined {
  const { registry, daemon, launch, quotas, identity, request, response } = call
  const socket = takeOver(request, response, RUN_PROTOCOL)
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${RUN_PROTOCOL}\r\n\r\n`)

  let { workspace } = call
  let starting: Promise<StartedRun> | undefined
  /** What becomes of the running command if the client disconnects. */
  let abandon: (() => void) | undefined
  /** Acts on the connection's command. Anything that a client does to its command wakes the workspace. */
  const toRun = async (
    act: (supervisor: StartedRun['workingCopy']['channel'], tag: number) => Promise<unknown>,
  ): Promise<void> => {
    if (!starting) throw new PawlError('invalid', 'no command is running')
    const { workingCopy, step } = await starting
    workingCopy.noteUse()
    await act(workingCopy.channel, step)
  }
  const kill = (): Promise<void> => toRun((_, tag) => workspace.withLock('none', (locked) => killSteps(locked, [tag])))
  const run: Handlers<RunCalls>['run'] = async (body) => {
    if (starting) throw new PawlError('invalid', 'a connection runs one command')
    const job = parse(shapes.runRequest, body)
    checkMayApply(identity, job)
    // Since the connection's last command, the workspace may have been removed and brought back.
    workspace = registry.get(workspace.id)
    const person =
      job.interactive && isAtLeast(identity.role, 'reviewer') ? attend(registry, workspace, channel) : undefined
    const start = async (): Promise<StartedRun> => {
      if (person) await askAboutSecretFiles(registry, workspace, job.command[0] ?? '', person.left)
      return launch(workspace, identity, job, {
        started: (step, notices) =>
          channel.notify('started', { step, notices: wordedFor(request, notices, workspace.subject) }),
        output: (stream, bytes) => channel.tell('output', { stream, bytes }),
        suspended: () => void channel.tell('suspended', {}),
        warn: (notices) => channel.notify('notices', { notices: wordedFor(request, notices, workspace.subject) }),
        // Forward no ports for a client with a token, which may be on another machine with its own loopback.
        listening: (port) => identity.token || person?.forward(port),
        ...(person && { browse: (url) => void channel.tell('browse', { url }) }),
        isGone: () => !channel.isOpen,
      })
    }
    starting = quotas.spend(identity, { effect: 'adds', workspace }, start)
    const { workingCopy, step: tag, exited, result } = await starting
    abandon = () => {
      if (!workingCopy.steps.runs.has(tag)) return
      // For a side effect, close stdin instead of detaching: the ledger needs its output even after the client has gone.
      if (job.once) void workingCopy.channel.tell('input', { tag, bytes: Buffer.alloc(0) })
      else void workingCopy.channel.tell('detach', { tag })
      if (job.tethered) kill().catch(loggedUnlessGone('could not kill the command of a client that left', workspace))
    }
    if (!channel.isOpen) abandon()
    // Defer `exited`, so that the supervisor is asked for the step's files first and works on that meanwhile.
    const told = exited.then(
      ({ inputTaken }) => setImmediate().then(() => channel.notify('exited', { inputTaken })),
      // `result` fails with the same error.
      () => undefined,
    )
    const finished = await result.finally(() => told).finally(daemon.afterWork)
    await quotas.countWrites(identity, workspace)
    // Only the daemon's own user has an identity that cannot change while the connection stays open.
    if (person || identity.token || identity.inside) return finished
    starting = abandon = undefined
    return { ...finished, keepAlive: true }
  }
  const handlers: Handlers<RunCalls> = {
    run: AsyncResource.bind((body) => withHintsFor(request, workspace.subject, () => run(body))),
    input: (given) => toRun((supervisor, tag) => supervisor.call('input', { tag, ...parse(shapes.runInput, given) })),
    closeOutput: (given) =>
      toRun((supervisor, tag) => supervisor.call('closeOutput', { tag, ...parse(shapes.runCloseOutput, given) })),
    resize: (given) =>
      toRun((supervisor, tag) => supervisor.call('resize', { tag, ...parse(shapes.runResize, given) })),
    signal: (given) =>
      toRun((supervisor, tag) => {
        const sent = parse(shapes.runSignal, given)
        const running = workspace.workingCopy?.steps.runs.get(tag)
        if (running && INTERRUPTING.includes(sent.signal)) running.noteSignal()
        return supervisor.call('signal', { tag, ...sent })
      }),
    kill,
  }
  const channel: Channel<RunEvents, RunCalls> = new Channel(socket, 'the client', handlers, JSON_BODY_BYTES)
  // The client reports the failures of its own handlers, and is sent those of the daemon's.
  channel.onFailure = AsyncResource.bind((method: string, failure: unknown, isSent: boolean) => {
    if (isSent) logFault(`the call ${method} failed`, failure, workspace)
  })
  void channel.closed.then(() => abandon?.())
}

/** While a person is connected, sends them the workspace's questions and forwards the ports that its command opens. */
function attend(
  registry: Registry,
  workspace: Workspace,
  channel: Channel<RunEvents, RunCalls>,
): { left: AbortSignal; forward(port: number): void } {
  const leaving = new AbortController()
  const forwarded = new Set<number>()
  const stop = registry.questions.watch({
    sees: (each) => each === workspace,
    changed: (waiting) => void channel.tell('questions', { waiting }),
  })
  const withdraw = (): unknown => workspace.forwards.remove(({ hostPort }) => forwarded.has(hostPort))
  void channel.closed.then(() => {
    leaving.abort()
    stop()
    withdraw()
  })
  const forward = async (port: number): Promise<void> => {
    if (forwarded.size >= MOST_FORWARDS || workspace.forwards.list().some((each) => each.hostPort === port)) return
    await workspace.forwards.add(port, port)
    forwarded.add(port)
    if (leaving.signal.aborted) withdraw()
  }
  const failed = (error: unknown): void => {
    // A port that is already in use on the host is silently not forwarded.
    if (errnoOf(error) !== 'EADDRINUSE') logFault('could not forward a port', error, workspace)
  }
  return { left: leaving.signal, forward: (port) => void forward(port).catch(failed) }
}
