// Connects a process's own socket to a tunnel, by way of a loopback server. The socket is not replaced, so it keeps its
// options and its place in any epoll set.
import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { constants } from 'node:os'
import type { Duplex } from 'node:stream'
import { connectToLoopback, localAddress } from '../../linux/sockets.ts'
import { join } from '../../protocol/tunnels.ts'

const ACCEPT_MS = 10_000

export class Relay {
  /** The tunnels that wait for their connection, by the source port of that connection. */
  private readonly expected = new Map<number, Duplex[]>()
  private port = 0

  async listen(): Promise<void> {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
      const tunnel = this.claim(socket.remotePort ?? 0)
      if (tunnel) join(socket, tunnel)
      else socket.destroy()
    })
    await once(server.listen({ port: 0, backlog: 4096 }), 'listening')
    // If descriptors run out, lose one connection and not the whole workspace.
    server.on('error', () => undefined)
    this.port = (server.address() as AddressInfo).port
  }

  /** Connects `socket` to the relay, which joins it to `tunnel`. Returns the errno for the process's `connect`. */
  take(socket: number, tunnel: Duplex): number {
    const errno = connectToLoopback(socket, this.port)
    const port = localAddress(socket)?.port
    if (!port || (errno !== 0 && errno !== constants.errno.EINPROGRESS)) {
      tunnel.destroy()
      return errno
    }
    this.expected.set(port, [...(this.expected.get(port) ?? []), tunnel])
    setTimeout(() => this.expected.get(port)?.[0] === tunnel && this.claim(port)?.destroy(), ACCEPT_MS)
    return errno
  }

  private claim(port: number): Duplex | undefined {
    const [tunnel, ...rest] = this.expected.get(port) ?? []
    if (rest.length > 0) this.expected.set(port, rest)
    else this.expected.delete(port)
    return tunnel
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
