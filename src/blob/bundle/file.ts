// An export as one file: its head, a frame for each object, and a last line.
import { KiB, MiB } from '../../model/units.ts'
import { decodeFrame, type ExportObject, FRAME_HEAD, framesOf, isOfImage, lengthOf } from './frames.ts'
import { checkFormat, decodeHead, type Manifest, unusable } from './manifest.ts'

/**
 * The end marker. It is as long as a frame's head, which never begins with a newline, so the two cannot be confused.
 */
const END = Buffer.from('\nend of the pawl export'.padEnd(FRAME_HEAD - 1, '.').concat('\n'))
const LONGEST_LINES = [32, 64 * MiB, 128]
const WRITTEN_AT_ONCE = 256 * KiB

export async function* writeExport(head: Buffer, exportObjects: AsyncIterable<ExportObject>): AsyncGenerator<Buffer> {
  let [waiting, length] = [[head], head.length]
  for await (const { frame } of framesOf(exportObjects)) {
    waiting.push(frame)
    length += frame.length
    if (length < WRITTEN_AT_ONCE) continue
    yield Buffer.concat(waiting)
    ;[waiting, length] = [[], 0]
  }
  yield Buffer.concat([...waiting, END])
}

export class ExportReader {
  private readonly source: AsyncIterator<Buffer>
  private held: Buffer = Buffer.alloc(0)

  constructor(source: AsyncIterable<Buffer>) {
    this.source = source[Symbol.asyncIterator]()
  }

  async manifest(): Promise<Manifest> {
    const lines: string[] = []
    for (const longest of LONGEST_LINES) {
      while (!this.held.includes('\n') && this.held.length < longest && (await this.fill(2 * this.held.length + 1)));
      const end = this.held.subarray(0, longest).indexOf('\n')
      if (lines.length === 0) checkFormat(this.held.toString('latin1', 0, Math.max(0, end)))
      lines.push((await this.take(end < 0 ? this.held.length + 1 : end + 1)).toString().slice(0, -1))
    }
    return decodeHead(lines)
  }

  /** Yields every object, checked against its hash. Throws unless the file ends where it should. */
  async *exportObjects(withImages: boolean): AsyncGenerator<ExportObject> {
    for (let head = await this.take(FRAME_HEAD); !head.equals(END); head = await this.take(FRAME_HEAD)) {
      const body = await this.take(lengthOf(head))
      if (withImages || !isOfImage(head)) yield decodeFrame(head, body)
    }
    if (await this.fill(1)) throw unusable('it is damaged: something follows its end')
  }

  private async take(length: number): Promise<Buffer> {
    if (!(await this.fill(length))) throw unusable('it is cut short')
    const taken = this.held.subarray(0, length)
    this.held = this.held.subarray(length)
    return taken
  }

  /** Reads until `length` bytes are buffered. False if the source ends first. */
  private async fill(length: number): Promise<boolean> {
    const parts = [this.held]
    for (let total = this.held.length; total < length; ) {
      const { done, value } = await this.source.next()
      if (done) break
      parts.push(value)
      total += value.length
    }
    if (parts.length > 1) this.held = Buffer.concat(parts)
    return this.held.length >= length
  }
}
