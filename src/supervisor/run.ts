import { closeSync, constants as fs, openSync } from 'node:fs'
import { constants as os } from 'node:os'
import { makePipe, reap } from '../linux/spawn.ts'
import { configureTerminal, foregroundGroup, openTerminal, resizeTerminal } from '../linux/terminal.ts'
import { tolerate } from '../model/errors.ts'
import type { BytePath } from '../model/paths.ts'
import type { Stream, Streams, TerminalSize } from '../protocol/api.ts'
import type { Ending } from '../protocol/supervisor.ts'
import type { Command } from './keeper/command.ts'
import { pipeSink, type Sink, Source, terminalSink } from './streams.ts'
import { Transcript } from './transcript.ts'

const { SIGCONT, SIGSTOP, SIGTSTP } = os.signals

export interface Audience {
  output(stream: Stream, bytes: Buffer): Promise<unknown>
  suspended(): void
}

/** One command, from its streams being made until its ending is collected. */
export class Run {
  readonly transcript = new Transcript()
  readonly ended: Promise<Ending>
  ending: Ending | undefined
  /** What the command is to be given. */
  readonly wiring: Pick<Command, 'stdio' | 'jobControl'>
  private readonly audience: Audience
  private readonly sources = new Map<Stream | 'terminal', Source>()
  /** The command's ends of the pipes, which are closed here once it has them. */
  private readonly lent: number[] = []
  private stdin: Sink | undefined
  private terminal: { master: number; slave: number; orders: Sink; suspended: boolean } | undefined
  private pid: number | undefined
  private end: (ending: Ending) => void = () => undefined

  constructor(root: BytePath, streams: Streams, audience: Audience) {
    this.audience = audience
    this.ended = new Promise((resolve) => {
      this.end = resolve
    })
    const jobControl = streams.terminal && this.makeTerminal(root, streams, streams.terminal)
    const terminal = jobControl?.terminal ?? '/dev/null'
    const stdin = streams.stdin === 'pipe' ? this.makeInput() : streams.stdin === 'none' ? '/dev/null' : terminal
    const stdout = streams.stdout === 'pipe' ? this.makeOutput('stdout') : terminal
    const stderr =
      streams.stderr === 'pipe' ? this.makeOutput('stderr') : streams.stderr === 'stdout' ? stdout : terminal
    this.wiring = { stdio: [stdin, stdout, stderr], jobControl }
  }

  started(outcome: { pid: number } | Ending): void {
    for (const fd of this.lent.splice(0)) closeSync(fd)
    if (!('pid' in outcome)) {
      this.finish(outcome)
      return
    }
    this.pid = outcome.pid
    this.poll()
  }

  /** Call when some child has changed state. */
  poll(): void {
    const exit = this.pid === undefined ? undefined : reap(this.pid)
    if (exit) this.finish(exit)
  }

  async input(bytes: Buffer): Promise<void> {
    if (bytes.length > 0) await this.stdin?.write(bytes)
    else this.stdin?.end()
  }

  /** Nobody is left to type. A terminal stays open, as under `screen`; a pipe ends. */
  abandon(): void {
    if (!this.terminal) this.stdin?.end()
  }

  closeOutput(stream: Stream): void {
    this.sources.get(stream)?.close()
  }

  resize({ rows, columns }: TerminalSize): void {
    if (this.terminal) resizeTerminal(this.terminal.master, rows, columns)
  }

  signal(signal: number): void {
    const { pid, terminal } = this
    if (pid === undefined) return
    if (terminal?.suspended) {
      terminal.suspended = false
      void terminal.orders.write(Buffer.from('\n'))
      if (signal === SIGCONT) return
    }
    const group = (terminal && foregroundGroup(terminal.master)) ?? pid
    // Without a terminal the group has no parent in its session, and the kernel would ignore SIGTSTP.
    const forced = signal === SIGTSTP && !terminal
    tolerate(['ESRCH', 'EPERM'], () => process.kill(-group, forced ? SIGSTOP : signal))
    if (forced) this.audience.suspended()
  }

  private finish(ending: Ending): void {
    this.pid = undefined
    for (const source of this.sources.values()) source.finish()
    if (this.terminal) {
      closeSync(this.terminal.slave)
      this.terminal.orders.end()
    }
    this.terminal = undefined
    this.stdin?.end()
    this.stdin = undefined
    this.ending = ending
    this.end(ending)
  }

  private listen(fd: number, name: Stream | 'terminal', stream: Stream): Source {
    const source = new Source(fd, name === 'terminal' ? 'terminal' : 'pipe', (bytes) => {
      this.transcript.add(bytes)
      return this.audience.output(stream, bytes)
    })
    this.sources.set(name, source)
    return source
  }

  private lend(fd: number): number {
    this.lent.push(fd)
    return fd
  }

  private makeInput(): number {
    const { read, write } = makePipe()
    this.stdin = pipeSink(write)
    return this.lend(read)
  }

  private makeOutput(stream: Stream): number {
    const { read, write } = makePipe()
    this.listen(read, stream, stream)
    return this.lend(write)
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
      this.audience.suspended()
    })
    return { terminal: path, report: this.lend(reports.write), order: this.lend(orders.read) }
  }
}
