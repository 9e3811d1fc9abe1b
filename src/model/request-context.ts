// Says which request the daemon is working for, anywhere in the work that the request started.
import { AsyncLocalStorage } from 'node:async_hooks'
import type { ErrorCode } from './errors.ts'
import { TOKEN_REQUESTS } from './limits.ts'

/** Names are unique only within a project, so the log has the id too. */
export interface WorkspaceLabel {
  readonly id: number
  readonly name?: string
  readonly tenant?: string
}

/** The names and ids of what a request made or changed. */
export type Subject = Record<string, string | number>

/** Whose limit a request's change counts against. */
export interface Account {
  name: string
  /** Null if it has no limit. */
  requestsPerSecond: number | null
}

/** What the access log and the audit log learn of a request while it is answered. */
export interface RequestNotes {
  protocol: 'api' | 'e2b' | 'page' | 'preview' | 'probe' | 'webhook'
  /** A person whom the provider knows has no tenant until a mapping gives them one. */
  caller?: { actor: string; tenant?: string }
  account?: Account
  /** The port in the workspace that a preview leads to. */
  port?: number
  subject?: Subject | undefined
  failure?: ErrorCode
  onChange(outcome: 'ok' | null): void
}

export interface RequestContext {
  /** The random id that one client sends with all its requests, so that it can ask for their progress. */
  client?: string | undefined
  /** Absent once the request is over. `route` is a pattern, since a real path or query may hold a secret. */
  request?: { id: number; method: string | undefined; route?: string } | undefined
  workspace?: WorkspaceLabel | undefined
  notes?: RequestNotes | undefined
}

export const requestContext = new AsyncLocalStorage<RequestContext>()

/** Records the route that the current request matched. `at` is a method and a path pattern. */
export function noteRoute(at: string): void {
  const request = requestContext.getStore()?.request
  if (request) request.route = at.slice(at.indexOf(' ') + 1)
}

/** Records the workspace that the current request acts on. */
export function noteWorkspace(workspace: WorkspaceLabel | undefined): void {
  const context = requestContext.getStore()
  if (context) context.workspace = workspace
}

export function noteRequest(more: Partial<RequestNotes>): void {
  Object.assign(requestContext.getStore()?.notes ?? {}, more)
}

export function noteCaller({ actor, tenant }: { actor: string; tenant: string }): void {
  noteRequest({ caller: { actor, tenant } })
}

/**
 * Puts the current request into the audit log. Call it before the request changes anything. Its outcome is added when it
 * ends, so only a request that closes the store has to give one. Throws if the caller may make no more changes today.
 */
export function noteChange(outcome: 'ok' | null = null): void {
  requestContext.getStore()?.notes?.onChange(outcome)
}

/** As `noteChange`, for a request that comes with no token, such as a webhook. Those of one tenant share a limit. */
export function noteChangeFor(tenant: string, subject: Subject = {}): void {
  noteRequest({
    subject: { ...subject, tenant },
    account: { name: `no token: ${tenant}`, requestsPerSecond: TOKEN_REQUESTS },
  })
  noteChange()
}

/** Runs `work` as the daemon's own. Otherwise a timer would belong to the request that happened to set it. */
export function outsideRequest<T>(work: () => T, workspace?: WorkspaceLabel): T {
  return requestContext.run({ workspace }, work)
}
