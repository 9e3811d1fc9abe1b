// The key that encrypts secrets.
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto'

const CIPHER = 'aes-256-gcm'
const [KEY_BYTES, NONCE_BYTES, TAG_BYTES] = [32, 12, 16]

export class SecretsKey {
  private readonly load: () => Buffer
  private bytes: Buffer | undefined

  /** `load` gives the key's 32 bytes. It is called on first use, and again for as long as it fails. */
  constructor(load: () => Buffer) {
    this.load = load
  }

  /** Encrypts `text`. It can be decrypted only with the same `context`, which is not itself stored. */
  encrypt(text: string, context: unknown[]): string {
    const nonce = randomBytes(NONCE_BYTES)
    const cipher = createCipheriv(CIPHER, this.derive(context), nonce)
    return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64')
  }

  /** Returns undefined if the key or the context is another, or if the text was changed. */
  decrypt(encrypted: string, context: unknown[]): string | undefined {
    const [key, bytes] = [this.derive(context), Buffer.from(encrypted, 'base64')]
    try {
      const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES })
      decipher.setAuthTag(bytes.subarray(-TAG_BYTES))
      return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString()
    } catch {
      return undefined
    }
  }

  /** Derives a key that serves only for `context`. */
  derive(context: unknown[]): Buffer {
    this.bytes ??= this.load()
    return Buffer.from(hkdfSync('sha256', this.bytes, JSON.stringify(context), 'pawl', KEY_BYTES))
  }
}
