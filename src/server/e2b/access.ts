// A sandbox's access secrets. Each stands for one pawl token in one sandbox, and stops working when that token ends.
import { hash } from 'node:crypto'
import { setImmediate } from 'node:timers/promises'
import { isSameSecret } from '../../api/index.ts'
import { PawlError } from '../../model/errors.ts'
import { Mutex } from '../../model/locks.ts'
import type { Store } from '../../store/index.ts'
import { derive } from '../signing.ts'
import type { E2bCall } from './call.ts'

type Purpose = 'access' | 'traffic'

/** How many sandboxes are tried for signed links in one turn of the event loop, however many links are waiting. */
const BATCH = 20
const turns = new Mutex()

/** Only the sandbox's id goes into a secret, so that a wrong one is refused alike whether or not the sandbox exists. */
export function secretFor({ catalog }: Store, id: string, purpose: Purpose, token: number): string {
  return `${token}.${derive(catalog, `sandbox ${purpose} ${id} ${token}`).toString('base64url')}`
}

/** The id of the token that a secret stands for, if it is this sandbox's. */
export function tokenBehind(store: Store, id: string, purpose: Purpose, secret: unknown): number | undefined {
  const token = Number.parseInt(String(secret), 10)
  return isSameSecret(String(secret), secretFor(store, id, purpose, token)) ? token : undefined
}

/**
 * Finds the sandbox and token that signed a link from the SDK's `downloadUrl` or `uploadUrl`. The link names no
 * sandbox, so each one that could answer is tried, newest first. Anybody can send a link, so the search gives way to the
 * daemon's other work, and ends when the sender has gone.
 */
export async function signerOf(
  { registry, gone }: Pick<E2bCall, 'registry' | 'gone'>,
  operation: 'read' | 'write',
  query: URLSearchParams,
): Promise<{ id: string; token: number }> {
  const [path, user, expires] = ['path', 'username', 'signature_expiration'].map((name) => query.get(name))
  const signatureWith = (secret: string): string => {
    const signed = [path ?? '', operation, user ?? '', secret, ...(expires ? [expires] : [])].join(':')
    return `v1_${hash('sha256', signed, 'base64').replace(/=+$/, '')}`
  }
  // The messages are in E2B's words.
  if (!query.get('signature')) throw new PawlError('unauthorized', 'missing signature query parameter')
  if (expires && !(Number(expires) * 1000 > Date.now()))
    throw new PawlError('unauthorized', 'signature is already expired')
  for (let before = Number.MAX_SAFE_INTEGER; !gone.aborted; ) {
    await turns.run(() => setImmediate())
    const batch = registry.table.usableSandboxes(before, BATCH)
    for (const { name: id, tokens } of batch)
      for (const token of JSON.parse(tokens) as number[])
        if (isSameSecret(query.get('signature') ?? '', signatureWith(secretFor(registry.store, id, 'access', token))))
          return { id, token }
    const last = batch[BATCH - 1]
    if (!last) break
    before = last.id
  }
  throw new PawlError('unauthorized', 'invalid signature')
}
