import { KiB } from '../model/units.ts'
import type { Stream } from '../protocol/run.ts'

const MOST_AT_ONCE = 256 * KiB

/**
 * A ring buffer of a command's latest output, read by offset. `add` never waits for a reader; a writer that should wait
 * calls `room`.
 */
export class Backlog {
  /** The offset of the next byte to come. */
  end = 0
  private readonly capacity: number
  private ring = Buffer.alloc(0)
  /** Where the output changes from one stream to the other. */
  private spans: { offset: number; stream: Stream }[] = []
  private wanted: number | undefined
  private readonly writers: (() => void)[] = []

  constructor(capacity: number) {
    this.capacity = capacity
  }

  add(stream: Stream, bytes: Buffer): void {
    const { capacity } = this
    if (this.spans.at(-1)?.stream !== stream) this.spans.push({ offset: this.end, stream })
    const end = this.end + bytes.length
    if (this.ring.length < Math.min(end, capacity)) this.ring = Buffer.concat([this.ring], Math.min(4 * end, capacity))
    const kept = bytes.subarray(-capacity)
    const copied = kept.copy(this.ring, (end - kept.length) % capacity)
    kept.copy(this.ring, 0, copied)
    this.end = end
    const current = this.spans.findIndex(({ offset }) => offset > end - capacity)
    if (current !== 0 && current !== 1) this.spans = this.spans.slice(current < 0 ? -1 : current - 1)
  }

  /** Marks the output from `offset` on as still wanted by a reader, which `room` respects. Undefined clears it. */
  holdFrom(offset: number | undefined): void {
    this.wanted = offset
    for (const wake of this.writers.splice(0)) wake()
  }

  /**
   * Waits until the wanted output fills at most half of the buffer. The other half stays free for what the pipes still
   * hold when the command ends.
   */
  async room(): Promise<void> {
    while (this.end - (this.wanted ?? this.end) > this.capacity / 2)
      await new Promise<void>((wake) => this.writers.push(wake))
  }

  /** Returns consecutive bytes of one stream, starting at `from`, or at the oldest byte held if that is later. */
  read(from: number): { offset: number; stream: Stream; bytes: Buffer } {
    const { capacity, spans, end } = this
    const offset = Math.min(end, Math.max(from, end - capacity))
    const span = spans.findLastIndex((each) => each.offset <= offset)
    const length = Math.min((spans[span + 1]?.offset ?? end) - offset, MOST_AT_ONCE)
    const bytes = Buffer.from(this.ring.subarray(offset % capacity, (offset % capacity) + length))
    return { offset, stream: spans[span]?.stream ?? 'stdout', bytes }
  }
}
