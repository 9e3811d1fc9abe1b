// A route is an endpoint of the protocol with its permission and its handler. The router, the permission checks and
// the OpenAPI document are all derived from it.

import type { IncomingMessage, ServerResponse } from 'node:http'
import type { z } from 'zod'
import type { Role } from '../model/roles.ts'
import { ENDPOINTS, type Endpoint, type Endpoints, type SchemaOf } from '../protocol/endpoints/all.ts'
import type { Identity } from './identity.ts'

/** What a request may do to the disk. One that `frees` is counted, but is let through over the limit. */
export type DiskEffect = 'adds' | 'frees' | 'none'

/** What every handler gets, beside the services of its server. */
export interface ApiCall<Input> {
  input: Input
  identity: Identity
  request: IncomingMessage
  response: ServerResponse
  param(name: string): string
  /** Aborts when the client disconnects. */
  readonly gone: AbortSignal
}

/** The content types of raw responses. A route with a raw response writes that response itself. */
export const RAW_ANSWERS = {
  bytes: 'application/octet-stream',
  lines: 'application/x-ndjson',
  events: 'text/event-stream',
  upgrade: undefined,
} as const

/** How the server answers one of the API's endpoints. */
export interface Handling<At, Call, Output> {
  /** The method, and the path below `/v1`. */
  at: At
  summary: string
  /**
   * The least role needed. `tenant` is an admin with no scope, `host` such an admin of the local tenant, and `owner` the
   * daemon's own user on its socket.
   */
  needs: Role | 'tenant' | 'host' | 'owner' | 'nothing'
  /** Refuses an agent inside a workspace, although its role would suffice. */
  notInside?: true
  /** What it may do to a token's disk usage, where the default of `diskEffectOf` is wrong. */
  disk?: DiskEffect
  status?: 201 | 202
  handle(call: Call): Answer<Output>
}

/** A route whose handler needs these services. Without any, it is only good for reading what the route is. */
export type ApiRoute<Services = never> = Endpoint & Handling<keyof Endpoints, Services & ApiCall<unknown>, unknown>

type Answer<T> = T | undefined | Promise<T | undefined> | Promise<void> | void

export type InputOf<At extends keyof Endpoints> = z.output<SchemaOf<Endpoints[At], 'input', z.ZodType>>

export type RouteMaker<Services> = <At extends keyof Endpoints>(
  handling: Handling<At, Services & ApiCall<InputOf<At>>, z.input<SchemaOf<Endpoints[At], 'output', z.ZodType>>>,
) => ApiRoute<Services>

/** Returns the function that defines routes whose handlers get `Services`. */
export function routeMaker<Services>(): RouteMaker<Services> {
  return (handling) => ({ ...(ENDPOINTS[handling.at] as Endpoint), ...handling }) as ApiRoute<Services>
}

export function takesQuery({ at, takesBytes }: ApiRoute): boolean {
  return at.startsWith('GET') || takesBytes === true
}

/** Unless a route says otherwise, it adds to the disk if it neither reads nor deletes. */
export function diskEffectOf({ at, needs, disk }: Pick<ApiRoute, 'needs' | 'disk'> & { at: string }): DiskEffect {
  return disk ?? (at.startsWith('GET') || needs === 'viewer' ? 'none' : at.startsWith('DELETE') ? 'frees' : 'adds')
}
