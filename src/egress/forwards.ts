import { once } from 'node:events'
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { errnoOf, PawlError } from '../model/errors.ts'
import type { Forward } from '../protocol/api.ts'
import { join } from '../protocol/tunnels.ts'

/** The ports of one workspace that the host's loopback leads to. */
export class Forwards {
  private readonly open = new Map<number, { port: number; servers: Server[] }>()
  private readonly reach: (port: number) => Duplex | undefined

  constructor(reach: (port: number) => Duplex | undefined) {
    this.reach = reach
  }

  list(): Forward[] {
    return [...this.open].map(([hostPort, { port }]) => ({ port, hostPort, url: `http://localhost:${hostPort}/` }))
  }

  /** A `hostPort` of 0 takes any that is free. */
  async add(port: number, hostPort: number): Promise<Forward> {
    const servers: Server[] = []
    const accept = (socket: Socket): void => {
      const tunnel = this.reach(port)
      if (tunnel) join(socket, tunnel)
      else socket.destroy()
    }
    let bound = hostPort
    // A browser may take `localhost` for either address.
    for (const host of this.open.get(hostPort)?.port === port ? [] : ['127.0.0.1', '::1']) {
      const server = createServer({ allowHalfOpen: true, noDelay: true }, accept)
      const failure = await once(server.listen(bound, host), 'listening').then(() => undefined, errnoOf)
      if (failure && (host !== '::1' || failure === 'EADDRINUSE')) {
        for (const each of servers) each.close()
        throw new PawlError(
          'conflict',
          `cannot forward to port ${bound} of the host: ${failure === 'EADDRINUSE' ? 'it is in use' : failure}`,
          {
            hint: `choose another, as in \`pawl forward ${port}:HOSTPORT\`, or any with \`${port}:0\``,
          },
        )
      }
      if (failure) continue
      servers.push(server.on('error', () => undefined))
      bound = (server.address() as AddressInfo).port
    }
    if (servers.length > 0) this.open.set(bound, { port, servers })
    return { port, hostPort: bound, url: `http://localhost:${bound}/` }
  }

  /** Connections that are open go on. */
  remove(chosen: (forward: Forward) => boolean = () => true): Forward[] {
    const removed = this.list().filter(chosen)
    for (const { hostPort } of removed) {
      for (const server of this.open.get(hostPort)?.servers ?? []) server.close()
      this.open.delete(hostPort)
    }
    return removed
  }
}
