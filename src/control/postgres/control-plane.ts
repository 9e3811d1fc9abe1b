// The control plane of a cluster. Each method that writes is one transaction, which first locks what it decides about.
import type { ControlPlane } from '../control-plane.ts'
import { postgresAudit } from './audit.ts'
import { postgresClaims } from './claims.ts'
import type { Database } from './database.ts'
import { postgresLedger } from './ledger.ts'
import { postgresSecrets } from './secrets.ts'
import type { Transact, Transaction } from './sql.ts'
import { postgresTemplates } from './templates.ts'
import { postgresTenants } from './tenants.ts'
import { postgresTokens } from './tokens.ts'
import { postgresUsage } from './usage.ts'
import { postgresWorkspaces } from './workspaces.ts'

/** Throws unless the process still holds its home's lease, and keeps that from changing until the transaction ends. */
export type Fence = (transaction: Transaction) => Promise<unknown>

/** `fence` guards what belongs to a home: its registrations, claims, ledger and usage. */
export function postgresControlPlane(database: Database, fence?: Fence): ControlPlane {
  const fenced: Transact = (work) =>
    database.transaction(async (transaction) => {
      await fence?.(transaction)
      return work(transaction)
    })
  return {
    tenants: postgresTenants(database),
    usage: postgresUsage(database, fenced),
    tokens: postgresTokens(database),
    secrets: postgresSecrets(database),
    templates: postgresTemplates(database),
    claims: postgresClaims(database, fenced),
    ledger: postgresLedger(database, fenced),
    workspaces: postgresWorkspaces(database, fenced),
    audit: postgresAudit(database),
  }
}
