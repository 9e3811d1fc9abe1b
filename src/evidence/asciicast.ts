// Converts a terminal's recording to asciicast v2, the format that `asciinema play` reads.
import { StringDecoder } from 'node:string_decoder'
import type { RecordedOutput } from '../protocol/supervisor.ts'
import type { Redactor } from './redactor.ts'

const MARK = 4
/** Players shorten any longer pause to this. */
const IDLE_SECONDS = 2
const GAP = '\r\n[pawl: part of the recording was cut here]\r\n'

export function toAsciicast(
  { text, marks, gapAt }: RecordedOutput,
  { at, title, redactor }: { at: string; title: string; redactor: Redactor },
): { cast: string; seconds: number } {
  const stretches: { time: number; start: number; end: number; size: string }[] = []
  for (let mark = 0, start = 0; mark + MARK <= marks.length; mark += MARK) {
    const [ms = 0, length = 0, rows, columns] = marks.slice(mark, mark + MARK)
    stretches.push({ time: ms / 1000, start, end: start + length, size: `${columns}x${rows}` })
    start += length
  }
  // Redact the recording as a whole, because a secret may have been written or typed in pieces.
  const gap = gapAt === undefined ? undefined : stretches[gapAt]
  const bytes = redactor.bytes(Buffer.from(text, 'latin1'), gap && [gap.start])
  const [, , height = 24, width = 80] = marks
  const timestamp = Math.floor(Date.parse(at) / 1000)
  const lines: unknown[] = [{ version: 2, width, height, timestamp, idle_time_limit: IDLE_SECONDS, title }]
  const decoder = new StringDecoder()
  for (const [index, stretch] of stretches.entries()) {
    const { time, start, end, size } = stretch
    if (stretch === gap) lines.push([time, 'o', GAP])
    if (size !== (stretches[index - 1] ?? stretch).size) lines.push([time, 'r', size])
    const shown = decoder.write(bytes.subarray(start, end))
    if (shown) lines.push([time, 'o', shown])
  }
  return { cast: lines.map((line) => `${JSON.stringify(line)}\n`).join(''), seconds: stretches.at(-1)?.time ?? 0 }
}
