// Finds out whether a function may have sent something to a server.
import { AsyncLocalStorage } from 'node:async_hooks'
import type { ChildProcess } from 'node:child_process'
import { subscribe } from 'node:diagnostics_channel'
import { Socket } from 'node:net'

/** The watches that enclose the running code, outermost first. */
const watches = new AsyncLocalStorage<SendWatch[]>()
let isInstalled = false

/** Records how one function, and everything that it starts, uses sockets and child processes. */
export class SendWatch {
  private hasConnected = false
  private readonly sockets = new Set<Socket>()
  /** The requests of `fetch` that have not failed. */
  private readonly requests = new Set<object>()
  private readonly children: ChildProcess[] = []
  private isOver = false

  /**
   * Whether data may have reached a server. A connection or a request that is still in progress counts, because it
   * carries on after the function throws.
   */
  get mayHaveSent(): boolean {
    return this.hasConnected || this.requests.size > 0 || [...this.sockets].some((socket) => socket.connecting)
  }

  /** Whether a child process was started. A program that failed to start has no pid, and does not count. */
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
   * Installs the hooks that feed the watches. Node's diagnostics channels do not report a write to a connection that is
   * already open, as in a database pool, and Node 20 does not report `tls.connect` either. So this wraps three methods
   * of `Socket`. They are never unwrapped, because another library may since have wrapped them too.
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
    // Remember which watches made each request, because `fetch` may write it to a kept-alive connection in the async
    // context of whoever opened that connection.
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

  /**
   * Returns the enclosing watches that are still active. A timer or a pool that a function started keeps the function's
   * async context after the function has ended.
   */
  private static present(): SendWatch[] {
    return watches.getStore()?.filter((watch) => !watch.isOver) ?? []
  }
}

function listen(channel: string, listener: (message: { request: object; process: ChildProcess }) => void): void {
  subscribe(channel, listener as (message: unknown) => void)
}

/** Whether a socket is stdout or stderr, which are sockets in Node if they lead to a pipe or a terminal. */
function isStandardStream(socket: Socket): boolean {
  const { fd } = socket as { fd?: number }
  return fd === 1 || fd === 2
}
