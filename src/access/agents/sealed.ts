// Keeps a session's placeholders working after its daemon has gone. Their values are stored encrypted, and the key is
// only in the session's environment, which the supervisor holds. So PAWL_HOME alone gives nothing away.

import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto'
import { Authority, type GivenSecret, type Lease, type SavedAuthority } from '../../egress/index.ts'
import { loggedUnlessGone } from '../../store/index.ts'
import type { SessionRecord, WorkingCopy, Workspace } from '../../workspace/index.ts'

const VARIABLE = 'PAWL_SESSION_SECRET'
const CIPHER = 'aes-256-gcm'
const TAG_BYTES = 16
/** Each key encrypts one message, so the nonce need not vary. */
const NONCE = Buffer.alloc(12)

interface Contents {
  given: GivenSecret[]
  authority: SavedAuthority
}

const reopened = new WeakMap<WorkingCopy, Map<number, Promise<Lease | undefined>>>()

/** Encrypts a lease's secrets with a new key, and puts that key into `env`. */
export function seal({ redactor }: Workspace, { given, authority }: Lease, env: Record<string, string>): string {
  const key = randomBytes(32)
  env[VARIABLE] = key.toString('hex')
  redactor.learn([env[VARIABLE]])
  const cipher = createCipheriv(CIPHER, key, NONCE)
  const text = JSON.stringify({ given, authority: authority.saved } satisfies Contents, withoutGuarded)
  return Buffer.concat([cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64')
}

/** Recovers the lease of a session that an earlier daemon started. */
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
  const bytes = Buffer.from(sealed, 'base64')
  const decipher = createDecipheriv(CIPHER, Buffer.from(key, 'hex'), NONCE).setAuthTag(bytes.subarray(-TAG_BYTES))
  const text = Buffer.concat([decipher.update(bytes.subarray(0, -TAG_BYTES)), decipher.final()]).toString()
  const { given, authority } = JSON.parse(text) as Contents
  const lease = await secrets.lease([], '/', {}, { given })
  lease.authority = new Authority(authority)
  void channel.tell('wait', { tag }).then(() => lease.end())
  return lease
}

/**
 * A JSON replacer that drops each secret with an `admits` function. The function cannot be stored, and the secret must
 * not come back without that restriction.
 */
function withoutGuarded(name: string, value: unknown): unknown {
  return name === 'given' ? (value as GivenSecret[]).filter(({ admits }) => !admits) : value
}
