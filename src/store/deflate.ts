// Raw DEFLATE. Short records, which most are, stay uncompressed, since starting zlib would be their largest cost.
import { deflateRawSync, inflateRawSync } from 'node:zlib'

const SHORT_BYTES = 512
/** The first byte of a last block that is stored as it is. Its length and that length's complement follow. */
const STORED_AND_LAST = 1
const HEADER_BYTES = 5

export function deflate(data: Buffer | string): Buffer {
  const length = Buffer.byteLength(data)
  if (length > SHORT_BYTES) return deflateRawSync(data, { level: 1 })
  const header = Buffer.alloc(HEADER_BYTES, STORED_AND_LAST)
  header.writeUInt16LE(length, 1)
  header.writeUInt16LE(~length & 0xffff, 3)
  return Buffer.concat([header, Buffer.from(data)])
}

export function inflate(bytes: Buffer): Buffer {
  return bytes[0] === STORED_AND_LAST ? bytes.subarray(HEADER_BYTES) : inflateRawSync(bytes)
}
