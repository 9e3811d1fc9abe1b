// The key that encrypts secrets. It is a file of its own, so that a copy of the catalog does not carry it.
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto'
import { existsSync, readFileSync, realpathSync, renameSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { flush } from '../../linux/directories.ts'
import { PawlError } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'
import { logError, type Store } from '../../store/index.ts'

const CIPHER = 'aes-256-gcm'
const [KEY_BYTES, NONCE_BYTES, TAG_BYTES] = [32, 12, 16]

/** A workspace with no project is shown these directories whole. */
const SYSTEM = /^\/(usr|s?bin|lib\w*|nix\/store|etc\/(ssl\/certs|pki))\//

export class SecretsKey {
  readonly file: string
  private readonly catalog: Store['catalog']
  private bytes: Buffer | undefined

  /** The file that the operator has named for the key, if any. */
  static namedFile(catalog: Store['catalog']): string | undefined {
    return catalog.fact<string>('secrets key file')
  }

  /** The place that PAWL_SECRETS_KEY_FILE names is remembered, because any command may start the next daemon. */
  constructor({ home, catalog }: Pick<Store, 'home' | 'catalog'>, named = process.env.PAWL_SECRETS_KEY_FILE) {
    if (named) catalog.keepFact('secrets key file', resolve(named))
    this.file = SecretsKey.namedFile(catalog) ?? join(home, 'secrets.key')
    this.catalog = catalog
    try {
      // The file must exist before any workspace starts, so that it is closed to all of them.
      if (named) this.bytes = this.load()
    } catch (error) {
      logError('the key for secrets cannot be used', error)
    }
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

  private load(): Buffer {
    const { file, catalog } = this
    try {
      // A key that was in use may only be out of reach, as on a disk that is not mounted. A new one would hide that.
      if (!existsSync(file) && !catalog.fact('has secrets key')) {
        writeFileSync(`${file}.draft`, `${randomBytes(KEY_BYTES).toString('hex')}\n`, { mode: 0o600, flush: true })
        renameSync(`${file}.draft`, file)
        flush(toBytes(dirname(file)))
      }
      if (statSync(file).mode & 0o004) throw new Error('every user can read it, until you `chmod o-r` it')
      if (SYSTEM.test(realpathSync(file))) throw new Error('workspaces can read that directory, so keep it in another')
      const text = readFileSync(file, 'latin1').trim()
      if (!/^[0-9a-f]{64}$/i.test(text)) throw new Error('it does not hold 64 hexadecimal digits')
      catalog.keepFact('has secrets key', true)
      return Buffer.from(text, 'hex')
    } catch (cause) {
      throw new PawlError('damaged', `cannot read the key for secrets in ${file}: ${(cause as Error).message}`, {
        hint: 'restore it from a backup; or write a new one there with `openssl rand -hex 32`, and set each secret again',
        cause,
      })
    }
  }
}
