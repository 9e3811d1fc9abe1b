import type { Registry } from '../workspace/index.ts'
import { Claims } from './claims.ts'
import { Ledger } from './ledger.ts'

/** The state that a workspace shares with its forks, and that undo does not revert. */
export interface SessionContext {
  claims: Claims
  ledger: Ledger
}

export function createSessionContext(registry: Registry): SessionContext {
  return { claims: new Claims(registry), ledger: new Ledger(registry) }
}
