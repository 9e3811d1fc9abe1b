import { count, KiB } from '../model/units.ts'

const KEPT_AT_EACH_END = 512 * KiB

/** A command's output as it is stored. Of a long output, only the start and the end are kept. */
export class Transcript {
  private readonly head: Buffer[] = []
  private readonly tail: Buffer[] = []
  private tailBytes = 0
  private total = 0

  get isEmpty(): boolean {
    return this.total === 0
  }

  add(bytes: Buffer): void {
    const room = Math.max(0, KEPT_AT_EACH_END - this.total)
    this.total += bytes.length
    if (room > 0) this.head.push(bytes.subarray(0, room))
    if (bytes.length <= room) return
    this.tail.push(bytes.subarray(room))
    this.tailBytes += bytes.length - room
    if (this.tailBytes < 2 * KEPT_AT_EACH_END) return
    this.tail.splice(0, this.tail.length, this.end())
    this.tailBytes = KEPT_AT_EACH_END
  }

  read(): { bytes: Buffer; total: number; cut: number } {
    const cut = Math.max(0, this.total - 2 * KEPT_AT_EACH_END)
    const marker = Buffer.from(cut > 0 ? `\n[pawl: ${count(cut, 'byte')} of output cut here]\n` : '')
    return { bytes: Buffer.concat([...this.head, marker, this.end()]), total: this.total, cut }
  }

  private end(): Buffer {
    return Buffer.concat(this.tail).subarray(-KEPT_AT_EACH_END)
  }
}
