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

/** The most memory that a stack may take. Keys and reflogs are compressed, so small tables could otherwise fill it. */
export const MOST_EXPANDED_BYTES = 512 * MiB
/** About what a record takes in memory, apart from its text. */
const RECORD_BYTES = 200
const HASH_BYTES: Record<string, number> = { sha1: 20, s256: 32 }

export interface ParsedTable extends Table {
  /** About how much memory it takes. */
  expandedBytes: number
}

/** Returns undefined if the table is damaged, too large, or of an unknown version. */
export function parseTable(bytes: Buffer): ParsedTable | undefined {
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

interface Section<T> {
  records: T[]
  /** The position after its last block. */
  end: number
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

  parse(): ParsedTable {
    const { file } = this
    this.expand(file.length)
    const version = file.readUInt8(4)
    const headerBytes = version === 1 ? 24 : 28
    const footer = file.length - headerBytes - FOOTER_EXTRA_BYTES
    check(file.toString('latin1', 0, 4) === MAGIC && (version === 1 || version === 2) && footer >= headerBytes)
    check(file.compare(file, footer, footer + headerBytes, 0, headerBytes) === 0)
    check(crc32(file.subarray(footer, -4)) === file.readUInt32BE(file.length - 4))
    this.hashBytes = HASH_BYTES[version === 1 ? 'sha1' : file.toString('latin1', 24, 28)] ?? 0
    const [minUpdateIndex, maxUpdateIndex] = [Number(file.readBigUInt64BE(8)), Number(file.readBigUInt64BE(16))]
    check(this.hashBytes && Number.isSafeInteger(minUpdateIndex + maxUpdateIndex))
    const [refIndex = 0, objects = 0, , logPosition = 0, logIndex = 0] = [0, 1, 2, 3, 4].map((field) =>
      Number(file.readBigUInt64BE(footer + headerBytes + 8 * field)),
    )
    const blockSize = file.readUIntBE(5, 3)
    // Blocks have no checksum. A section that ends before its index or the next section has lost some of them.
    const checkEnd = (at: number, index: number, next: number): void =>
      check(index ? this.blockTypeAt(at) === BLOCK.index : at === next)
    const refs = this.refs(headerBytes, minUpdateIndex, blockSize)
    // The position of the object blocks shares its field with five other bits.
    if (refs.records.length > 0) checkEnd(refs.end, refIndex, Math.floor(objects / 32) || logPosition || footer)
    else check(logPosition <= headerBytes)
    const logs = this.logs(logPosition, logPosition || refs.end)
    if (logPosition || refs.records.length === 0) checkEnd(logs.end, logIndex, footer)
    return {
      hashBytes: this.hashBytes,
      blockSize,
      minUpdateIndex,
      maxUpdateIndex,
      refs: refs.records,
      logs: logs.records,
      expandedBytes: this.expanded,
    }
  }

  /** The length of the first block includes the header of the file. */
  private refs(headerBytes: number, minUpdateIndex: number, blockSize: number): Section<RefRecord> {
    const { file } = this
    const refs: RefRecord[] = []
    let at = headerBytes
    for (let start = 0; this.blockTypeAt(at) === BLOCK.ref; start = at) {
      const end = start + file.readUIntBE(at + 1, 3)
      for (const [name, type] of this.records(file, at + BLOCK_HEADER_BYTES, end)) {
        check(type <= VALUE_TYPE.symbolic)
        const updateIndex = minUpdateIndex + this.varint()
        const isDeletion = type === VALUE_TYPE.deletion
        const value = isDeletion ? undefined : type === VALUE_TYPE.symbolic ? `ref: ${this.string()}` : this.id()
        refs.push({ name, updateIndex, value, peeled: type === VALUE_TYPE.peeled ? this.id() : undefined })
      }
      // A block is either padded to the block size, or followed at once by the next.
      at = file[end] === 0 ? start + blockSize : end
      check(at >= end)
    }
    return { records: refs, end: at }
  }

  private logs(position: number, firstBlock: number): Section<LogRecord> {
    const { file } = this
    const logs: LogRecord[] = []
    let at = firstBlock
    for (let start = position; this.blockTypeAt(at) === BLOCK.log; start = at) {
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
    return { records: logs, end: at }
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
      this.expand(RECORD_BYTES + shared)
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
