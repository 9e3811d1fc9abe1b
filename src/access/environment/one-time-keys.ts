// Encrypts what a later daemon needs to know of a running step. The key is in the step's environment, and in no file.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto'

const CIPHER = 'aes-256-gcm'
const TAG_BYTES = 16
/** Each key encrypts one message, so the nonce need not vary. */
const NONCE = Buffer.alloc(12)

export function newKey(): string {
  return randomBytes(32).toString('hex')
}

/** Encrypts `contents` as JSON. Never call it twice with one key. */
export function encrypt(key: string, contents: object): string {
  const cipher = createCipheriv(CIPHER, Buffer.from(key, 'hex'), NONCE)
  return Buffer.concat([cipher.update(JSON.stringify(contents)), cipher.final(), cipher.getAuthTag()]).toString(
    'base64',
  )
}

export function decrypt<Contents>(key: string, encrypted: string): Contents {
  const bytes = Buffer.from(encrypted, 'base64')
  const decipher = createDecipheriv(CIPHER, Buffer.from(key, 'hex'), NONCE).setAuthTag(bytes.subarray(-TAG_BYTES))
  return JSON.parse(Buffer.concat([decipher.update(bytes.subarray(0, -TAG_BYTES)), decipher.final()]).toString())
}
