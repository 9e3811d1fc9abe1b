// Notices a guest that has panicked or hangs, and a QEMU that has gone.
import { existsSync } from 'node:fs'
import { oneLine } from '../../../model/text.ts'
import { PORTS } from '../../../protocol/guest.ts'
import { loggedUnlessGone } from '../../../store/index.ts'
import { CONSOLE } from './hardware.ts'
import type { Qemu } from './qemu.ts'

const BEAT_MS = 1000
/**
 * How many heartbeats may go unanswered. Counting beats, not seconds, keeps a busy daemon or a sleeping host from
 * looking like a hung guest.
 */
const BEATS_MISSED = { running: 20, excused: 600 }

/** Sends heartbeats to a guest. A separate program echoes them, because the supervisor can be busy for long. */
export class Watchdog {
  private patience = BEATS_MISSED.running
  private readonly qemu: Qemu
  private readonly timer: NodeJS.Timeout
  private onFailure: ((why: string) => void) | undefined
  private missed = 0
  private beat: (() => void) | undefined
  private isOutOfRoom = false

  /** `onFailure` is called at most once. */
  constructor(qemu: Qemu, onFailure: (why: string) => void) {
    this.qemu = qemu
    this.onFailure = onFailure
    this.timer = setInterval(() => this.tick(), BEAT_MS).unref()
    void qemu.closed.then(() => this.fail(qemu.lastWords()))
    qemu.events.on('SHUTDOWN', () => void this.explainEnd())
    qemu.events.on('BLOCK_IO_ERROR', ({ nospace }: { nospace?: boolean }) => (this.isOutOfRoom ||= nospace === true))
    qemu.port(PORTS.pulse).then((port) => {
      port.on('data', () => (this.missed = 0))
      this.beat = () => port.write('.')
    }, loggedUnlessGone('could not connect to the pulse of a guest'))
  }

  /** Suspends the heartbeats and allows a much longer silence, while the daemon itself has stopped the guest. */
  excuse(isExcused: boolean): void {
    this.patience = isExcused ? BEATS_MISSED.excused : BEATS_MISSED.running
    this.missed = 0
  }

  stop(): void {
    clearInterval(this.timer)
    this.onFailure = undefined
  }

  async explainEnd(): Promise<void> {
    this.fail(`the guest ${await lastWordsOf(this.qemu)}`)
  }

  private tick(): void {
    if (!existsSync(this.qemu.directory)) this.fail('its directory was deleted')
    const { isOutOfRoom } = this
    const hung = `the guest hung, and gave no sign for ${(this.patience * BEAT_MS) / 1000} seconds`
    if (++this.missed > this.patience) this.fail(isOutOfRoom ? "the host's disk is full" : hung)
    if (this.patience === BEATS_MISSED.excused) return
    this.beat?.()
    // QEMU stops the guest at a write that finds no room, and tries it again when told to go on.
    this.isOutOfRoom = false
    if (isOutOfRoom) this.qemu.run('cont').catch(loggedUnlessGone('could not resume a guest after a full disk'))
  }

  private fail(why: string): void {
    const { onFailure } = this
    this.stop()
    onFailure?.(why)
  }
}

/** Reads from the console why a guest ended, as words that follow "the guest …". */
export async function lastWordsOf(qemu: Qemu): Promise<string> {
  // If QEMU has gone, so has its console. The caller reports the guest's end in either case.
  const encoded = await qemu
    .run<string>('ringbuf-read', { device: CONSOLE, size: 32_768, format: 'base64' })
    .catch(() => '')
  const text = Buffer.from(encoded, 'base64').toString()
  const [own, panic] = [
    /^(the supervisor failed: .*)/m.exec(text)?.[1],
    /Kernel panic - not syncing: (.*)/.exec(text)?.[1],
  ]
  if (own) return `stopped, as ${oneLine(own, 200)}`
  if (panic && /memory/.test(panic)) return 'ran out of memory, and its kernel panicked'
  if (panic) return `kernel panicked (${oneLine(panic, 200)})`
  const last = text.trimEnd().split('\n').at(-1)
  return `stopped by itself${last ? ` (${oneLine(last, 200)})` : ''}`
}
