// Types shared by both halves of E2B's protocol: control calls, which manage sandboxes, and inner calls into one.

import type { IncomingMessage, ServerResponse } from 'node:http'
import type { DiskEffect, Identity, Served } from '../../api/index.ts'
import { unsupported } from '../../api/index.ts'
import type { Role } from '../../model/roles.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { DaemonServices } from '../route.ts'

export interface E2bCall extends DaemonServices {
  identity: Identity
  served: Served
  request: IncomingMessage
  response: ServerResponse
  query: URLSearchParams
  gone: AbortSignal
}

/** A call into a sandbox. The identity has been given access to it, and it is not paused. */
export interface InnerCall extends E2bCall {
  sandbox: Workspace
}

export interface ControlRoute {
  at: `${'GET' | 'POST' | 'PUT' | 'DELETE'} /${string}`
  needs: Role
  /** As for a route of pawl's own API. */
  disk?: DiskEffect
  /** The status on success. By default it is 200, or 204 if there is no result. */
  status?: 201
  /** `id` is the one in the path. */
  handle(call: E2bCall, id: string, body: unknown): unknown
}

/** Handlers by method and path. Each writes its own response. */
export type InnerRoutes = Record<string, (call: InnerCall) => Promise<void>>

/** Refuses the options that a schema does not name, because ignoring one might open what the caller meant to close. */
export function checkKnown(given: object, { shape }: { shape: object }, prefix = ''): void {
  const unknown = Object.keys(given).filter((name) => !Object.hasOwn(shape, name))
  if (unknown.length > 0) throw unsupported(`the option ${unknown.map((name) => prefix + name).join(', ')}`)
}
