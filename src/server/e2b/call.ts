// What the two halves of E2B's protocol share: the calls on sandboxes, and the calls into one.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { PawlError } from '../../model/errors.ts'
import type { Role } from '../../model/roles.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { Identity, Served } from '../identity.ts'
import type { Parts } from '../route.ts'

export interface E2bCall extends Parts {
  identity: Identity
  served: Served
  request: IncomingMessage
  response: ServerResponse
  query: URLSearchParams
  gone: AbortSignal
}

/** The identity has been given access to the sandbox, and that is not paused. */
export interface InnerCall extends E2bCall {
  sandbox: Workspace
}

export interface ControlRoute {
  at: `${'GET' | 'POST' | 'DELETE'} /${string}`
  needs: Role
  /** 200, unless there is no result, which is 204. */
  status?: 201
  /** `id` is the one in the path. */
  handle(call: E2bCall, id: string, body: unknown): unknown
}

/** By method and path. Each writes its own answer. */
export type InnerRoutes = Record<string, (call: InnerCall) => Promise<void>>

export function unsupported(what: string, instead?: string): PawlError {
  return new PawlError('unsupported', `pawl does not support ${what}`, {
    hint: instead ?? 'docs/e2b.md in its package lists what it does',
  })
}

/** The SDK shows only a message. */
export function inWords({ message, hint }: PawlError): string {
  return hint ? `${message} (${hint})` : message
}
