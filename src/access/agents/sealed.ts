// Keeps a session's API keys working in a fork of its virtual machine. They are stored encrypted in the session's record,
// and the key is only in the session's environment, which the supervisor holds.

import { Authority, type GivenSecret, type Lease, type SavedAuthority } from '../../egress/index.ts'
import { loggedUnlessGone } from '../../store/index.ts'
import type { SessionRecord, WorkingCopy, Workspace } from '../../workspace/index.ts'
import { decrypt, encrypt, newKey } from '../environment/one-time-keys.ts'

const VARIABLE = 'PAWL_SESSION_SECRET'

interface Contents {
  given: GivenSecret[]
  authority: SavedAuthority
}

const reopened = new WeakMap<WorkingCopy, Map<number, Promise<Lease | undefined>>>()

/** Encrypts a lease's secrets with a new key, and puts that key into `env`. */
export function seal({ redactor }: Workspace, { given, authority }: Lease, env: Record<string, string>): string {
  const key = newKey()
  env[VARIABLE] = key
  redactor.learn([key])
  // A function cannot be stored, and a secret must not come back without the one that restricts it.
  return encrypt(key, { given: given.filter(({ admits }) => !admits), authority: authority.saved } satisfies Contents)
}

/** Recovers the lease of a session that another workspace or an earlier daemon started. */
export function reopen(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  session: SessionRecord,
): Promise<Lease | undefined> {
  const leases = reopened.get(workingCopy) ?? new Map<number, Promise<Lease | undefined>>()
  const lease = leases.get(session.step) ?? unseal(workspace, workingCopy, session)
  reopened.set(workingCopy, leases.set(session.step, lease))
  return lease
}

async function unseal(
  { secrets }: Workspace,
  { channel }: WorkingCopy,
  { step: tag, sealed }: SessionRecord,
): Promise<Lease | undefined> {
  const output = sealed
    ? await channel
        .call('output', { tag, withEnv: true })
        .catch(loggedUnlessGone('could not read the key of a session'))
    : undefined
  const key = output?.env?.find((each) => each.startsWith(`${VARIABLE}=`))?.slice(VARIABLE.length + 1)
  if (!sealed || !key) return undefined
  const { given, authority } = decrypt<Contents>(key, sealed)
  const lease = await secrets.lease([], '/', {}, { given })
  lease.authority = new Authority(authority)
  void channel.tell('wait', { tag }).then(() => lease.end())
  return lease
}
