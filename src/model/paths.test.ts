import fc from 'fast-check'
import { expect, test } from 'vitest'
import { toBytes, toText } from './paths.ts'

test('any bytes survive being carried as text through JSON', () => {
  const survives = (bytes) => {
    const path = Buffer.from(bytes).toString('latin1')
    expect(toBytes(JSON.parse(JSON.stringify(toText(path))))).toBe(path)
  }
  fc.assert(fc.property(fc.uint8Array(), survives), { seed: 1, numRuns: 1000, examples: [[Buffer.from('é𐂀')]] })
})
