import { createHmac, randomBytes } from 'node:crypto'
import type { Catalog } from '../store/index.ts'

/** Derives a secret that is stable for one purpose and one PAWL_HOME. No workspace can read the underlying key. */
export function derive(catalog: Catalog, purpose: string): Buffer {
  const key = catalog.fact<string>('signing key') ?? catalog.keepFact('signing key', randomBytes(32).toString('hex'))
  return createHmac('sha256', key).update(purpose).digest()
}
