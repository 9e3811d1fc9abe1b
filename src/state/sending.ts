// Whether a function used the network, as far as Node tells: `fetch`, `node:http`, and sockets that the function opened.
import { AsyncLocalStorage } from 'node:async_hooks'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import type { ClientRequest } from 'node:http'
import type { Socket } from 'node:net'

/** The watchers of the functions that the present code was called from. */
const callers = new AsyncLocalStorage<object[]>()

/** Calls `work`, and `onConnection` whenever something that it started has a connection to send on. */
export async function watchingConnections<T>(work: () => T | Promise<T>, onConnection: () => void): Promise<T> {
  const watcher = {}
  const isOwn = (): boolean => callers.getStore()?.includes(watcher) === true
  const watch = (socket: Socket): void => void (socket.pending ? socket.once('connect', onConnection) : onConnection())
  // A pooled connection sends a request in the context of whoever opened the connection.
  const requests = new WeakSet<object>()
  const listeners: Record<string, (message: { request: ClientRequest; socket: Socket }) => unknown> = {
    'undici:request:create': ({ request }) => isOwn() && requests.add(request),
    'undici:client:sendHeaders': ({ request }) => requests.has(request) && onConnection(),
    'http.client.request.start': ({ request }) => isOwn() && request.socket && watch(request.socket),
    'net.client.socket': ({ socket }) => isOwn() && watch(socket),
  }
  const entries = Object.entries(listeners) as [string, (message: unknown) => void][]
  for (const [name, listener] of entries) subscribe(name, listener)
  try {
    return await callers.run([...(callers.getStore() ?? []), watcher], work)
  } finally {
    for (const [name, listener] of entries) unsubscribe(name, listener)
  }
}
