// Shares a terminal between a command and pawl's questions.
import { isatty } from 'node:tty'
import { write } from '../output.ts'

const ESC = '\x1b['
const SWITCH = new RegExp(`${ESC.replace('[', '\\[')}\\?(?:\\d+;)*(1049|1047|47|25)(?:;\\d+)*([hl])`, 'g')
const LONGEST_SEQUENCE = 24

export class Stage {
  private readonly ownsScreen: boolean
  private readonly fd = isatty(2) ? 2 : 1
  private isFullScreen = false
  private hidesCursor = false
  private tail = ''
  private resume: (() => void) | undefined
  private paused: Promise<void> | undefined

  /** Without `ownsScreen` other programs write to the terminal too, so a question is printed among their lines. */
  constructor(ownsScreen: boolean) {
    this.ownsScreen = ownsScreen
  }

  /** Hands the command's output to `emit`: at once, or when the question is over. */
  pass(bytes: Buffer, emit: () => Promise<void>): Promise<void> {
    if (this.paused) return this.paused.then(() => this.pass(bytes, emit))
    if (this.ownsScreen) this.followModes(bytes)
    return emit()
  }

  private followModes(bytes: Buffer): void {
    const text = this.tail + bytes.toString('latin1')
    for (const [, mode, state] of text.matchAll(SWITCH)) {
      if (mode === '25') this.hidesCursor = state === 'l'
      else this.isFullScreen = state === 'h'
    }
    this.tail = text.slice(-LONGEST_SEQUENCE)
  }

  /** `drained` settles when what has passed is on the screen. */
  async take(drained: () => Promise<unknown>): Promise<void> {
    if (!this.ownsScreen) return
    this.paused = new Promise((resolve) => {
      this.resume = resolve
    })
    await drained()
    // The terminal keeps the main screen while the other is shown. A program that is on the other must draw it again.
    write(this.fd, this.isFullScreen ? '\x1b7' : `${ESC}?1049h`)
  }

  show(lines: string[]): void {
    if (this.paused) write(this.fd, `${ESC}0m\x1b(B${ESC}?25l${ESC}2J${ESC}H${lines.join('\r\n')}\r\n`)
    else write(this.fd, `${lines.join('\r\n')}\r\n`)
  }

  /** True if the command has to draw its screen again. */
  giveBack(): boolean {
    if (!this.paused) return false
    write(this.fd, `${this.isFullScreen ? `${ESC}2J\x1b8` : `${ESC}?1049l`}${this.hidesCursor ? '' : `${ESC}?25h`}`)
    this.paused = undefined
    this.resume?.()
    return this.isFullScreen
  }
}
