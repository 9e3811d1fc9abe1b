// One session of an SSH connection: it takes the client's settings, runs a job, and relays its streams and signals.
import { constants } from 'node:os'
import { basename } from 'node:path'
import type { ServerChannel, Session } from 'ssh2'
import type { Job, StartedRun } from '../../exec/index.ts'
import { noticeOf } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { abridge, KiB } from '../../model/units.ts'
import { sourceOf, worded } from '../../model/wording.ts'
import type { Denial, Question, Warning } from '../../protocol/api.ts'
import type { Stream, TerminalSize } from '../../protocol/run.ts'
import { variables } from '../../protocol/schemas/fields.ts'
import { logFault } from '../../store/index.ts'
import type { Workspace } from '../../workspace/index.ts'
import { type Settings, sftpJob, shellJob } from './jobs.ts'
import { Sender } from './sender.ts'
import type { Visit } from './visit.ts'

/** The status with which `ssh` itself reports a failure. */
const COULD_NOT_RUN = 255
const VARIABLES_BYTES = 64 * KiB
const DENIALS_SHOWN = 5
const LARGEST_SIZE = 65_535

type Answer = (() => void) | undefined

export function serveSession(visit: Visit, session: Session): void {
  const { closed, close } = visit.lifetime()
  const settings: Settings = { env: {} }
  let running: RunningSession | undefined
  const start = (channel: ServerChannel | undefined, jobFor: (workspace: Workspace) => Job): void => {
    // The library gives no channel for a second command in one session.
    if (!channel) return
    running = new RunningSession(visit, channel, closed)
    void running.run(jobFor).finally(close)
  }
  // The library passes no function to answer with if the client wants no answer.
  session
    .once('close', close)
    .on('env', (accept: Answer, reject: Answer, { key, val }) => {
      const env = { ...settings.env, [key]: val }
      if (JSON.stringify(env).length > VARIABLES_BYTES || !variables.safeParse(env).success) return reject?.()
      settings.env = env
      accept?.()
    })
    .on('pty', (accept: Answer, _, request) => {
      const { term = '' } = request as { term?: string }
      settings.terminal = sizeOf(request)
      if (/^[\w.+-]+$/.test(term)) settings.env.TERM = term
      accept?.()
    })
    .on('window-change', (accept: Answer, _, size) => {
      settings.terminal &&= sizeOf(size)
      running?.resize(sizeOf(size))
      accept?.()
    })
    .on('signal', (accept: Answer, reject: Answer, { name }) => {
      const signal = constants.signals[`SIG${name}` as NodeJS.Signals]
      if (!signal) return reject?.()
      running?.signal(signal)
      accept?.()
    })
    .on('shell', (accept) => start(accept(), (workspace) => shellJob(visit, workspace, settings)))
    .on('exec', (accept, reject: Answer, { command }) => {
      if (command.includes('\0')) reject?.()
      else start(accept(), (workspace) => shellJob(visit, workspace, settings, command))
    })
    .on('subsystem', (accept, reject: Answer, { name }) => {
      if (name === 'sftp') start(accept(), (workspace) => sftpJob(visit, workspace))
      else reject?.()
    })
}

class RunningSession {
  private readonly visit: Visit
  private readonly channel: ServerChannel
  private readonly closed: AbortSignal
  private readonly sender: Sender
  private hasTerminal = false
  /** Resolves to undefined if the job could not be started. */
  private started: Promise<StartedRun | undefined> | undefined

  constructor(visit: Visit, channel: ServerChannel, closed: AbortSignal) {
    this.visit = visit
    this.channel = channel
    this.closed = closed
    this.sender = new Sender(channel, visit.socket, closed)
  }

  /** Runs the job, and closes the channel once its step is stored. Never rejects. */
  async run(jobFor: (workspace: Workspace) => Job): Promise<void> {
    const { visit, channel } = this
    let status = COULD_NOT_RUN
    try {
      const starting = visit.admit(this.closed, (workspace) => this.start(workspace, jobFor))
      this.started = starting.catch(() => undefined)
      const { step, denied, notices, problem } = await this.attend(await starting).finally(visit.call.daemon.afterWork)
      await visit.call.quotas.countWrites(visit.caller, visit.workspace)
      this.tell([
        ...(problem ? [{ message: problem }] : []),
        ...denied.slice(0, DENIALS_SHOWN).map(ofDenial),
        ...notices,
      ])
      status = step.exitCode
    } catch (error) {
      logFault('a session over SSH failed', error)
      this.tell([noticeOf(error)])
    }
    await this.sender.flushed()
    channel.exit(status)
    channel.resume().end()
  }

  resize(size: TerminalSize): void {
    void this.toRun((supervisor, tag) => supervisor.tell('resize', { tag, ...size }))
  }

  signal(signal: number): void {
    void this.toRun((supervisor, tag) => supervisor.tell('signal', { tag, signal }))
  }

  private async start(workspace: Workspace, jobFor: (workspace: Workspace) => Job): Promise<StartedRun> {
    const { visit } = this
    const notices = await visit.wake(workspace)
    const job = jobFor(workspace)
    this.hasTerminal = job.streams.terminal !== undefined
    this.tell(notices)
    return visit.call.launch(workspace, visit.caller, job, {
      started: (_, later) => this.tell(later),
      output: (stream, bytes) => this.sender.send(stream, bytes),
      // No shell on the client's side could resume the command.
      suspended: () => this.signal(constants.signals.SIGCONT),
      waiting: (question) => this.tell([ofQuestion(question)]),
      isGone: () => this.closed.aborted,
    })
  }

  /**
   * Relays input until the command has ended. If the client leaves first, the command's streams close, as under sshd.
   * Only a terminal sends a signal, because editors count on their servers running on.
   */
  private attend({ workingCopy, step: tag, result }: StartedRun): StartedRun['result'] {
    const { channel, closed } = this
    const input = (bytes: Buffer): Promise<unknown> =>
      this.toRun((supervisor) => supervisor.tell('input', { tag, bytes }))
    channel.on('data', (bytes: Buffer) => {
      channel.pause()
      void (bytes.length > 0 ? input(bytes) : Promise.resolve()).then(() => channel.resume())
    })
    if (!this.hasTerminal) channel.once('end', () => void input(Buffer.alloc(0)))
    const hangUp = (): void => {
      if (!workingCopy.steps.runs.has(tag)) return
      workingCopy.steps.runs.get(tag)?.noteAbandoned()
      void workingCopy.channel.tell('detach', { tag })
      for (const stream of this.hasTerminal ? (['terminal'] as const) : (['stdout', 'stderr'] as const))
        void workingCopy.channel.tell('closeOutput', { tag, stream })
    }
    if (closed.aborted) hangUp()
    closed.addEventListener('abort', hangUp)
    return result
  }

  /** Acts on the command. Anything that a client does to its command wakes the workspace. */
  private async toRun(
    act: (supervisor: StartedRun['workingCopy']['channel'], tag: number) => Promise<unknown>,
  ): Promise<void> {
    const run = await this.started
    if (!run?.workingCopy.steps.runs.has(run.step)) return
    run.workingCopy.noteUse()
    await act(run.workingCopy.channel, run.step)
  }

  private tell(notices: Warning[]): void {
    const [stream, lineEnd]: [Stream, string] = this.hasTerminal ? ['stdout', '\r\n'] : ['stderr', '\n']
    for (const line of this.visit.linesOf(notices)) void this.sender.send(stream, Buffer.from(line + lineEnd))
  }
}

/** A client without a terminal of its own sends zeros. */
function sizeOf({ rows, cols }: { rows: number; cols: number }): TerminalSize {
  return { rows: Math.min(rows, LARGEST_SIZE) || 24, columns: Math.min(cols, LARGEST_SIZE) || 80 }
}

function ofQuestion({ id, exe, op, host = '', path = host, paths = [path] }: Question): Warning {
  const action = { attr: 'change', connect: 'connect to', push: 'push to', sign: 'sign with' }[op as string] ?? op
  return worded({
    message: `${basename(exe) || 'a command'} is waiting for permission to ${action} ${abridge(paths, 3)}`,
    hint: prose`outside the workspace, answer with ${cli`question answer ${id} once`} (or always, deny, never), or in ${cli`ui`}`,
  })
}

function ofDenial(denial: Denial): Warning {
  const remedy = sourceOf(denial, 'remedy')
  return worded({
    message: `denied: ${denial.op} ${denial.path ?? denial.host}`,
    hint: remedy && prose`allow it with \`${remedy}\``,
  })
}
