// The key for secrets on one machine. It is a file of its own, so that a copy of the catalog does not carry it.
import { randomBytes } from 'node:crypto'
import { existsSync, readFileSync, realpathSync, renameSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { SecretsKey } from '../../control/index.ts'
import { flush } from '../../linux/directories.ts'
import { PawlError } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'
import { type Catalog, logError, type Store } from '../../store/index.ts'

const KEY_BYTES = 32
/** A workspace with no project is shown these directories whole. */
const SYSTEM = /^\/(usr|s?bin|lib\w*|nix\/store|etc\/(ssl\/certs|pki))\//

/** The file that the operator has named for the key, if any. */
export function namedKeyFile(catalog: Catalog): string | undefined {
  return catalog.fact<string>('secrets key file')
}

export function secretsKeyFile({ home, catalog }: Pick<Store, 'home' | 'catalog'>): string {
  return namedKeyFile(catalog) ?? join(home, 'secrets.key')
}

/** The place that PAWL_SECRETS_KEY_FILE names is remembered, because any command may start the next daemon. */
export function secretsKeyOf(
  store: Pick<Store, 'home' | 'catalog'>,
  named = process.env.PAWL_SECRETS_KEY_FILE,
): SecretsKey {
  if (named) store.catalog.keepFact('secrets key file', resolve(named))
  const file = secretsKeyFile(store)
  const key = new SecretsKey(() => load(file, store.catalog))
  try {
    // The file must exist before any workspace starts, so that it is closed to all of them.
    if (named) key.derive([])
  } catch (error) {
    logError('the key for secrets cannot be used', error)
  }
  return key
}

function load(file: string, catalog: Catalog): Buffer {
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
