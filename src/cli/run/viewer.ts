// Shows the output of a background command or a named terminal, and passes the user's keys to it.
import { isatty } from 'node:tty'
import type { Attachment } from '../../client/attachment.ts'
import { count } from '../../model/units.ts'
import { colorsFor, say, warn, write } from '../output.ts'
import { setRaw, terminalSize } from './stdio.ts'

const DETACH_KEY = 0x1d
const ESC = '\x1b['
const CLEAR = `${ESC}0m${ESC}H${ESC}2J`
/** Leaves the alternate screen, and turns off the modes that a full-screen program may have turned on. */
const TIDY = `\x1b7${ESC}?1047l${ESC}r\x1b8${ESC}0m${ESC}?25h${ESC}?1l\x1b>${[1000, 1002, 1003, 1004, 1006, 2004].map((mode) => `${ESC}?${mode}l`).join('')}`

/**
 * Shows an attachment, and returns the command's exit status, or 0 after detaching. Keys are passed on only with
 * `typing`.
 */
export async function view(attachment: Attachment, typing: boolean): Promise<number> {
  const isInteractive = isatty(0) && isatty(1)
  const ignore = (): void => undefined
  const resize = (): void => void attachment.resize(terminalSize()).catch(ignore)
  let hasScreen = false
  const takeKeys = (): void => {
    say(colorsFor(2).dim('Ctrl-] detaches'))
    setRaw(true)
    if (typing) process.on('SIGWINCH', () => setImmediate(resize))
    if (typing) resize()
    process.stdin.on('data', (keys: Buffer) => {
      const end = keys.indexOf(DETACH_KEY)
      const sent = typing ? attachment.write(end < 0 ? keys : keys.subarray(0, end)).catch(ignore) : Promise.resolve()
      if (end >= 0) void sent.then(() => attachment.close())
    })
  }
  try {
    for await (const event of attachment) {
      if (event.type === 'exit') return event.exitCode ?? 125
      if (event.type === 'output') write(event.stream === 'stdout' ? 1 : 2, event.bytes as Buffer)
      if (event.type === 'gap' && !hasScreen)
        warn({ message: `${count(event.to - event.from, 'byte')} of output are no longer held` })
      if (event.type !== 'screen') continue
      if (isInteractive && !hasScreen) takeKeys()
      hasScreen = true
      // Push what is on the screen into the scrollback first, so that clearing does not lose it.
      write(1, isatty(1) ? `${'\r\n'.repeat(terminalSize().rows)}${CLEAR}${event.ansi}` : `${event.text}\n`)
    }
    return 0
  } finally {
    if (hasScreen && isatty(1)) write(1, `${TIDY}\r\n`)
    if (hasScreen && isInteractive) setRaw(false)
  }
}
