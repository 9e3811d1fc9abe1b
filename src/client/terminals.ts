import type { Notice } from '../protocol/api.ts'
import type { Screen, TerminalInfo } from '../protocol/live.ts'
import type { TerminalSize } from '../protocol/run.ts'
import { Attachment } from './attachment.ts'
import { segment } from './connection.ts'
import type { LaunchOptions, Link } from './link.ts'

export class Terminals {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  /**
   * Opens a named terminal, and returns as soon as its command has started. By default it runs a shell, on 24 rows of
   * 80 columns.
   */
  async open(
    name: string,
    command?: string[],
    options: LaunchOptions & Partial<TerminalSize> = {},
  ): Promise<Terminal & { step: number; notices: Notice[] }> {
    const body = { name, command, rows: options.rows, columns: options.columns, ...this.#link.launching(options) }
    const { step, notices } = await this.#link.post('terminals', body)
    return Object.assign(this.get(name), { step, notices })
  }

  /** Returns a handle on a terminal, without checking that it exists. If it does not, the handle's methods fail. */
  get(name: string): Terminal {
    return new Terminal(this.#link, name)
  }

  /** Lists the terminals. A terminal whose command has ended stays listed until it is closed or its name is reused. */
  list(): Promise<TerminalInfo[]> {
    return this.#link.get('terminals')
  }
}

export class Terminal {
  readonly name: string
  readonly #link: Link
  readonly #path: `terminals/${string}`

  constructor(link: Link, name: string) {
    this.name = name
    this.#link = link
    this.#path = `terminals/${segment('terminal', name)}`
  }

  /** Types the text, and Enter. */
  send(text: string): Promise<void> {
    return this.write(`${text}\r`)
  }

  /** Types exactly this text, without Enter. Ctrl-C is `\x03`. */
  async write(text: string): Promise<void> {
    await this.#link.post(`${this.#path}/input`, { text })
  }

  /** Returns what the terminal shows now, without waking the workspace. */
  screen(): Promise<Screen> {
    return this.#link.get(`${this.#path}/screen`)
  }

  async resize({ rows, columns }: TerminalSize): Promise<void> {
    await this.#link.post(`${this.#path}/resize`, { rows, columns })
  }

  /** Attaches to the terminal. Without `offset`, the first event is the current screen. */
  attach(options: { offset?: number } = {}): Promise<Attachment> {
    return Attachment.open(this.#link, this.#path, options.offset)
  }

  /** Closes the terminal, and ends its processes. */
  async close(): Promise<void> {
    await this.#link.delete(this.#path)
  }
}
