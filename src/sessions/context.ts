import type { Registry } from '../workspace/registry.ts'
import { Claims } from './claims.ts'
import { Ledger } from './ledger.ts'

/** What a workspace shares with its forks, and what no undo reaches. */
export interface Desk {
  claims: Claims
  ledger: Ledger
}

export function openDesk(registry: Registry): Desk {
  return { claims: new Claims(registry), ledger: new Ledger(registry) }
}
