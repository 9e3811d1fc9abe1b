// The SSH endpoint's host key. Clients need not check it, but it is stable for those that do.
import { createPrivateKey, createPublicKey } from 'node:crypto'
import type { Catalog } from '../../store/index.ts'
import { deriverOf } from '../signing.ts'

/** What precedes the seed in the PKCS #8 form of an Ed25519 key. */
const PKCS8_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex')
const [TYPE, KEY_BYTES, BLOCK_BYTES] = ['ssh-ed25519', 32, 8]

/** Returns the key in OpenSSH's format, the only one in which the library reads an Ed25519 key. */
export function hostKey(catalog: Catalog): string {
  const seed = deriverOf(catalog)('ssh host key')
  const secret = createPrivateKey({ key: Buffer.concat([PKCS8_PREFIX, seed]), format: 'der', type: 'pkcs8' })
  const point = createPublicKey(secret).export({ format: 'der', type: 'spki' }).subarray(-KEY_BYTES)
  const entry = encode(0, 0, TYPE, point, Buffer.concat([seed, point]), '')
  const padding = Buffer.from(Array.from({ length: -entry.length & (BLOCK_BYTES - 1) }, (_, at) => at + 1))
  const body = encode('none', 'none', '', 1, encode(TYPE, point), Buffer.concat([entry, padding]))
  const text = Buffer.concat([Buffer.from('openssh-key-v1\0'), body]).toString('base64')
  const edge = (word: string): string => `-----${word} OPENSSH PRIVATE KEY-----`
  return [edge('BEGIN'), text, edge('END')].join('\n')
}

/** Encodes numbers as SSH's `uint32`, and the rest as its `string`. */
function encode(...fields: (number | string | Buffer)[]): Buffer {
  return Buffer.concat(
    fields.flatMap((field) => {
      const head = Buffer.alloc(4)
      head.writeUInt32BE(typeof field === 'number' ? field : Buffer.byteLength(field))
      return typeof field === 'number' ? head : [head, Buffer.from(field)]
    }),
  )
}
