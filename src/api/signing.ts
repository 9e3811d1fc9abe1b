import { createHmac } from 'node:crypto'

/** Derives a secret that is stable for one purpose. A cluster's gateways and workers all derive the same. */
export type Derive = (purpose: string) => Buffer

/** What a cluster's key is derived for, to get the key behind its `Derive`. */
export const LINKS_KEY = 'links and webhooks'

export function deriveFrom(key: string | Buffer): Derive {
  return (purpose) => createHmac('sha256', key).update(purpose).digest()
}
