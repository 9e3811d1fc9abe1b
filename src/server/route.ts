// What the daemon's routes work with.

import type { IncomingMessage } from 'node:http'
import {
  type ApiCall,
  type ApiRoute,
  type ApiServices,
  type Identity,
  type RouteMaker,
  routeMaker,
} from '../api/index.ts'
import type { Launcher, Triggers } from '../exec/index.ts'
import type { Notice } from '../protocol/api.ts'
import type { SessionContext } from '../sessions/index.ts'
import type { TemplateBuilds } from '../templates/index.ts'
import type { CaptureMode, LockedAfter, Registry, Workspace } from '../workspace/index.ts'
import type { Health } from './operations/health.ts'
import type { Successor } from './operations/restart.ts'
import type { Previews } from './previews/previews.ts'
import type { Quotas } from './quotas/quotas.ts'
import type { TenantRemoval } from './tenant-removal.ts'

/** The parts of the daemon that routes work with. */
export interface DaemonServices extends ApiServices {
  registry: Registry
  tenantRemoval: TenantRemoval
  quotas: Quotas
  previews: Previews
  triggers: Triggers
  templateBuilds: TemplateBuilds
  sessionContext: SessionContext
  launch: Launcher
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

interface WithWorkspace extends DaemonServices {
  /** The workspace in the path. The router has checked that the identity can reach it. */
  readonly workspace: Workspace
}

export type Call<Input> = WithWorkspace & ApiCall<Input>
export type Route = ApiRoute<WithWorkspace>
export const route: RouteMaker<WithWorkspace> = routeMaker()

/** Makes a handler that runs one verb while holding the workspace's lock. See `Workspace.withLock`. */
export function withLock<Mode extends CaptureMode, Input, Result>(
  capture: Mode,
  verb: (workspace: LockedAfter[Mode], caller: Identity, input: Input, call: Call<Input>) => Result | Promise<Result>,
) {
  return (call: Call<Input>): Promise<Result> =>
    call.workspace.withLock(capture, (locked) => verb(locked, call.identity, call.input, call))
}
