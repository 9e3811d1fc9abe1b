// Who may use a sandbox. Each of its secrets stands for one pawl token in that sandbox, and ends with the token.
import { hash } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { isCustomer } from '../../model/names.ts'
import { noteCaller } from '../../model/request-context.ts'
import type { TokenInfo } from '../../protocol/live.ts'
import { holderOf, type Identity, type Served } from '../identity.ts'
import { isSameSecret } from '../same-secret.ts'
import type { Derive } from '../signing.ts'
import type { Tokens } from '../tokens.ts'
import type { SandboxPort } from './addressing.ts'
import { sandboxIsGone } from './errors.ts'

export const TRAFFIC_HEADER = 'e2b-traffic-access-token'

type Purpose = 'access' | 'traffic'

/** Only the sandbox's id goes into a secret, so that a wrong one is refused alike whether or not the sandbox exists. */
export function secretFor(derive: Derive, id: string, purpose: Purpose, token: number): string {
  return `${token}.${derive(`sandbox ${purpose} ${id} ${token}`).toString('base64url')}`
}

/** The id of the token that a secret stands for, if it is this sandbox's. */
export function tokenBehind(derive: Derive, id: string, purpose: Purpose, secret: unknown): number | undefined {
  const token = Number.parseInt(String(secret), 10)
  return isSameSecret(String(secret), secretFor(derive, id, purpose, token)) ? token : undefined
}

/** Turns a token's chain into the identity of an E2B call, or throws if the token has ended. */
export function e2bCaller(chain: TokenInfo[], served: Served): Identity & { token: TokenInfo } {
  const identity = holderOf(chain, served, 'e2b')
  if (!identity?.token)
    throw new PawlError('unauthorized', 'the token is unknown, revoked or expired', {
      hint: prose`set E2B_API_KEY to one from ${cli`token create --own`}`,
    })
  noteCaller(identity)
  return { ...identity, token: identity.token }
}

/** As in pawl's own API, a token that is tied to certain workspaces may fork them, but may make no others. */
export function checkMayMakeSandboxes({ scope }: Identity): void {
  if (scope?.length)
    throw new PawlError('forbidden', 'the token is tied to certain workspaces', {
      hint: prose`for sandboxes, make one with ${cli`token create --own`}`,
    })
}

/**
 * Finds the sandbox and token that signed a link from the SDK's `downloadUrl` or `uploadUrl`. The link names no
 * sandbox, so each of the `candidates` is tried.
 */
export async function signerOf(
  derive: Derive,
  method: string | undefined,
  query: URLSearchParams,
  candidates: AsyncIterable<{ id: string; tokens: number[] }>,
): Promise<{ id: string; token: number }> {
  const [path, user, expires] = ['path', 'username', 'signature_expiration'].map((name) => query.get(name))
  const operation = method === 'GET' ? 'read' : 'write'
  const signatureWith = (secret: string): string => {
    const signed = [path ?? '', operation, user ?? '', secret, ...(expires ? [expires] : [])].join(':')
    return `v1_${hash('sha256', signed, 'base64').replace(/=+$/, '')}`
  }
  // The messages are in E2B's words.
  if (!query.get('signature')) throw new PawlError('unauthorized', 'missing signature query parameter')
  if (expires && !(Number(expires) * 1000 > Date.now()))
    throw new PawlError('unauthorized', 'signature is already expired')
  for await (const { id, tokens } of candidates)
    for (const token of tokens)
      if (isSameSecret(query.get('signature') ?? '', signatureWith(secretFor(derive, id, 'access', token))))
        return { id, token }
  throw new PawlError('unauthorized', 'invalid signature')
}

/** What decides who may visit a sandbox's ports. `tokens` are those that have connected to it. */
export interface PortAccess {
  tenant: string
  isPrivate?: boolean | undefined
  tokens: number[]
}

/** Throws unless a request may visit a sandbox's port. Returns the token with whose end the visit must end, if any. */
export async function admitVisitor(
  { derive, tokens }: { derive: Derive; tokens: Tokens },
  { id, port }: SandboxPort,
  { headers }: IncomingMessage,
  sandbox: PortAccess | undefined,
): Promise<number | undefined> {
  if (!Number.isInteger(port) || port < 1 || port > 65_535) throw new PawlError('invalid', 'that is no port')
  // The id tells if a sandbox is private, so a visitor without its token is refused even if the sandbox is unknown.
  const { isPrivate = id.startsWith('p'), tokens: admitted = [] } = sandbox ?? {}
  const candidates = isPrivate ? [tokenBehind(derive, id, 'traffic', headers[TRAFFIC_HEADER]) ?? 0] : admitted
  const token = (await tokens.validAmong(candidates)).at(-1)
  if (isPrivate && token === undefined)
    throw new PawlError('forbidden', `this sandbox needs its token in ${TRAFFIC_HEADER}`)
  if (!sandbox || (token !== undefined && !admitted.includes(token))) throw sandboxIsGone()
  // A customer's public ports stay open when it replaces its key.
  if (!isPrivate && isCustomer(sandbox.tenant)) return undefined
  if (token === undefined) throw new PawlError('forbidden', "this sandbox's key has ended")
  return token
}
