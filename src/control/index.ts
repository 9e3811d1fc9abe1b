// The state that all hosts share: tenants, tokens, claims, the ledger, and the names and ids of workspaces.
export type * from './control-plane.ts'
export { sqliteControlPlane } from './sqlite/control-plane.ts'
