// The state that all hosts share: tenants, tokens, secrets, claims, the ledger, and the names and ids of workspaces.
export type * from './control-plane.ts'
export { changedLimits } from './limit-changes.ts'
export { SecretsKey } from './secrets/key.ts'
export { type StoredSecret, Vault } from './secrets/vault.ts'
export { sqliteControlPlane } from './sqlite/control-plane.ts'
export type { TemplateRow } from './templates.ts'
export type * from './usage-store.ts'
