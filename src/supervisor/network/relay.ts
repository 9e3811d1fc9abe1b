// Connects a process's own socket to a tunnel, by way of a loopback server. The socket is not replaced, so it keeps its
// options and its place in any epoll set.
import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { constants } from 'node:os'
import type { Duplex } from 'node:stream'
import { connectToLoopback, localAddress } from '../../linux/sockets.ts'
import { join } from '../../protocol/tunnels.ts'

const ACCEPT_MS = 10_000

/** Gets the relay's end of a connection, or nothing if the connection never arrives. */
type Receiver = (socket?: Socket) => void

export class Relay {
  /** Those who wait for a connection, by the source port of that connection. */
  private readonly expected = new Map<number, Receiver[]>()
  private port = 0

  async listen(): Promise<void> {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
      const receive = this.claim(socket.remotePort ?? 0)
      if (receive) receive(socket.on('error', () => undefined))
      else socket.destroy()
    })
    await once(server.listen({ port: 0, backlog: 4096 }), 'listening')
    // If descriptors run out, lose one connection and not the whole workspace.
    server.on('error', () => undefined)
    this.port = (server.address() as AddressInfo).port
  }

  /** Connects `socket` to the relay, which joins it to `tunnel`. Returns the errno for the process's `connect`. */
  take(socket: number, tunnel: Duplex): number {
    return this.accept(socket, (accepted) => (accepted ? join(accepted, tunnel) : tunnel.destroy()))
  }

  /** Like `take`, for a caller that has no tunnel yet. */
  accept(socket: number, receive: Receiver): number {
    const errno = connectToLoopback(socket, this.port)
    const port = localAddress(socket)?.port
    if (!port || (errno !== 0 && errno !== constants.errno.EINPROGRESS)) {
      receive()
      return errno
    }
    this.expected.set(port, [...(this.expected.get(port) ?? []), receive])
    setTimeout(() => this.expected.get(port)?.[0] === receive && this.claim(port)?.(), ACCEPT_MS)
    return errno
  }

  private claim(port: number): Receiver | undefined {
    const [receive, ...rest] = this.expected.get(port) ?? []
    if (rest.length > 0) this.expected.set(port, rest)
    else this.expected.delete(port)
    return receive
  }
}

/** Joins a tunnel to a server in the workspace, whichever loopback address it has bound. */
export async function reach(port: number, tunnel: Duplex): Promise<boolean> {
  for (const host of ['127.0.0.1', '::1']) {
    const socket: Socket = connect({ host, port, allowHalfOpen: true, noDelay: true })
    if (!(await once(socket, 'connect').catch(() => false))) continue
    join(socket, tunnel)
    return true
  }
  tunnel.destroy()
  return false
}
