// Says which request the daemon is working for, anywhere in the work that the request started.
import { AsyncLocalStorage } from 'node:async_hooks'

/** Names are unique only within a project, so the log has the id too. */
export interface WorkspaceLabel {
  readonly id: number
  readonly name?: string
}

export interface RequestContext {
  /** The random id that one client sends with all its requests, so that it can ask for their progress. */
  client?: string | undefined
  /** Absent once the request is over. `route` is a pattern, since a real path or query may hold a secret. */
  request?: { id: number; method: string | undefined; route?: string } | undefined
  workspace?: WorkspaceLabel | undefined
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

/** Runs `work` as the daemon's own. Otherwise a timer would belong to the request that happened to set it. */
export function outsideRequest<T>(work: () => T, workspace?: WorkspaceLabel): T {
  return requestContext.run({ workspace }, work)
}
