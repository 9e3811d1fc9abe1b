// A route is an endpoint of the protocol with its permission and its handler. The router, the permission checks and
// the OpenAPI document are all derived from it.

import type { IncomingMessage, ServerResponse } from 'node:http'
import type { z } from 'zod'
import type { Launcher, Triggers } from '../exec/index.ts'
import type { Role } from '../model/roles.ts'
import type { Notice } from '../protocol/api.ts'
import { ENDPOINTS, type Endpoint, type Endpoints, type SchemaOf } from '../protocol/endpoints/all.ts'
import type { SessionContext } from '../sessions/index.ts'
import type { TemplateBuilds } from '../templates/index.ts'
import type { CaptureMode, LockedAfter, Registry, Workspace } from '../workspace/index.ts'
import type { Identity } from './identity.ts'
import type { Health } from './operations/health.ts'
import type { Observer } from './operations/observer.ts'
import type { Successor } from './operations/restart.ts'
import type { Previews } from './previews/previews.ts'
import type { DiskEffect, Quotas } from './quotas/quotas.ts'
import type { TenantRemoval } from './tenant-removal.ts'
import type { Tokens } from './tokens.ts'

/** The parts of the daemon that routes work with. */
export interface DaemonServices {
  registry: Registry
  tokens: Tokens
  tenantRemoval: TenantRemoval
  quotas: Quotas
  previews: Previews
  triggers: Triggers
  templateBuilds: TemplateBuilds
  sessionContext: SessionContext
  launch: Launcher
  observer: Observer
  health: Health
  daemon: {
    /** Stops every workspace. The process ends once the answer has been sent. */
    stop(): Promise<{ notices: Notice[] }>
    /** Replaces the process's program once the answer has been sent. The workspaces go on. */
    restart(successor: Successor, gone: AbortSignal): Promise<void>
    /** True once the daemon takes no more requests. */
    isStopping(): boolean
    afterWork(): void
    expiryChanged(): void
    /** Serves the API on a connection. */
    admit(socket: IncomingMessage['socket']): void
  }
}

export interface Call<Input> extends DaemonServices {
  input: Input
  identity: Identity
  request: IncomingMessage
  response: ServerResponse
  param(name: string): string
  /** The workspace in the path. The router has checked that the identity can reach it. */
  readonly workspace: Workspace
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
interface Handling<At, Input, Output> {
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
  handle(call: Call<Input>): Answer<Output>
}

export type Route = Endpoint & Handling<keyof Endpoints, unknown, unknown>

type Answer<T> = T | undefined | Promise<T | undefined> | Promise<void> | void

export function route<At extends keyof Endpoints>(
  handling: Handling<
    At,
    z.output<SchemaOf<Endpoints[At], 'input', z.ZodType>>,
    z.input<SchemaOf<Endpoints[At], 'output', z.ZodType>>
  >,
): Route {
  return { ...(ENDPOINTS[handling.at] as Endpoint), ...handling } as Route
}

export function takesQuery({ at, takesBytes }: Route): boolean {
  return at.startsWith('GET') || takesBytes === true
}

/** Unless a route says otherwise, it adds to the disk if it neither reads nor deletes. */
export function diskEffectOf({ at, needs, disk }: Pick<Route, 'needs' | 'disk'> & { at: string }): DiskEffect {
  return disk ?? (at.startsWith('GET') || needs === 'viewer' ? 'none' : at.startsWith('DELETE') ? 'frees' : 'adds')
}

/** Makes a handler that runs one verb while holding the workspace's lock. See `Workspace.withLock`. */
export function withLock<Mode extends CaptureMode, Input, Result>(
  capture: Mode,
  verb: (workspace: LockedAfter[Mode], caller: Identity, input: Input, call: Call<Input>) => Result | Promise<Result>,
) {
  return (call: Call<Input>): Promise<Result> =>
    call.workspace.withLock(capture, (locked) => verb(locked, call.identity, call.input, call))
}
