// A sandbox's access secrets. Each stands for one pawl token in one sandbox, and stops working when that token ends.
import { hash } from 'node:crypto'
import { PawlError } from '../../model/errors.ts'
import type { Store } from '../../store/index.ts'
import type { DaemonServices } from '../route.ts'
import { derive, isSameSecret } from '../signing.ts'

type Purpose = 'access' | 'traffic'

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
 * sandbox, so each one that could answer is tried.
 */
export function signerOf(
  { registry }: DaemonServices,
  operation: 'read' | 'write',
  query: URLSearchParams,
): { id: string; token: number } {
  const [path, user, expires] = ['path', 'username', 'signature_expiration'].map((name) => query.get(name))
  const signatureWith = (secret: string): string => {
    const signed = [path ?? '', operation, user ?? '', secret, ...(expires ? [expires] : [])].join(':')
    return `v1_${hash('sha256', signed, 'base64').replace(/=+$/, '')}`
  }
  // The messages are in E2B's words.
  if (!query.get('signature')) throw new PawlError('unauthorized', 'missing signature query parameter')
  if (expires && !(Number(expires) * 1000 > Date.now()))
    throw new PawlError('unauthorized', 'signature is already expired')
  for (const { name: id, tokens } of registry.table.usableSandboxes())
    for (const token of JSON.parse(tokens) as number[])
      if (isSameSecret(query.get('signature') ?? '', signatureWith(secretFor(registry.store, id, 'access', token))))
        return { id, token }
  throw new PawlError('unauthorized', 'invalid signature')
}
