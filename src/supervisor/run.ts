import { closeSync, constants as fs, openSync } from 'node:fs'
import { constants as os } from 'node:os'
import { statusOf } from '../linux/processes/processes.ts'
import { makePipe, reap } from '../linux/processes/spawn.ts'
import {
  configureTerminal,
  foregroundGroup,
  openTerminal,
  resizeTerminal,
  takesKeys,
} from '../linux/processes/terminal.ts'
import { tolerate } from '../model/errors.ts'
import { BACKLOG_BYTES } from '../model/limits.ts'
import type { BytePath } from '../model/paths.ts'
import type { Stream, Streams, TerminalSize } from '../protocol/run.ts'
import type { Ending, Launch, Output, RunRow, Tail } from '../protocol/supervisor.ts'
import { Transcript } from '../protocol/transcript.ts'
import { Backlog } from './backlog.ts'
import { copiedInput, type MeteredInput, pipedInput } from './input.ts'
import type { Command } from './keeper/command.ts'
import { LateOutput } from './late-output.ts'
import { HeadlessScreen } from './screen.ts'
import { pipeSink, type Sink, Source, terminalSink } from './streams.ts'
import { TerminalRecording } from './terminal-recording.ts'

const { SIGCONT, SIGSTOP, SIGTSTP } = os.signals

/** The client that started a command. While attached it gets all the output, so a slow client slows the command. */
export interface AttachedClient {
  output(stream: Stream, bytes: Buffer): Promise<unknown>
  suspended(): void
}

/** One command, from the creation of its streams until its exit status is collected. */
export class Run {
  readonly ended: Promise<Ending>
  readonly row: RunRow
  /** The descriptors and the terminal to start the command with. */
  readonly wiring: Pick<Command, 'stdio' | 'jobControl'>
  screen: HeadlessScreen | undefined
  private readonly transcript = new Transcript()
  private readonly env: BytePath[]
  private tape: TerminalRecording | undefined
  private client: AttachedClient | undefined
  private stepwise: Launch['stepwise']
  private readonly backlog = new Backlog(BACKLOG_BYTES)
  private readonly sources = new Map<Stream | 'terminal', Source>()
  /** The command's ends of the pipes. */
  private readonly childFds: number[] = []
  private readonly readers: (() => void)[] = []
  private stdin: Sink | undefined
  private metered: MeteredInput | undefined
  private terminal: { master: number; slave: number; orders: Sink; suspended: boolean } | undefined
  private process: { pid: number; exited(ending: Ending): void } | undefined
  private end: (ending: Ending) => void = () => undefined

  constructor(
    root: BytePath,
    { tag, streams, terminal: name, stepwise, env, paced }: Launch,
    client: AttachedClient | undefined,
  ) {
    this.env = env
    if (paced) this.backlog.holdFrom(0)
    this.stepwise = stepwise
    this.client = client
    this.row = { tag, restarts: 0, terminal: name }
    this.ended = new Promise((resolve) => {
      this.end = resolve
    })
    const jobControl = streams.terminal && this.makeTerminal(root, streams, streams.terminal)
    const terminal = jobControl?.terminal ?? '/dev/null'
    const stdin = streams.stdin === 'pipe' ? this.makeInput(streams) : streams.stdin === 'none' ? '/dev/null' : terminal
    const stdout = streams.stdout === 'pipe' ? this.makeOutput('stdout') : terminal
    const stderr =
      streams.stderr === 'pipe' ? this.makeOutput('stderr') : streams.stderr === 'stdout' ? stdout : terminal
    this.wiring = { stdio: [stdin, stdout, stderr], jobControl }
  }

  get isAttended(): boolean {
    return this.client !== undefined
  }

  /**
   * Whether the run is split into several steps. An interactive run is, once it gets input or reads single keys. A
   * command that merely prints to a terminal stays one step.
   */
  get isStepwise(): boolean {
    if (this.stepwise && this.terminal && takesKeys(this.terminal.master)) this.stepwise = 'always'
    return this.stepwise === 'always'
  }

  /** Waits for the exit of a process that was started with `wiring`. */
  follow(pid: number): Promise<Ending> {
    return new Promise((exited) => {
      this.process = { pid, exited }
      this.row.pid = statusOf(`/proc/${pid}`)?.ids[1]
      this.poll()
    })
  }

  /** Closes the supervisor's copies of the command's pipe ends. Call it once no further process will use `wiring`. */
  closeWiring(): void {
    for (const fd of this.childFds.splice(0)) closeSync(fd)
  }

  /** Collects the exit status, if the process has ended. Call it on SIGCHLD. */
  poll(): void {
    const exit = this.process && reap(this.process.pid)
    if (!exit) return
    this.process?.exited(exit)
    this.process = undefined
  }

  output({ withTape, withEnv }: { withTape?: boolean; withEnv?: boolean }): Output {
    return {
      ...this.transcript.read(),
      tape: withTape ? this.tape?.read() : undefined,
      env: withEnv ? this.env : undefined,
    }
  }

  async tail(from: number, paces = false): Promise<Tail> {
    const { backlog, row } = this
    if (paces) backlog.holdFrom(from)
    if (from === backlog.end && !row.ending) await new Promise<void>((wake) => this.readers.push(wake))
    const part = backlog.read(from)
    return { ...part, size: row.size, ending: part.bytes.length === 0 ? row.ending : undefined }
  }

  /** Adds a line of pawl's own, after all that the command has written. */
  remark(text: string): void {
    for (const source of this.sources.values()) source.drain()
    void this.emit('stderr', Buffer.from(`[pawl: ${text}]\n`))
  }

  async input(bytes: Buffer): Promise<void> {
    if (this.stepwise && bytes.length > 0) this.stepwise = 'always'
    if (bytes.length > 0) await this.stdin?.write(bytes)
    else this.stdin?.end()
  }

  /** Handles the departure of the client. A terminal stays open, as under `screen`; a piped stdin is closed. */
  detach(): void {
    if (this.client && !this.terminal) this.stdin?.end()
    this.client = undefined
    this.backlog.holdFrom(undefined)
  }

  /** Closing the terminal hangs it up, which sends its processes SIGHUP. */
  closeOutput(stream: Stream | 'terminal'): void {
    this.sources.get(stream)?.close()
    if (stream === 'terminal') this.releaseTerminal()
  }

  resize(size: TerminalSize): void {
    if (!this.terminal) return
    resizeTerminal(this.terminal.master, size.rows, size.columns)
    this.screen?.resize(size)
    this.row.size = this.screen?.size
    if (this.row.size) this.tape?.add(Buffer.alloc(0), this.row.size)
    this.wakeReaders()
  }

  signal(signal: number, leaderOnly = false): void {
    const { terminal } = this
    const pid = this.process?.pid
    if (pid === undefined) return
    if (terminal?.suspended) {
      terminal.suspended = false
      void terminal.orders.write(Buffer.from('\n'))
      if (signal === SIGCONT) return
    }
    const group = (terminal && foregroundGroup(terminal.master)) ?? pid
    // Without a terminal the group has no parent in its session, and the kernel would ignore SIGTSTP.
    const forced = signal === SIGTSTP && !terminal
    tolerate(['ESRCH', 'EPERM'], () => process.kill(leaderOnly ? pid : -group, forced ? SIGSTOP : signal))
    if (forced) this.client?.suspended()
  }

  /** Records the command's end. If its children still have its streams open, returns a collector for their output. */
  finish(exit: Ending): LateOutput | undefined {
    this.closeWiring()
    const open = [...this.sources.values()].filter((source) => source.drain())
    const late = open.length > 0 ? new LateOutput(open, this.env) : undefined
    const ending = { ...exit, inputTaken: this.metered?.finish(), isSilent: this.transcript.isEmpty && !this.tape }
    this.releaseTerminal()
    this.stdin?.end()
    this.stdin = undefined
    this.row.ending = ending
    this.wakeReaders()
    this.end(ending)
    return late
  }

  private releaseTerminal(): void {
    if (!this.terminal) return
    closeSync(this.terminal.slave)
    this.terminal.orders.end()
    this.terminal = undefined
  }

  private wakeReaders(): void {
    for (const wake of this.readers.splice(0)) wake()
  }

  private emit(stream: Stream, bytes: Buffer): Promise<unknown> {
    this.transcript.add(bytes)
    if (this.row.size) this.tape?.add(bytes, this.row.size)
    this.backlog.add(stream, bytes)
    this.wakeReaders()
    return Promise.all([this.screen?.write(bytes), this.client?.output(stream, bytes), this.backlog.room()])
  }

  private listen(fd: number, name: Stream | 'terminal', stream: Stream): Source {
    const source = new Source(fd, name === 'terminal' ? 'terminal' : 'pipe', (bytes) => this.emit(stream, bytes))
    this.sources.set(name, source)
    return source
  }

  private closeAfterStart(fd: number): number {
    this.childFds.push(fd)
    return fd
  }

  private makeInput({ stdinFile }: Streams): number {
    if (stdinFile !== undefined || this.client) {
      this.metered = stdinFile === undefined ? pipedInput() : copiedInput(Buffer.from(stdinFile, 'base64'))
      this.stdin = this.metered.sink
      return this.metered.fd
    }
    const { read, write } = makePipe()
    this.stdin = pipeSink(write)
    return this.closeAfterStart(read)
  }

  private makeOutput(stream: Stream): number {
    const { read, write } = makePipe()
    this.listen(read, stream, stream)
    return this.closeAfterStart(write)
  }

  private makeTerminal(
    root: BytePath,
    streams: Streams,
    size: NonNullable<Streams['terminal']>,
  ): Command['jobControl'] {
    const { master, slave: path } = openTerminal(root)
    configureTerminal(master, { relayed: !size.raw })
    resizeTerminal(master, size.rows, size.columns)
    // Held open so that the master does not fail before the command has opened it, or before its output is read.
    const slave = openSync(root + path, fs.O_RDWR | fs.O_NOCTTY)
    const source = this.listen(master, 'terminal', streams.stdout === 'terminal' ? 'stdout' : 'stderr')
    const [reports, orders] = [makePipe(), makePipe()]
    const terminal = { master, slave, orders: pipeSink(orders.write), suspended: false }
    this.terminal = terminal
    if (streams.stdin === 'terminal')
      this.stdin = terminalSink(master, () => source.isOpen && this.terminal !== undefined)
    new Source(reports.read, 'pipe', async () => {
      terminal.suspended = true
      // With no client, no shell could resume the command, so resume it here.
      if (this.client) this.client.suspended()
      else this.signal(SIGCONT)
    })
    // While a client is attached, its real terminal answers the program's queries, and the headless one must not.
    if (size.raw) this.screen = new HeadlessScreen(size, (answer) => void (this.client || this.stdin?.write(answer)))
    this.row.size = this.screen?.size
    this.tape = this.row.size && new TerminalRecording(this.row.size)
    return { terminal: path, report: this.closeAfterStart(reports.write), order: this.closeAfterStart(orders.read) }
  }
}
