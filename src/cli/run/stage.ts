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

  /** Passes the command's output to `emit`. While a question is on the screen, the output waits. */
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

  /**
   * Pauses the command's output, and takes the screen for a question. `drained` resolves when the output that was
   * already passed on has been written.
   */
  async take(drained: () => Promise<unknown>): Promise<void> {
    if (!this.ownsScreen) return
    this.paused = new Promise((resolve) => {
      this.resume = resolve
    })
    await drained()
    // Ask on the alternate screen, so that the terminal preserves the main one. If the program is already on the
    // alternate screen, only its cursor is saved, and it must redraw afterwards.
    write(this.fd, this.isFullScreen ? '\x1b7' : `${ESC}?1049h`)
  }

  show(lines: string[]): void {
    if (this.paused) write(this.fd, `${ESC}0m\x1b(B${ESC}?25l${ESC}2J${ESC}H${lines.join('\r\n')}\r\n`)
    else write(this.fd, `${lines.join('\r\n')}\r\n`)
  }

  /** Prints lines among the command's output. Returns false if they would spoil a full-screen program or a question. */
  interject(lines: string[]): boolean {
    if (this.isFullScreen || this.paused) return false
    const text = `${lines.join('\n')}\n`
    write(2, this.ownsScreen && isatty(2) ? text.replaceAll('\n', '\r\n') : text)
    return true
  }

  /** Returns the screen to the command. The result is true if the command has to redraw it. */
  giveBack(): boolean {
    if (!this.paused) return false
    write(this.fd, `${this.isFullScreen ? `${ESC}2J\x1b8` : `${ESC}?1049l`}${this.hidesCursor ? '' : `${ESC}?25h`}`)
    this.paused = undefined
    this.resume?.()
    return this.isFullScreen
  }
}
