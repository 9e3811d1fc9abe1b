// Packs that a workspace has damaged or blown up. full/reftable compares sound ones with what Git reads from them.
import { hash } from 'node:crypto'
import { deflateSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { packedTagReader } from '../../src/tree/git/packed-tags.ts'
import { Tree } from '../../src/tree/tree.ts'

const TAG = Buffer.from(`object ${'1'.repeat(40)}\ntype commit\ntag v1\n`)
const ID = hash('sha1', `tag ${TAG.length}\0${TAG}`)

function object(type, content, base = []) {
  const header = [(type << 4) | (content.length & 15)]
  for (let rest = content.length >> 4; rest > 0; rest >>= 7) header.push(header.pop() | 0x80, rest & 127)
  return Buffer.concat([Buffer.from(header), Buffer.from(base), deflateSync(content)])
}

/** The files of a pack whose index has `ID` at the last of `objects`. */
function pack(name, ...objects) {
  const bytes = Buffer.concat([Buffer.alloc(12), ...objects])
  const index = Buffer.alloc(1032 + 28)
  index.writeUInt32BE(1, 1028)
  index.write(ID, 1032, 'hex')
  index.writeUInt32BE(bytes.length - objects.at(-1).length, 1056)
  return { [`${name}.idx`]: index, [`${name}.pack`]: bytes }
}

function read(files) {
  let bytesRead = 0
  const blobs = {
    read({ bytes }) {
      bytesRead += bytes.length
      expect(bytesRead).toBeLessThan(2 ** 21)
      return bytes
    },
  }
  const entries = Object.entries(files).map(([name, bytes]) => [name, { type: 'file', bytes, size: bytes.length }])
  return packedTagReader(blobs, new Tree(new Map(entries)))(ID)
}

test.each([
  ['an empty index', { ...pack('a', object(4, TAG)), 'a.idx': Buffer.alloc(0) }],
  ['a huge index', { ...pack('a', object(4, TAG)), 'a.idx': { length: 2 ** 33 } }],
  ['a pack that is cut off', { ...pack('a', object(4, TAG)), 'a.pack': Buffer.alloc(5) }],
  ['another tag under its id', pack('a', object(4, Buffer.from(`object ${'2'.repeat(40)}\n`)))],
  ['a delta that is its own base', pack('a', Buffer.alloc(9000), object(7, TAG, Buffer.from(ID, 'hex')))],
])('a tag is found in the sound pack beside %s', (_, files) => {
  expect(read(files)).toBeUndefined()
  expect(read({ ...files, ...pack('b', object(4, TAG)) })).toEqual(TAG)
})

test('a long chain of large deltas is given up', () => {
  const chain = (length, padding) => {
    const delta = Buffer.concat([Buffer.from([1, 1, 0x90, TAG.length]), Buffer.alloc(padding)])
    // Each object takes 128 bytes, which is also the distance from a delta to its base.
    const objects = [object(4, TAG), ...Array(length).fill(object(6, delta, [0x80, 0]))]
    return pack('a', ...objects.map((bytes) => Buffer.concat([bytes], 128)))
  }
  expect(read(chain(4000, 0))).toEqual(TAG)
  expect(read(chain(4000, 50_000))).toBeUndefined()
})
