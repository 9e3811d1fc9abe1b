import type { Registry } from '../workspace/index.ts'
import { Claims } from './claims.ts'
import { Ledger } from './ledger.ts'
import { ProviderLogins } from './provider-logins.ts'

/** The state that a workspace shares with others, and that undo does not revert. */
export interface SessionContext {
  claims: Claims
  ledger: Ledger
  providerLogins: ProviderLogins
}

export function createSessionContext(registry: Registry): SessionContext {
  return { claims: new Claims(registry), ledger: new Ledger(registry), providerLogins: new ProviderLogins(registry) }
}
