import type { Readable } from 'node:stream'
import { decodeText } from '../model/encoding.ts'

/** Reads all of a stream as UTF-8, and throws `tooLarge` as soon as it has more than `most` bytes. */
export async function readText(stream: Readable, name: string, most: number, tooLarge: Error): Promise<string> {
  let bytes = Buffer.alloc(0)
  for await (const chunk of stream) {
    bytes = Buffer.concat([bytes, chunk])
    if (bytes.length > most) throw tooLarge
  }
  return decodeText(bytes, name)
}
