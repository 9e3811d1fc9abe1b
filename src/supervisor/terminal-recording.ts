import { MiB } from '../model/units.ts'
import type { TerminalSize } from '../protocol/run.ts'
import type { RecordedOutput } from '../protocol/supervisor.ts'

const KEPT_AT_EACH_END = 2 * MiB
/** Output that arrives within one display frame is recorded as one stretch. */
const FRAME_MS = 16
const LONGEST_STRETCH = 0.25 * MiB
/** The bytes that a stretch counts for, beside its text. */
const OVERHEAD = 32

interface Segment extends TerminalSize {
  at: number
  text: string
}

/** A terminal's output with its times and sizes. Of a long recording, only the start and the end are kept. */
export class TerminalRecording {
  private readonly began = performance.now()
  private readonly stretches: Segment[]
  private weight = 0
  /** How many stretches belong to the start that is kept. Undefined until that part is full. */
  private first: number | undefined
  private hasGap = false

  constructor(size: TerminalSize) {
    this.stretches = [{ ...size, at: 0, text: '' }]
  }

  add(bytes: Buffer, size: TerminalSize): void {
    const [last, at, text] = [
      this.stretches.at(-1),
      Math.round(performance.now() - this.began),
      bytes.toString('latin1'),
    ]
    const isSameFrame =
      last &&
      at - last.at < FRAME_MS &&
      last.text.length < LONGEST_STRETCH &&
      last.rows === size.rows &&
      last.columns === size.columns
    if (isSameFrame) last.text += text
    else this.stretches.push({ ...size, at, text })
    this.weight += text.length + (isSameFrame ? 0 : OVERHEAD)
    if (this.first === undefined && this.weight > KEPT_AT_EACH_END) this.first = this.stretches.length
    if (this.weight > 3 * KEPT_AT_EACH_END) this.trim()
  }

  read(): RecordedOutput {
    const { stretches } = this
    return {
      text: stretches.map(({ text }) => text).join(''),
      marks: stretches.flatMap(({ at, text, rows, columns }) => [at, text.length, rows, columns]),
      gapAt: this.hasGap ? this.first : undefined,
    }
  }

  private trim(): void {
    const { stretches, first = 0 } = this
    let end = first
    while (this.weight > 2 * KEPT_AT_EACH_END && end < stretches.length - 1)
      this.weight -= (stretches[end++]?.text.length ?? 0) + OVERHEAD
    stretches.splice(first, end - first)
    this.hasGap = true
  }
}
