// A sandbox's access secrets. Each stands for one pawl token in one sandbox, and stops working when that token ends.
import { hash } from 'node:crypto'
import { PawlError } from '../../model/errors.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { DaemonServices } from '../route.ts'
import { derive, isSameSecret } from '../signing.ts'
import type { Sandbox } from './sandboxes.ts'

type Purpose = 'access' | 'traffic'

export function secretFor(
  { store, id, name }: Pick<Workspace, 'store' | 'id' | 'name'>,
  purpose: Purpose,
  token: number,
): string {
  return `${token}.${derive(store.catalog, `sandbox ${purpose} ${id} ${name} ${token}`).toString('base64url')}`
}

/** The id of the token that a secret stands for, if it is this sandbox's. */
export function tokenBehind(sandbox: Workspace, purpose: Purpose, secret: unknown): number | undefined {
  const token = Number.parseInt(String(secret), 10)
  return isSameSecret(String(secret), secretFor(sandbox, purpose, token)) ? token : undefined
}

/**
 * Finds the sandbox and token that signed a link from the SDK's `downloadUrl` or `uploadUrl`. The link names no
 * sandbox, so each one that could answer is tried.
 */
export function signerOf(
  { registry }: DaemonServices,
  operation: 'read' | 'write',
  query: URLSearchParams,
): { sandbox: Sandbox; token: number } {
  const [path, user, expires] = ['path', 'username', 'signature_expiration'].map((name) => query.get(name))
  const signatureWith = (secret: string): string => {
    const signed = [path ?? '', operation, user ?? '', secret, ...(expires ? [expires] : [])].join(':')
    return `v1_${hash('sha256', signed, 'base64').replace(/=+$/, '')}`
  }
  // These two messages are in E2B's words.
  if (expires && !(Number(expires) * 1000 > Date.now()))
    throw new PawlError('unauthorized', 'signature is already expired')
  const { store } = registry
  for (const { id, name, tokens } of registry.table.usableSandboxes())
    for (const token of JSON.parse(tokens) as number[])
      if (isSameSecret(query.get('signature') ?? '', signatureWith(secretFor({ store, id, name }, 'access', token))))
        return { sandbox: registry.get(id) as Sandbox, token }
  throw new PawlError('unauthorized', 'invalid signature')
}
