import { once } from 'node:events'
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net'
import { errnoOf } from '../model/errors.ts'
import { logged } from './daemon-log.ts'

export interface Listening {
  port: number
  close(): void
}

/**
 * Listens on `host`, or else on both loopback addresses, since a browser may take `localhost` for either. Port 0 picks
 * a free port.
 */
export async function listenOn(
  host: string | undefined,
  port: number,
  accept: (socket: Socket) => void,
): Promise<Listening> {
  const servers: Server[] = []
  const listening = { port, close: () => servers.forEach((server) => void server.close()) }
  for (const address of host ? [host] : ['127.0.0.1', '::1']) {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, accept)
    try {
      await once(server.listen(listening.port, address), 'listening')
    } catch (error) {
      // The host may have no IPv6.
      if (servers.length > 0 && errnoOf(error) !== 'EADDRINUSE') continue
      listening.close()
      if (port === 0 && servers.length > 0) return listenOn(host, port, accept)
      throw error
    }
    servers.push(server.on('error', logged('could not accept a connection')))
    listening.port = (server.address() as AddressInfo).port
  }
  return listening
}

export function whyNotListening(error: unknown): string {
  const causes: Record<string, string> = {
    EADDRINUSE: 'it is in use',
    EACCES: 'this user may not use that port',
    EADDRNOTAVAIL: 'this host has no such address',
    ENOTFOUND: 'this host has no such address',
  }
  return causes[errnoOf(error) ?? ''] ?? (error as Error).message
}
