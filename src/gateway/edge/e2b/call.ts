// What the gateway's handlers for E2B's protocol share.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { e2bCaller, type Identity, reaches, type SandboxDetail, type Served } from '../../../api/index.ts'
import type { Located, Route } from '../../../control/index.ts'
import { noteWorkspace } from '../../../model/request-context.ts'
import type { TokenInfo } from '../../../protocol/live.ts'
import type { GatewayServices } from '../../services.ts'
import type { PassOptions } from '../../workers.ts'

export interface E2bRequest extends GatewayServices {
  served: Served
  request: IncomingMessage
  response: ServerResponse
  path: string
  query: URLSearchParams
  gone: AbortSignal
  /** Passes the request on to a home's worker, which checks the caller again. */
  passOn(home: string, options?: PassOptions): Promise<void>
}

export type E2bCall = E2bRequest & { identity: Identity }

export type Entry<Detail> = Located<Route & { owners: string[]; detail: Detail }>

/** Turns a token's chain into an identity, has the request cut off if the token ends, and waits for its turn. */
export async function admit(asked: E2bRequest, chain: TokenInfo[]): Promise<E2bCall> {
  const { served, response, tokens, requestLimits, gone } = asked
  const identity = e2bCaller(chain, served)
  tokens.holdRequest(identity.token.id, response)
  await requestLimits.admit(identity, served, () => gone)
  return { ...asked, identity }
}

/** Finds a sandbox of any tenant. */
export async function findSandbox(
  { directory }: GatewayServices,
  id: string,
): Promise<Entry<SandboxDetail> | undefined> {
  return (await directory.route('sandbox', id)) as Entry<SandboxDetail> | undefined
}

/** Finds a sandbox that the caller reaches, which the logs then name. */
export async function reachedSandbox(call: E2bCall, id: string): Promise<Entry<SandboxDetail> | undefined> {
  const found = await findSandbox(call, id)
  if (!found || !reaches(call.identity, subjectIn(found))) return undefined
  noteWorkspace(subjectIn(found))
  return found
}

export function subjectIn({ workspace, key, tenant, owners }: Entry<unknown>): Parameters<typeof reaches>[1] {
  return { id: workspace, name: key, tenant, ownership: { owners } }
}
