// Derives a cluster's keys from its one key file, so that every gateway and every machine has the same ones.
import { createPrivateKey, hkdfSync, type KeyObject } from 'node:crypto'
import { readFileSync, statSync } from 'node:fs'
import { PawlError } from '../model/errors.ts'

const KEY_BYTES = 32
/** What precedes the seed of an Ed25519 key in PKCS #8 (RFC 8410). */
const ED25519_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex')

export interface ClusterKeys {
  /** The Ed25519 key that signs logs and exports. */
  signing: KeyObject
  /** The key that encrypts secrets. */
  secrets: Buffer
  /** Tells one key file from another, and reveals nothing of it. */
  fingerprint: string
  /** Derives a key that serves only for `purpose`. */
  derive(purpose: string): Buffer
}

export function readClusterKeys({ keyFile }: { keyFile: string }): ClusterKeys {
  const root = readKey(keyFile)
  const derive = (purpose: string): Buffer => Buffer.from(hkdfSync('sha256', root, 'pawl cluster', purpose, KEY_BYTES))
  return {
    signing: createPrivateKey({
      key: Buffer.concat([ED25519_PREFIX, derive('signing')]),
      format: 'der',
      type: 'pkcs8',
    }),
    secrets: derive('secrets'),
    fingerprint: derive('fingerprint').toString('hex', 0, 8),
    derive,
  }
}

function readKey(file: string): Buffer {
  try {
    if (statSync(file).mode & 0o004) throw new Error('every user can read it, until you `chmod o-r` it')
    const text = readFileSync(file, 'utf8').trim()
    if (!/^[0-9a-f]{64}$/i.test(text)) throw new Error('it does not hold 64 hexadecimal digits')
    return Buffer.from(text, 'hex')
  } catch (cause) {
    throw new PawlError('invalid', `cannot use the cluster's key in ${file}: ${(cause as Error).message}`, {
      hint: 'copy it from another machine of the cluster; for a new cluster, make it with `openssl rand -hex 32`',
      cause,
    })
  }
}
