// Everything that is stored in PostgreSQL. The driver loads only when a database is opened.

export { watchChanges } from './changes.ts'
export type { DatabaseSettings } from './connection.ts'
export { type Fence, postgresControlPlane } from './control-plane.ts'
export { Database } from './database.ts'
export { postgresClusterStore } from './homes/store.ts'
export { holdLease } from './homes/workers.ts'
export { postgresLiveStore } from './live/store.ts'
export { postgresOtherHosts } from './other-hosts.ts'
export type { Sql, Transaction } from './sql.ts'
export { postgresTemplateHomes } from './template-homes.ts'
