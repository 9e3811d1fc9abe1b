// The encoding of SFTP's packets, in version 3 of the protocol.
import type { Stats } from 'node:fs'

export const HAS = { size: 1, owner: 2, mode: 4, times: 8 }

/** The attributes that a client asks to set. Times are in seconds. */
export interface Attributes {
  size?: number
  owner?: [user: number, group: number]
  mode?: number
  times?: [accessed: number, modified: number]
}

/** Reads a request's fields in turn. Throws a RangeError if the request ends too soon. */
export class Fields {
  private readonly packet: Buffer
  private at = 0

  constructor(packet: Buffer) {
    this.packet = packet
  }

  uint32(): number {
    return this.take(4).readUInt32BE()
  }

  uint64(): number {
    return Number(this.take(8).readBigUInt64BE())
  }

  bytes(): Buffer {
    return this.take(this.uint32())
  }

  attributes(): Attributes {
    const has = this.uint32()
    return {
      ...(has & HAS.size && { size: this.uint64() }),
      ...(has & HAS.owner && { owner: [this.uint32(), this.uint32()] }),
      ...(has & HAS.mode && { mode: this.uint32() & 0o7777 }),
      ...(has & HAS.times && { times: [this.uint32(), this.uint32()] }),
    }
  }

  private take(length: number): Buffer {
    if (this.at + length > this.packet.length) throw new RangeError('the request is too short')
    this.at += length
    return this.packet.subarray(this.at - length, this.at)
  }
}

/** A number is a `uint32`, a bigint a `uint64`, and the others are a `string`. */
export type Field = number | bigint | string | Buffer

export function encodePacket(type: number, fields: Field[]): Buffer {
  const parts = fields.flatMap(encode)
  const length = parts.reduce((sum, part) => sum + part.length, 1)
  return Buffer.concat([...encode(length), Buffer.of(type), ...parts])
}

export function attributeFields({ size, uid, gid, mode, atimeMs, mtimeMs }: Stats): Field[] {
  const seconds = (ms: number): number => Math.max(0, Math.floor(ms / 1000))
  return [HAS.size | HAS.owner | HAS.mode | HAS.times, BigInt(size), uid, gid, mode, seconds(atimeMs), seconds(mtimeMs)]
}

function encode(field: Field): Buffer[] {
  if (typeof field === 'string') return encode(Buffer.from(field))
  if (typeof field === 'object') return [...encode(field.length), field]
  const bytes = Buffer.alloc(typeof field === 'bigint' ? 8 : 4)
  if (typeof field === 'bigint') bytes.writeBigUInt64BE(field)
  else bytes.writeUInt32BE(field >>> 0)
  return [bytes]
}
