import { crc32, inflateSync } from 'node:zlib'
import { MiB } from '../../../model/units.ts'
import {
  BLOCK,
  BLOCK_HEADER_BYTES,
  FOOTER_EXTRA_BYTES,
  inverted,
  LOG_TYPE,
  type LogRecord,
  MAGIC,
  type RefRecord,
  type Table,
  VALUE_TYPE,
} from './table.ts'

/** Keys and reflogs are compressed, so a small table could otherwise fill the memory. */
const MOST_EXPANDED_BYTES = 256 * MiB
const HASH_BYTES: Record<string, number> = { sha1: 20, s256: 32 }

/** Returns undefined if the table is damaged, or of an unknown version. */
export function parseTable(bytes: Buffer): Table | undefined {
  try {
    return new TableParser(bytes).parse()
  } catch (error) {
    const isDamage = error instanceof RangeError || (error as NodeJS.ErrnoException).code?.startsWith('Z_')
    if (isDamage) return undefined
    throw error
  }
}

function check(isSound: unknown): asserts isSound {
  if (!isSound) throw new RangeError('damaged reftable')
}

class TableParser {
  private readonly file: Buffer
  /** What is being read: the file, or a log block after inflating it. */
  private bytes: Buffer
  private at = 0
  private hashBytes = 0
  private expanded = 0

  constructor(file: Buffer) {
    this.file = file
    this.bytes = file
  }

  parse(): Table {
    const { file } = this
    const version = file.readUInt8(4)
    const headerBytes = version === 1 ? 24 : 28
    const footer = file.length - headerBytes - FOOTER_EXTRA_BYTES
    check(file.toString('latin1', 0, 4) === MAGIC && (version === 1 || version === 2) && footer >= headerBytes)
    check(file.compare(file, footer, footer + headerBytes, 0, headerBytes) === 0)
    check(crc32(file.subarray(footer, -4)) === file.readUInt32BE(file.length - 4))
    this.hashBytes = HASH_BYTES[version === 1 ? 'sha1' : file.toString('latin1', 24, 28)] ?? 0
    const [minUpdateIndex, maxUpdateIndex] = [Number(file.readBigUInt64BE(8)), Number(file.readBigUInt64BE(16))]
    check(this.hashBytes && Number.isSafeInteger(minUpdateIndex + maxUpdateIndex))
    const logPosition = Number(file.readBigUInt64BE(footer + headerBytes + 3 * 8))
    return {
      hashBytes: this.hashBytes,
      blockSize: file.readUIntBE(5, 3),
      minUpdateIndex,
      maxUpdateIndex,
      refs: this.refs(headerBytes, minUpdateIndex),
      logs: this.logs(logPosition, logPosition || headerBytes),
    }
  }

  /** The length of the first block includes the header of the file. */
  private refs(headerBytes: number, minUpdateIndex: number): RefRecord[] {
    const { file } = this
    const refs: RefRecord[] = []
    for (let [start, at] = [0, headerBytes]; this.blockTypeAt(at) === BLOCK.ref; start = at) {
      const end = start + file.readUIntBE(at + 1, 3)
      for (const [name, type] of this.records(file, at + BLOCK_HEADER_BYTES, end)) {
        check(type <= VALUE_TYPE.symbolic)
        const updateIndex = minUpdateIndex + this.varint()
        const isDeletion = type === VALUE_TYPE.deletion
        const value = isDeletion ? undefined : type === VALUE_TYPE.symbolic ? `ref: ${this.string()}` : this.id()
        refs.push({ name, updateIndex, value, peeled: type === VALUE_TYPE.peeled ? this.id() : undefined })
      }
      for (at = end; file[at] === 0; ) at++
    }
    return refs
  }

  private logs(position: number, firstBlock: number): LogRecord[] {
    const { file } = this
    const logs: LogRecord[] = []
    for (let [start, at] = [position, firstBlock]; this.blockTypeAt(at) === BLOCK.log; start = at) {
      const length = start + file.readUIntBE(at + 1, 3) - at - BLOCK_HEADER_BYTES
      this.expand(length)
      at += BLOCK_HEADER_BYTES
      // With `info`, Node also says how much of the input it used, which is the only way to find the next block.
      const inflated: unknown = inflateSync(file.subarray(at), { info: true, maxOutputLength: length })
      const { buffer, engine } = inflated as { buffer: Buffer; engine: { bytesWritten: number } }
      at += engine.bytesWritten
      for (const [key, type] of this.records(buffer, 0, length)) {
        check(type <= LOG_TYPE.update && key.at(-9) === '\0')
        const updateIndex = Number(inverted(Buffer.from(key.slice(-8), 'latin1').readBigUInt64BE()))
        logs.push({ name: key.slice(0, -9), updateIndex, line: type === LOG_TYPE.update ? this.logLine() : undefined })
      }
    }
    return logs
  }

  private logLine(): string {
    const [from, to, name, email, time] = [this.id(), this.id(), this.string(), this.string(), this.varint()]
    // Git stores the digits of the zone, so +0230 as 230.
    const zone = this.bytes.readInt16BE(this.at)
    this.at += 2
    const message = this.string().replace(/\n+$/, '')
    const when = `${time} ${zone < 0 ? '-' : '+'}${String(Math.abs(zone)).padStart(4, '0')}`
    return `${from} ${to} ${name} <${email}> ${when}${message && `\t${message}`}`.replaceAll('\n', ' ')
  }

  /** Yields the key and the type of each record of a block. The caller reads the value that follows. */
  private *records(bytes: Buffer, start: number, end: number): Generator<[key: string, type: number]> {
    const recordsEnd = end - 2 - 3 * bytes.readUInt16BE(end - 2)
    this.bytes = bytes
    this.at = start
    for (let key = ''; this.at < recordsEnd; ) {
      const [shared, lengthAndType] = [this.varint(), this.varint()]
      check(shared <= key.length)
      this.expand(shared)
      key = key.slice(0, shared) + this.take(Math.floor(lengthAndType / 8), 'latin1')
      yield [key, lengthAndType % 8]
    }
    check(this.at === recordsEnd)
  }

  private blockTypeAt(at: number): string {
    return this.file.toString('latin1', at, at + 1)
  }

  private expand(length: number): void {
    this.expanded += length
    check(this.expanded <= MOST_EXPANDED_BYTES)
  }

  private varint(): number {
    let value = this.bytes.readUInt8(this.at) & 0x7f
    while (this.bytes.readUInt8(this.at++) >= 0x80) value = (value + 1) * 128 + (this.bytes.readUInt8(this.at) & 0x7f)
    check(Number.isSafeInteger(value))
    return value
  }

  private take(length: number, encoding: 'latin1' | 'hex'): string {
    this.at += length
    return this.bytes.toString(encoding, this.at - length, this.at)
  }

  private string(): string {
    return this.take(this.varint(), 'latin1')
  }

  private id(): string {
    return this.take(this.hashBytes, 'hex')
  }
}
