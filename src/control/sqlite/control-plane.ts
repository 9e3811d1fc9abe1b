// The control plane of a single host, in its own catalog. Each method is one synchronous transaction.
import type { Catalog } from '../../store/index.ts'
import type { ControlPlane } from '../control-plane.ts'
import { sqliteAudit } from './audit.ts'
import { sqliteClaims } from './claims.ts'
import { sqliteLedger } from './ledger.ts'
import { sqliteSecrets } from './secrets.ts'
import { sqliteTemplates } from './templates.ts'
import { sqliteTenants } from './tenants.ts'
import { sqliteTokens } from './tokens.ts'
import { sqliteUsage } from './usage.ts'
import { sqliteWorkspaces } from './workspaces.ts'

export function sqliteControlPlane(catalog: Catalog): ControlPlane {
  return {
    tenants: sqliteTenants(catalog),
    usage: sqliteUsage(catalog),
    tokens: sqliteTokens(catalog),
    secrets: sqliteSecrets(catalog),
    templates: sqliteTemplates(catalog),
    claims: sqliteClaims(catalog),
    ledger: sqliteLedger(catalog),
    workspaces: sqliteWorkspaces(catalog),
    audit: sqliteAudit(catalog),
  }
}
