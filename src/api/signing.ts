import { createHmac } from 'node:crypto'

/** Derives a secret that is stable for one purpose. A cluster's gateways and workers all derive the same. */
export type Derive = (purpose: string) => Buffer

export function deriveFrom(key: string | Buffer): Derive {
  return (purpose) => createHmac('sha256', key).update(purpose).digest()
}
