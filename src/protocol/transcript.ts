// Shortens output and text that are too long to store. Both ends are kept, with a line that says what is missing.
import { count, KiB } from '../model/units.ts'

/** A command's output as it is stored. Of a long output, only the start and the end are kept. */
export class Transcript {
  private readonly head: Buffer[] = []
  private readonly tail: Buffer[] = []
  private tailBytes = 0
  private total = 0
  private readonly keptAtEachEnd: number

  constructor(mostBytes = 1024 * KiB) {
    this.keptAtEachEnd = mostBytes / 2
  }

  get isEmpty(): boolean {
    return this.total === 0
  }

  add(bytes: Buffer): void {
    const room = Math.max(0, this.keptAtEachEnd - this.total)
    this.total += bytes.length
    if (room > 0) this.head.push(bytes.subarray(0, room))
    if (bytes.length <= room) return
    this.tail.push(bytes.subarray(room))
    this.tailBytes += bytes.length - room
    if (this.tailBytes < 2 * this.keptAtEachEnd) return
    this.tail.splice(0, this.tail.length, this.end())
    this.tailBytes = this.keptAtEachEnd
  }

  read(): { bytes: Buffer; total: number; cut: number } {
    const cut = Math.max(0, this.total - 2 * this.keptAtEachEnd)
    const marker = Buffer.from(cut > 0 ? `\n[pawl: ${count(cut, 'byte')} of output cut here]\n` : '')
    return { bytes: Buffer.concat([...this.head, marker, this.end()]), total: this.total, cut }
  }

  private end(): Buffer {
    return Buffer.concat(this.tail).subarray(-this.keptAtEachEnd)
  }
}

/** Shortens text to its first and last `most / 2` characters. */
export function withoutMiddle(text: string, most: number): string {
  if (text.length <= most) return text
  const head = text.slice(0, most / 2).replace(/[\ud800-\udbff]$/, '')
  const tail = text.slice(-most / 2).replace(/^[\udc00-\udfff]/, '')
  return `${head}\n[pawl: ${count(text.length - head.length - tail.length, 'character')} cut here]\n${tail}`
}
