import type { Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import type { Forward } from '../protocol/api.ts'
import { join } from '../protocol/tunnels.ts'
import { type Listening, listenOn, whyNotListening } from '../system/index.ts'

/** Forwards ports on the host's loopback to ports in one workspace. */
export class Forwards {
  private readonly open = new Map<number, { port: number; listening: Listening }>()
  private readonly reach: (port: number) => Promise<Duplex | undefined>

  constructor(reach: (port: number) => Promise<Duplex | undefined>) {
    this.reach = reach
  }

  list(): Forward[] {
    return [...this.open].map(([hostPort, { port }]) => forward(port, hostPort))
  }

  /** A `hostPort` of 0 takes any that is free. */
  async add(port: number, hostPort: number): Promise<Forward> {
    if (this.open.get(hostPort)?.port === port) return forward(port, hostPort)
    const accept = async (socket: Socket): Promise<void> => {
      // A client that breaks off closes the socket, and with it the tunnel.
      socket.on('error', () => undefined)
      const tunnel = await this.reach(port)
      if (tunnel) join(socket, tunnel)
      else socket.destroy()
    }
    const listening = await listenOn(undefined, hostPort, accept).catch((error) => {
      throw new PawlError('conflict', `cannot forward to port ${hostPort} of the host: ${whyNotListening(error)}`, {
        hint: prose`choose another, as in ${cli`forward ${port}:HOSTPORT`}, or any with \`${port}:0\``,
      })
    })
    this.open.set(listening.port, { port, listening })
    return forward(port, listening.port)
  }

  /** Stops listening for the chosen forwards. Connections that are already open go on. */
  remove(chosen: (forward: Forward) => boolean = () => true): Forward[] {
    const removed = this.list().filter(chosen)
    for (const { hostPort } of removed) {
      this.open.get(hostPort)?.listening.close()
      this.open.delete(hostPort)
    }
    return removed
  }
}

function forward(port: number, hostPort: number): Forward {
  return { port, hostPort, url: `http://localhost:${hostPort}/` }
}
