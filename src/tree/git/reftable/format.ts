// Writes a table. Byte strings are held as latin1 text here, one byte in each character.
import { crc32, deflateSync } from 'node:zlib'
import { PawlError } from '../../../model/errors.ts'
import { NOTHING_CHANGED, prose } from '../../../model/hints.ts'
import { byteOrder, readable } from '../../../model/paths.ts'
import {
  BLOCK,
  BLOCK_HEADER_BYTES,
  inverted,
  LOG_TYPE,
  type LogRecord,
  MAGIC,
  type RefRecord,
  type Table,
  VALUE_TYPE,
} from './table.ts'

/** As in Git: every 16th key of a block is written in full, and more than three blocks get an index. */
const RESTART_INTERVAL = 16
const MOST_UNINDEXED = 3
const LOG_LINE = /^([0-9a-f]+) ([0-9a-f]+) ([^<]*?) ?<([^>]*)> (\d{1,15}) ([+-]\d{4})(?:\t(.*))?$/s

interface BlockRecord {
  key: string
  type: number
  value: string
}

/** Whether a line of a reflog can be stored in a table. Git skips the other lines of a reflog file too. */
export function isLogLine(line: string, hashBytes: number): boolean {
  const [, from, to] = LOG_LINE.exec(line) ?? []
  return [from, to].every((id) => id?.length === 2 * hashBytes)
}

export function formatTable(table: Table): Buffer {
  const { hashBytes, blockSize, minUpdateIndex, maxUpdateIndex } = table
  const [version, hash] = hashBytes === 20 ? [1, ''] : [2, 's256']
  const header =
    MAGIC + uint(version, 1) + uint(blockSize, 3) + uint(minUpdateIndex, 8) + uint(maxUpdateIndex, 8) + hash
  const writer = new BlockWriter(header, blockSize)
  const refs = writer.section(
    BLOCK.ref,
    table.refs.map((ref) => refRecord(table, ref)),
  )
  const logs = writer.section(
    BLOCK.log,
    table.logs.map((log) => logRecord(table, log)),
  )
  // The optional blocks that lead from objects to refs are left out.
  const footer = header + [refs.index, 0, 0, logs.start, logs.index].map((position) => uint(position, 8)).join('')
  return Buffer.from(writer.written + footer + uint(crc32(Buffer.from(footer, 'latin1')), 4), 'latin1')
}

function refRecord(
  { hashBytes, minUpdateIndex }: Table,
  { name: key, updateIndex, value, peeled }: RefRecord,
): BlockRecord {
  const delta = varint(updateIndex - minUpdateIndex)
  if (value === undefined) return { key, type: VALUE_TYPE.deletion, value: delta }
  if (value.startsWith('ref: '))
    return { key, type: VALUE_TYPE.symbolic, value: delta + string(value.slice('ref: '.length)) }
  if (value.length !== 2 * hashBytes) throw unwritable(key, 'it names an object of another hash algorithm')
  return { key, type: peeled ? VALUE_TYPE.peeled : VALUE_TYPE.id, value: delta + id(value + (peeled ?? '')) }
}

function logRecord({ blockSize }: Table, { name, updateIndex, line }: LogRecord): BlockRecord {
  const key = `${name}\0${uint(inverted(BigInt(updateIndex)), 8)}`
  const fields = LOG_LINE.exec(line ?? '')
  if (!fields) return { key, type: LOG_TYPE.deletion, value: '' }
  const [, from = '', to = '', who = '', email = '', time, zone, message = ''] = fields
  const when = varint(Number(time)) + uint(Number(zone) & 0xffff, 2)
  // Git also cuts a message to half a block.
  const value = id(from + to) + string(who) + string(email) + when + string(`${message.slice(0, blockSize / 2)}\n`)
  return { key, type: LOG_TYPE.update, value }
}

class BlockWriter {
  written: string
  private readonly headerBytes: number
  private readonly blockSize: number
  /** What fills up the last block. It is written only if a block follows that is not a log block. */
  private padding = 0

  constructor(header: string, blockSize: number) {
    this.written = header
    this.headerBytes = header.length
    this.blockSize = blockSize
  }

  /** Writes records with their index. Returns where they start, and where the top of the index does, or 0 for none. */
  section(type: string, records: BlockRecord[]): { start: number; index: number } {
    let level = this.blocks(
      type,
      records.sort((a, b) => byteOrder(a.key, b.key)),
    )
    const positions = { start: level[0]?.position ?? 0, index: 0 }
    while (level.length > MOST_UNINDEXED) {
      const above = this.blocks(
        BLOCK.index,
        level.map(({ lastKey, position }) => ({ key: lastKey, type: 0, value: varint(position) })),
      )
      if (above.length === level.length) throw unwritable(level[0]?.lastKey ?? '', 'its name is too long')
      level = above
      positions.index = level[0]?.position ?? 0
    }
    return positions
  }

  private blocks(type: string, records: BlockRecord[]): { lastKey: string; position: number }[] {
    const blocks: { lastKey: string; position: number }[] = []
    for (let next = 0; next < records.length; ) {
      if (type !== BLOCK.log) this.written += '\0'.repeat(this.padding)
      // The first block starts at 0, and its length includes the header of the file.
      const position = this.written.length === this.headerBytes ? 0 : this.written.length
      const offset = this.written.length - position + BLOCK_HEADER_BYTES
      const { body, count } = this.fill(records, next, offset)
      if (count === 0) throw unwritable(records[next]?.key ?? '', 'its name or its reflog entry is too long')
      const stored = type === BLOCK.log ? deflateSync(Buffer.from(body, 'latin1')).toString('latin1') : body
      this.written += type + uint(offset + body.length, 3) + stored
      this.padding = type === BLOCK.log ? 0 : this.blockSize - offset - body.length
      next += count
      blocks.push({ lastKey: records[next - 1]?.key ?? '', position })
    }
    return blocks
  }

  /** Encodes as many records from `first` on as fit in a block, in which they start at `offset`. */
  private fill(records: BlockRecord[], first: number, offset: number): { body: string; count: number } {
    let [body, restarts, previous, count] = ['', '', '', 0]
    for (let record = records[first]; record; record = records[first + ++count]) {
      const { key, type, value } = record
      const restart = count % RESTART_INTERVAL === 0 ? uint(offset + body.length, 3) : ''
      let shared = 0
      while (!restart && shared < key.length && key[shared] === previous[shared]) shared++
      const encoded = varint(shared) + varint((key.length - shared) * 8 + type) + key.slice(shared) + value
      if (offset + body.length + encoded.length + restarts.length + restart.length + 2 > this.blockSize) break
      body += encoded
      restarts += restart
      previous = key
    }
    return { body: body + restarts + uint(restarts.length / 3, 2), count }
  }
}

function unwritable(key: string, why: string): PawlError {
  const name = readable(key.split('\0')[0]?.slice(0, 100) ?? '')
  return new PawlError('refused', prose`cannot write ${name} to the reftable: ${why}.${NOTHING_CHANGED}`, {
    hint: 'delete or rename that ref in the workspace',
  })
}

function uint(value: number | bigint, bytes: number): string {
  return id(value.toString(16).padStart(2 * bytes, '0'))
}

function varint(value: number): string {
  let encoded = String.fromCharCode(value % 128)
  for (let rest = Math.floor(value / 128); rest-- > 0; rest = Math.floor(rest / 128))
    encoded = String.fromCharCode(0x80 + (rest % 128)) + encoded
  return encoded
}

function string(text: string): string {
  return varint(text.length) + text
}

function id(hex: string): string {
  return Buffer.from(hex, 'hex').toString('latin1')
}
