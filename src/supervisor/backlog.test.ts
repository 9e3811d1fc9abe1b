import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Backlog } from './backlog.ts'

test('a reader gets exactly the bytes that are still held, each with its stream', () => {
  const write = fc.tuple(fc.constantFrom('stdout', 'stderr'), fc.uint8Array({ minLength: 1, maxLength: 40 }))
  fc.assert(
    fc.property(fc.array(write), fc.nat(100), (writes, from) => {
      const backlog = new Backlog(16)
      for (const [stream, bytes] of writes) backlog.add(stream, Buffer.from(bytes))
      const all = writes.flatMap(([stream, bytes]) => [...bytes].map((byte) => `${stream} ${byte}`))
      const got = []
      for (let at = from; at < backlog.end; ) {
        const { offset, stream, bytes } = backlog.read(at)
        got.push(...[...bytes].map((byte) => `${stream} ${byte}`))
        at = offset + bytes.length
      }
      expect(got).toEqual(all.slice(Math.max(from, all.length - 16)))
    }),
  )
})
