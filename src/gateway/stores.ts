// Connects to PostgreSQL, and builds what the routes that a gateway shares with a daemon need.
import { type Accounts, type ApiServices, Tokens } from '../api/index.ts'
import { type ClusterFile, type ClusterKeys, readClusterKeys } from '../cluster/index.ts'
import {
  type ClusterStore,
  Database,
  postgresClusterStore,
  postgresControlPlane,
  SecretsKey,
  TenantLimits,
  Vault,
} from '../control/index.ts'
import { PawlError } from '../model/errors.ts'
import { workspaceById } from './directory.ts'

export interface Stores extends ApiServices, Pick<ClusterStore, 'homes' | 'directory'> {
  keys: ClusterKeys
  close(): Promise<void>
}

export async function openStores(cluster: ClusterFile): Promise<Stores> {
  const keys = readClusterKeys(cluster)
  const database = await Database.open({ url: cluster.postgres })
  const control = postgresControlPlane(database)
  const { homes, directory } = postgresClusterStore(database)
  const accounts: Accounts = {
    control,
    vault: new Vault(control.secrets, new SecretsKey(() => keys.secrets)),
    // A share of a machine means nothing where the machines differ.
    limits: new TenantLimits(control.tenants, () => ({})),
    checkReaches: (identity, id) => workspaceById({ directory, identity }, id),
    // Each worker finds out what its own machine can enforce, and reads changed limits by itself.
    checkEnforceable: () => undefined,
    putInForce: async () => undefined,
    removeTenant: () => Promise.reject(new PawlError('refused', 'a cluster cannot remove a tenant')),
    // Each worker records its own, every little while.
    recordUsage: async () => undefined,
  }
  return { keys, homes, directory, accounts, tokens: new Tokens(control.tokens), close: () => database.close() }
}
