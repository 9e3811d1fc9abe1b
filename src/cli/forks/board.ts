// Shows several attempts at once on stderr. Each line of output begins with the name of its fork, and on a terminal a
// status line for each fork stays below the output.

import { isatty } from 'node:tty'
import { oneLine, plainOutput } from '../../model/text.ts'
import { formatSeconds } from '../../model/units.ts'
import { colorsFor, write } from '../output.ts'
import { terminalSize } from '../run/stdio.ts'

const REDRAW_MS = 200
/** Output without a line break is printed once it is this long. */
const LONGEST_LINE = 16_384
const PAINTS = ['cyan', 'magenta', 'blue', 'yellow'] as const

interface Status {
  text: string
  startedAt: number
  endedAt?: number | undefined
}

export class Board {
  private readonly statuses: Map<string, Status>
  private readonly labels: Map<string, string>
  private readonly isQuiet: boolean
  private readonly timer: NodeJS.Timeout | undefined
  private question: string[] = []
  /** How many rows of the terminal the next write must erase. */
  private drawn = 0

  /** A quiet board shows only warnings and questions. */
  constructor(names: string[], isQuiet: boolean) {
    const [colors, width] = [colorsFor(2), Math.max(...names.map(({ length }) => length))]
    this.labels = new Map(
      names.map((name, at) => [name, colors[PAINTS[at % PAINTS.length] ?? 'cyan'](name.padEnd(width))]),
    )
    this.statuses = new Map(names.map((name) => [name, { text: 'starting', startedAt: performance.now() }]))
    this.isQuiet = isQuiet
    const isLive = isatty(2) && process.env.TERM !== 'dumb' && !isQuiet
    this.timer = isLive ? setInterval(() => this.draw([]), REDRAW_MS) : undefined
  }

  /** Prints lines that are already safe for a terminal. */
  say(name: string, lines: string[]): void {
    if (!this.isQuiet) this.warn(name, lines)
  }

  /** Like `say`, but even a quiet board prints these. */
  warn(name: string, lines: string[]): void {
    if (lines.length > 0) this.draw(lines.map((line) => `${this.labels.get(name)} | ${line}`))
  }

  /** Returns a writer for one stream of a command. It prints whole lines, without the command's control sequences. */
  outputOf(name: string): { write(bytes: Buffer): void; end(): void } {
    const decoder = new TextDecoder()
    let rest = ''
    const flush = (end: number): void => {
      if (end > 0) this.say(name, plainOutput(rest.slice(0, end)).replace(/\n$/, '').split('\n'))
      rest = rest.slice(end)
    }
    return {
      write: (bytes) => {
        rest += decoder.decode(bytes, { stream: true })
        flush(rest.lastIndexOf('\n') + 1)
        if (rest.length > LONGEST_LINE) flush(rest.length)
      },
      end: () => {
        rest += decoder.decode()
        flush(rest.length)
      },
    }
  }

  /** Sets what a fork's status line says. Once it `isOver`, its clock stops and the line stays as it is. */
  setStatus(name: string, text: string, isOver = false): void {
    const status = this.statuses.get(name)
    if (status && status.endedAt === undefined)
      Object.assign(status, { text, endedAt: isOver ? performance.now() : undefined })
  }

  /** Shows a question until the next call. No lines take it away. */
  ask(lines: string[]): void {
    this.question = this.timer ? lines : []
    this.draw(this.timer ? [] : lines)
  }

  close(): void {
    clearInterval(this.timer)
    write(2, this.erasure())
    this.drawn = 0
    this.statuses.clear()
  }

  private draw(above: string[]): void {
    const below = this.timer ? [...this.statusLines(), ...this.question] : []
    write(2, this.erasure() + [...above, ...below].map((line) => `${line}\n`).join(''))
    const { columns } = terminalSize()
    this.drawn = below.reduce((rows, line) => rows + Math.max(1, Math.ceil(plainOutput(line).length / columns)), 0)
  }

  private erasure(): string {
    return this.drawn > 0 ? `\x1b[${this.drawn}F\x1b[J` : ''
  }

  /** The lines must fit on the screen, because what has scrolled off cannot be erased. */
  private statusLines(): string[] {
    const [colors, { rows, columns }] = [colorsFor(2), terminalSize()]
    const room = Math.max(1, Math.floor((rows - this.question.length) / 2))
    const all = [...this.statuses]
    const shown = all.length > room ? all.filter(([, { endedAt }]) => endedAt === undefined).slice(0, room) : all
    const lines = shown.map(([name, { text, startedAt, endedAt = performance.now() }]) => {
      const start = `${this.labels.get(name)}  ${colors.dim(formatSeconds((endedAt - startedAt) / 1000).padStart(6))}  `
      // Any character but ASCII may take two columns.
      const free = Math.max(1, columns - plainOutput(start).length - 2)
      return start + oneLine(text, /[^ -~]/.test(text) ? Math.ceil(free / 2) : free)
    })
    const ended = all.filter(([, { endedAt }]) => endedAt !== undefined).length
    return all.length > 0 ? [colors.dim(`${ended} of ${all.length} ended`), ...lines] : []
  }
}
