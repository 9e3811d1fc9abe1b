// What a route is. The router, the checks of who may call it and the OpenAPI document all come from this one form.

import type { IncomingMessage, ServerResponse } from 'node:http'
import type { z } from 'zod'
import type { Launcher, Triggers } from '../exec/index.ts'
import type { Role } from '../model/roles.ts'
import type { Notice } from '../protocol/api.ts'
import type { SessionContext } from '../sessions/index.ts'
import type { Locked, Registry, Workspace } from '../workspace/index.ts'
import type { Identity } from './identity.ts'
import type { Previews } from './previews/previews.ts'
import type { Tokens } from './tokens.ts'

/** The parts of the daemon that routes work with. */
export interface Parts {
  registry: Registry
  tokens: Tokens
  previews: Previews
  triggers: Triggers
  sessionContext: SessionContext
  launch: Launcher
  daemon: {
    /** Stops every workspace. The process ends once the answer has been sent. */
    stop(): Promise<{ notices: Notice[] }>
    /** The store is closed. */
    isStopping(): boolean
    afterWork(): void
    expiryChanged(): void
    /** Serves the API on a connection. */
    admit(socket: IncomingMessage['socket']): void
  }
}

export interface Call<Input> extends Parts {
  input: Input
  identity: Identity
  request: IncomingMessage
  response: ServerResponse
  param(name: string): string
  /** The one in the path, which the identity is known to reach. */
  readonly workspace: Workspace
  /** The client has left. */
  readonly gone: AbortSignal
}

/** A route that answers in one of these ways writes the answer itself. */
export const RAW_ANSWERS = {
  bytes: 'application/octet-stream',
  lines: 'application/x-ndjson',
  events: 'text/event-stream',
  upgrade: undefined,
} as const

export interface Route<Input extends z.ZodType = z.ZodType, Output extends z.ZodType = z.ZodType> {
  /** The method, and the path below `/v1`. */
  at: `${'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'} /${string}`
  summary: string
  /** The least role. `host` is an admin that is tied to no workspaces, and `owner` the daemon's own user on its socket. */
  needs: Role | 'host' | 'owner' | 'nothing'
  /** The agent inside a workspace is refused, although its role would do. */
  notInside?: true
  /** In the query for GET and PUT, and otherwise in the body as JSON. */
  input?: Input
  /** The body is bytes, which the route reads itself. */
  takesBytes?: true
  /** The JSON of the answer, or of each of its lines or events. */
  output?: Output
  /** `bytes` with an `output` means that it answers with either. */
  raw?: keyof typeof RAW_ANSWERS
  status?: 201 | 202
  handle(call: Call<z.output<Input>>): Answer<z.input<Output>>
}

type Answer<T> = T | undefined | Promise<T | undefined> | Promise<void> | void

export function route<Input extends z.ZodType, Output extends z.ZodType>(definition: Route<Input, Output>): Route {
  return definition as Route
}

export function takesQuery({ at, takesBytes }: Route): boolean {
  return at.startsWith('GET') || takesBytes === true
}

/** For a route whose work is one verb that holds the workspace's lock. */
export function withLock<Input, Result>(
  verb: (workspace: Locked, caller: Identity, input: Input, call: Call<Input>) => Result | Promise<Result>,
) {
  return (call: Call<Input>): Promise<Result> =>
    call.workspace.withLock((locked) => verb(locked, call.identity, call.input, call))
}
