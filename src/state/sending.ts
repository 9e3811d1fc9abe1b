// Finds out whether a function may have sent something to a server.
import { AsyncLocalStorage } from 'node:async_hooks'
import type { ChildProcess } from 'node:child_process'
import { subscribe } from 'node:diagnostics_channel'
import { Socket } from 'node:net'

/** The watches of the functions that the present code was called from. */
const watches = new AsyncLocalStorage<SendWatch[]>()
let isInstalled = false

/** What one function, and all that it started, did with sockets and child processes. */
export class SendWatch {
  private hasConnected = false
  private readonly sockets = new Set<Socket>()
  /** The requests of `fetch` that have not failed. */
  private readonly requests = new Set<object>()
  private readonly children: ChildProcess[] = []
  private isOver = false

  /** A connection or a request that is still under way counts, because nothing stops it when the function throws. */
  get mayHaveSent(): boolean {
    return this.hasConnected || this.requests.size > 0 || [...this.sockets].some((socket) => socket.connecting)
  }

  /** A program that could not be started has no process id. */
  get hadChild(): boolean {
    return this.children.some((child) => child.pid !== undefined)
  }

  async run<T>(work: () => T | Promise<T>): Promise<T> {
    if (!isInstalled) SendWatch.install()
    try {
      return await watches.run([...SendWatch.present(), this], work)
    } finally {
      this.isOver = true
    }
  }

  private use(socket: Socket): void {
    if (this.hasConnected || this.sockets.has(socket)) return
    this.sockets.add(socket)
    if (!socket.pending) this.hasConnected = true
    else socket.once('connect', () => Object.assign(this, { hasConnected: true }))
  }

  /**
   * Node's diagnostics channels say nothing of a write to a connection that is open already, as in a database's pool,
   * and Node 20 says nothing of `tls.connect` either. So this wraps three methods of `Socket`. They stay wrapped, because
   * another library may have wrapped them in its turn.
   */
  private static install(): void {
    isInstalled = true
    const methods = Socket.prototype as unknown as Record<string, (this: Socket, ...args: unknown[]) => unknown>
    for (const name of ['connect', 'write', 'end']) {
      const original = methods[name] as (typeof methods)[string]
      methods[name] = function (...args) {
        const result = original.apply(this, args)
        const isBareEnd = name === 'end' && (!args[0] || typeof args[0] === 'function')
        if (!isBareEnd && !isStandardStream(this)) for (const watch of SendWatch.present()) watch.use(this)
        return result
      }
    }
    // `fetch` may write a request to a kept-alive connection in the context of whoever opened that connection.
    const owners = new WeakMap<object, SendWatch[]>()
    listen('undici:request:create', ({ request }) => {
      owners.set(request, SendWatch.present())
      for (const watch of SendWatch.present()) watch.requests.add(request)
    })
    listen('undici:client:sendHeaders', ({ request }) => {
      for (const watch of owners.get(request) ?? []) watch.hasConnected = true
    })
    listen('undici:request:error', ({ request }) => {
      for (const watch of owners.get(request) ?? []) watch.requests.delete(request)
    })
    listen('child_process', ({ process: child }) => {
      for (const watch of SendWatch.present()) watch.children.push(child)
    })
  }

  /** A timer or a pool that a function started keeps its context after the function has ended. */
  private static present(): SendWatch[] {
    return watches.getStore()?.filter((watch) => !watch.isOver) ?? []
  }
}

function listen(channel: string, listener: (message: { request: object; process: ChildProcess }) => void): void {
  subscribe(channel, listener as (message: unknown) => void)
}

/** Standard output and standard error are sockets if they lead to a pipe or a terminal. */
function isStandardStream(socket: Socket): boolean {
  const { fd } = socket as { fd?: number }
  return fd === 1 || fd === 2
}
