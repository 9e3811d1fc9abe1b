import { randomBytes } from 'node:crypto'
import { type Derive, deriveFrom } from '../api/index.ts'
import type { Catalog } from '../store/index.ts'

const clusterKeys = new WeakMap<Catalog, Buffer>()

/** Derives the secrets of one PAWL_HOME. No workspace can read the underlying key. */
export function deriverOf(catalog: Catalog): Derive {
  const ownKey = (): string =>
    catalog.fact<string>('signing key') ?? catalog.keepFact('signing key', randomBytes(32).toString('hex'))
  return (purpose) => deriveFrom(clusterKeys.get(catalog) ?? ownKey())(purpose)
}

/** Makes a home derive the secrets that the gateways do. The key stays out of the catalog, which goes to S3. */
export function useClusterKey(catalog: Catalog, key: Buffer): void {
  clusterKeys.set(catalog, key)
}
