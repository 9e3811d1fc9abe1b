import { readFileSync } from 'node:fs'
import { inflateRawSync } from 'node:zlib'

/** Every object in an export, inflated, and so every record. */
export function contentsOf(file) {
  const bytes = readFileSync(file)
  const parts = []
  const inflated = (body) => {
    try {
      return inflateRawSync(body)
    } catch {
      return body
    }
  }
  let at = bytes.toString('latin1').split('\n', 3).join('\n').length + 1
  while (bytes[at] !== 0x0a) {
    const body = bytes.subarray(at + 37, at + 37 + bytes.readUInt32BE(at + 1))
    const object = bytes[at] & 1 ? inflateRawSync(body) : body
    parts.push(object, inflated(object))
    at += 37 + body.length
  }
  return Buffer.concat(parts).toString('latin1')
}
