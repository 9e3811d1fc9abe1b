// Makes a token with no other token to show. Whoever can read the cluster file and its key is the operator.
import { makeToken, operator, parse } from '../api/index.ts'
import { readClusterFile } from '../cluster/index.ts'
import { ENDPOINTS } from '../protocol/endpoints/all.ts'
import type { GatewayProgram } from '../protocol/requests.ts'
import { openStores } from './stores.ts'

export const createOperatorsToken: GatewayProgram['createToken'] = async (file, given) => {
  const input = parse(ENDPOINTS['POST /tokens'].input, given)
  const stores = await openStores(readClusterFile(file))
  try {
    const made = await makeToken({ ...stores, identity: operator('cli'), input })
    const { id, name, tenant, role, createdAt: at } = made
    const entry = {
      at,
      tenant,
      actor: 'cli',
      action: 'POST /tokens',
      subject: { id, name, tenant, role },
      outcome: 'ok',
    }
    await stores.accounts.control.audit.write([entry], false)
    return made
  } finally {
    await stores.close()
  }
}
