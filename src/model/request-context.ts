// Says which request the daemon is working for, anywhere in the work that the request started.
import { AsyncLocalStorage } from 'node:async_hooks'

export interface RequestContext {
  /** The random id that one client sends with all its requests, so that it can ask for their progress. */
  client: string | undefined
}

export const requestContext = new AsyncLocalStorage<RequestContext>()
