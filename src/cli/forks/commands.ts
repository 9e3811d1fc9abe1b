// Runs commands in several forks at once, and shares this process's input, signals and terminal among them.

import { PassThrough, type Readable } from 'node:stream'
import { RunChannel } from '../../client/run.ts'
import type { Workspace } from '../../client/workspace.ts'
import { PawlError } from '../../model/errors.ts'
import type { Notice, Question } from '../../protocol/api.ts'
import { relay } from '../../protocol/relay.ts'
import type { RunRequest, RunResult } from '../../protocol/run.ts'
import { connection } from '../context.ts'
import { Prompt } from '../prompt.ts'
import { openInBrowser } from '../run/browser.ts'
import { LINUX_SIGNALS } from '../run/signals.ts'
import { describeStreams, isForeground } from '../run/stdio.ts'
import type { Board } from './board.ts'

const INTERRUPTING = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const
type Interruption = (typeof INTERRUPTING)[number]

interface Running {
  channel: RunChannel
  hasStarted: boolean
  waiting: Question[]
}

export interface Listeners {
  started(step: number): void
  notices(notices: Notice[]): void
}

export class SideBySide {
  /** The first signal that asked this process to end. No command starts after it. */
  interruption: Interruption | undefined
  private readonly running = new Set<Running>()
  private readonly streams = describeStreams()
  private readonly board: Board
  private readonly prompt: Prompt

  constructor(board: Board) {
    this.board = board
    const press = (bytes: Buffer): void => this.prompt.press(bytes)
    this.prompt = new Prompt({
      take: () => void process.stdin.setRawMode(true).on('data', press).resume(),
      show: (lines) => board.ask(lines),
      giveBack: () => {
        process.stdin.setRawMode(false).off('data', press).pause()
        board.ask([])
      },
      interrupt: () => this.interrupt('SIGINT'),
    })
    for (const name of INTERRUPTING) process.on(name, this.interrupt)
  }

  /** Returns a copy of this process's input, if that is a pipe or a file. Take all copies before any `await`. */
  copyOfInput(): Readable | undefined {
    if (this.streams.stdin !== 'pipe') return undefined
    const copy = new PassThrough()
    // Node stops piping into a copy that is destroyed, so a command that has ended does not hold up the others.
    return process.stdin
      .setMaxListeners(0)
      .once('error', () => copy.end())
      .pipe(copy)
  }

  async run(
    fork: Workspace,
    request: Omit<RunRequest, 'streams' | 'interactive'>,
    listeners: Listeners,
    input?: Readable,
  ): Promise<RunResult> {
    const output = { stdout: this.board.outputOf(fork.name), stderr: this.board.outputOf(fork.name) }
    const channel = await RunChannel.open(connection(), fork.id, {
      started: ({ step, notices }) => {
        own.hasStarted = true
        listeners.started(step)
        listeners.notices(notices)
        const send = (bytes: Buffer): Promise<unknown> => channel.tell('input', { bytes })
        if (input?.readableEnded) void send(Buffer.alloc(0))
        else if (input)
          relay(
            input.on('end', () => send(Buffer.alloc(0))),
            send,
          )
      },
      output: ({ stream, bytes }) => output[stream].write(bytes),
      notices: ({ notices }) => listeners.notices(notices),
      questions: ({ waiting }) => {
        own.waiting = waiting
        void this.showQuestions()
      },
      browse: ({ url }) => openInBrowser(url),
      suspended: () => undefined,
      exited: () => undefined,
    })
    const own: Running = { channel, hasStarted: false, waiting: [] }
    this.running.add(own)
    const { stdin, stderr } = this.streams
    try {
      if (this.interruption) channel.close()
      return await channel.call('run', {
        ...request,
        streams: { stdin: input ? 'pipe' : 'none', stdout: 'pipe', stderr: 'pipe' },
        interactive: !request.unattended && stdin === 'terminal' && stderr === 'terminal' && isForeground(),
      })
    } catch (error) {
      if (!this.interruption || own.hasStarted) throw error
      throw new PawlError('aborted', 'interrupted before the command started', { cause: error })
    } finally {
      channel.close()
      this.running.delete(own)
      for (const stream of Object.values(output)) stream.end()
      await this.showQuestions()
    }
  }

  close(): void {
    for (const name of INTERRUPTING) process.off(name, this.interrupt)
  }

  /** Passes the first signal on to every command. A second one kills them. */
  private readonly interrupt = (name: Interruption): void => {
    for (const { channel, hasStarted } of this.running) {
      if (hasStarted && !this.interruption) void channel.tell('signal', { signal: LINUX_SIGNALS[name] })
      else void channel.tell('kill', {})
      // If the command has not started yet, closing the channel is what keeps it from starting.
      if (!hasStarted) setImmediate(() => channel.close())
    }
    this.interruption ??= name
  }

  private showQuestions(): Promise<void> {
    // Oldest first, so that a new question never replaces the one that is being read.
    const all = [...this.running].flatMap(({ waiting }) => waiting).sort((a, b) => a.id - b.id)
    return this.prompt.update(isForeground() ? all : [])
  }
}
