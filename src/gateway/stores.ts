// Connects to PostgreSQL, and builds what the routes that a gateway shares with a daemon need.
import { type Accounts, Tokens } from '../api/index.ts'
import { type ClusterFile, type ClusterKeys, readClusterKeys } from '../cluster/index.ts'
import {
  type ClusterStore,
  Database,
  type LiveStore,
  postgresClusterStore,
  postgresControlPlane,
  postgresLiveStore,
  postgresTemplateHomes,
  SecretsKey,
  type TemplateHomeStore,
  TenantLimits,
  Vault,
  watchChanges,
} from '../control/index.ts'
import { workspaceById } from './directory.ts'

const CONNECTIONS = 10

export interface Stores extends Pick<ClusterStore, 'homes' | 'directory'> {
  keys: ClusterKeys
  templateHomes: TemplateHomeStore
  tokens: Tokens
  /** Removing a tenant takes workers too. */
  accounts: Omit<Accounts, 'removeTenant'>
  live: LiveStore
  close(): Promise<void>
}

export async function openStores(cluster: ClusterFile): Promise<Stores> {
  const keys = readClusterKeys(cluster)
  const database = await Database.open({ url: cluster.postgres, connections: CONNECTIONS })
  const control = postgresControlPlane(database)
  const { homes, directory } = postgresClusterStore(database)
  const accounts: Stores['accounts'] = {
    control,
    vault: new Vault(control.secrets, new SecretsKey(() => keys.secrets)),
    // A share of a machine means nothing where the machines differ.
    limits: new TenantLimits(control.tenants, () => ({})),
    checkReaches: (identity, id) => workspaceById({ directory, identity }, id),
    // Each worker finds out what its own machine can enforce, and reads changed limits by itself.
    checkEnforceable: () => undefined,
    putInForce: async () => undefined,
    // Each worker records its own, every little while.
    recordUsage: async () => undefined,
  }
  const tokens = new Tokens(control.tokens)
  await watchChanges(database, { tokens: () => tokens.enforceSoon() }).catch(async (error) => {
    await database.close()
    throw error
  })
  return {
    keys,
    homes,
    directory,
    live: postgresLiveStore(database),
    templateHomes: postgresTemplateHomes(database),
    accounts,
    tokens,
    close: () => database.close(),
  }
}
