import { randomBytes } from 'node:crypto'
import { deflateRawSync, inflateRawSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { deflate, inflate } from './deflate.ts'

test.each([0, 1, 512, 513, 70_000])('zlib and pawl read what the other wrote of %i bytes', (length) => {
  for (const data of [randomBytes(length), Buffer.alloc(length, 'é')]) {
    expect(inflateRawSync(deflate(data)).equals(data)).toBe(true)
    expect(inflate(deflate(data)).equals(data)).toBe(true)
    expect(inflate(deflateRawSync(data, { level: 1 })).equals(data)).toBe(true)
  }
})
