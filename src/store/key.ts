// The key that signs logs and exports. It is a file of its own, so that a copy of the catalog does not carry it.

import {
  createHash,
  createHmac,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  sign,
  verify,
} from 'node:crypto'
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { flush } from '../linux/directories.ts'
import { PawlError } from '../model/errors.ts'
import { toBytes } from '../model/paths.ts'

const FILE = 'signing.key'
const SEAL_CHARACTERS = 22
const SEAL_PREFIX = 4

export class SigningKey {
  /** Ed25519, in base64url. */
  readonly publicKey: string
  readonly fingerprint: string
  readonly key: KeyObject
  private readonly sealing: Buffer

  /** Loads the key of a PAWL_HOME, and makes it if there is none. */
  static open(home: string): SigningKey {
    const file = join(home, FILE)
    if (!existsSync(file)) {
      const pem = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' })
      writeFileSync(`${file}.draft`, pem, { mode: 0o600, flush: true })
      renameSync(`${file}.draft`, file)
      flush(toBytes(home))
    }
    return new SigningKey(load(file))
  }

  constructor(key: KeyObject) {
    this.key = key
    const { x = '', d = '' } = this.key.export({ format: 'jwk' })
    this.publicKey = x
    this.fingerprint = fingerprintOf(x)
    this.sealing = createHmac('sha256', d).update('seals').digest()
  }

  sign(text: string): string {
    return sign(null, Buffer.from(text), this.key).toString('base64url')
  }

  /** Makes an HMAC of `text`. It is far cheaper than a signature, but only this key can check it. */
  seal(text: string): string {
    const code = createHmac('sha256', this.sealing).update(text).digest('base64url')
    return this.fingerprint.slice(0, SEAL_PREFIX) + code.slice(0, SEAL_CHARACTERS)
  }

  isForeign(seal: string): boolean {
    return seal.length === SEAL_PREFIX + SEAL_CHARACTERS && !seal.startsWith(this.fingerprint.slice(0, SEAL_PREFIX))
  }
}

export function fingerprintOf(publicKey: string): string {
  return createHash('sha256').update(Buffer.from(publicKey, 'base64url')).digest('hex').slice(0, 16)
}

export function isSignedBy(publicKey: string, text: string, signature: string): boolean {
  try {
    const key = createPublicKey({ key: { kty: 'OKP', crv: 'Ed25519', x: publicKey }, format: 'jwk' })
    return verify(null, Buffer.from(text), key, Buffer.from(signature, 'base64url'))
  } catch {
    return false
  }
}

function load(file: string): KeyObject {
  try {
    const key = createPrivateKey(readFileSync(file))
    if (key.asymmetricKeyType !== 'ed25519') throw new Error('it is no Ed25519 key')
    return key
  } catch (cause) {
    throw new PawlError('damaged', `cannot read the signing key ${file}: ${(cause as Error).message}`, {
      hint: 'restore it from a backup, or move it aside; nothing vouches for the present logs then',
      cause,
    })
  }
}
