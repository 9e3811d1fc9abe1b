// A terminal with no display. It keeps what a real one would show, and answers programs' queries as a real one would.
import { createRequire } from 'node:module'
import type { SerializeAddon } from '@xterm/addon-serialize'
import type { Terminal } from '@xterm/headless'
import { SCROLLBACK_LINES } from '../model/limits.ts'
import type { Screen } from '../protocol/live.ts'
import type { TerminalSize } from '../protocol/run.ts'

const ESC = '\x1b'
/** The start of a control sequence, or of a character, whose end has not come yet. */
const UNFINISHED = new RegExp(
  `(?:${ESC}(?:\\[[ -?]*|[\\]P][^\x07${ESC}]*${ESC}?|[ -/]*)|[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$`,
)
const LONGEST_SEQUENCE = 1024
/** Modes that the serializer leaves out, each with its state after a reset: the cursor, and the mouse's encoding. */
const OTHER_MODES: [number, boolean][] = [
  [25, true],
  [1006, false],
]

/** Loads xterm on demand, because most workspaces never have a terminal. */
export function loadTerminal(): {
  headless: typeof import('@xterm/headless')
  addon: typeof import('@xterm/addon-serialize')
} {
  const load = createRequire(import.meta.url)
  return { headless: load('@xterm/headless'), addon: load('@xterm/addon-serialize') }
}

export class HeadlessScreen {
  private readonly terminal: Terminal
  private readonly serializer: SerializeAddon
  private readonly modes = new Map(OTHER_MODES)
  private unfinished: Buffer = Buffer.alloc(0)
  private parsed = 0

  constructor(size: TerminalSize, answer: (bytes: Buffer) => void) {
    const { headless, addon } = loadTerminal()
    this.terminal = new headless.Terminal({ scrollback: SCROLLBACK_LINES, allowProposedApi: true, logLevel: 'off' })
    this.serializer = new addon.SerializeAddon()
    this.terminal.loadAddon(this.serializer)
    this.terminal.onData((text) => answer(Buffer.from(text)))
    for (const final of ['h', 'l']) {
      this.terminal.parser.registerCsiHandler({ prefix: '?', final }, (modes) => {
        for (const mode of modes)
          if (typeof mode === 'number' && this.modes.has(mode)) this.modes.set(mode, final === 'h')
        return false
      })
    }
    this.resize(size)
  }

  get size(): TerminalSize {
    return { rows: this.terminal.rows, columns: this.terminal.cols }
  }

  /**
   * Feeds output to the terminal. An unfinished sequence is held back, so that a client can draw the screen and
   * continue with the raw output from its `offset`.
   */
  write(bytes: Buffer): Promise<void> {
    const all = this.unfinished.length > 0 ? Buffer.concat([this.unfinished, bytes]) : bytes
    const whole = all.length - (UNFINISHED.exec(all.subarray(-LONGEST_SEQUENCE).toString('latin1'))?.[0].length ?? 0)
    this.unfinished = all.subarray(whole)
    return new Promise((done) =>
      this.terminal.write(all.subarray(0, whole), () => {
        this.parsed += whole
        done()
      }),
    )
  }

  /** Uses 80 by 24 in place of 0, which a terminal reports when it does not know its size. */
  resize({ rows, columns }: TerminalSize): void {
    this.terminal.resize(Math.min(columns || 80, 1000), Math.min(rows || 24, 1000))
  }

  read(): Promise<Screen> {
    return new Promise((resolve) => this.terminal.write('', () => resolve(this.snapshot())))
  }

  private snapshot(): Screen {
    const { active } = this.terminal.buffer
    const { rows, columns } = this.size
    const lines = Array.from({ length: rows }, (_, row) => active.getLine(active.baseY + row)?.translateToString(true))
    const modes = [...this.modes].map(([mode, isSet]) => `${ESC}[?${mode}${isSet ? 'h' : 'l'}`)
    return {
      rows,
      columns,
      offset: this.parsed,
      text: lines
        .map((line = '') => line.trimEnd())
        .join('\n')
        .trimEnd(),
      cursor: { row: active.cursorY, column: active.cursorX },
      ansi: this.serializer.serialize() + modes.join(''),
    }
  }
}
