// Helpers for passing a request on to another server, and its answer back.
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http'
import type { Duplex } from 'node:stream'
import { join } from '../protocol/tunnels.ts'

const OF_ONE_HOP = ['connection', 'keep-alive', 'proxy-connection', 'te', 'upgrade']

/** Gives headers other than `Host` the upper and lower case that the visitor used. Node has put their names into lower case. */
export function spelledAsIn({ rawHeaders }: IncomingMessage, headers: IncomingHttpHeaders): IncomingHttpHeaders {
  const spellings = new Map(rawHeaders.filter((_, at) => at % 2 === 0).map((name) => [name.toLowerCase(), name]))
  spellings.set('host', 'Host')
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [spellings.get(name) ?? name, value]))
}

export function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(
    Object.entries(headers).filter(([name, value]) => value !== undefined && !OF_ONE_HOP.includes(name)),
  )
}

/** Gives the client the other server's consent to an upgrade, and then joins the two connections. */
export function joinUpgraded(
  response: ServerResponse,
  { rawHeaders }: IncomingMessage,
  tunnel: Duplex,
  early: Buffer,
): void {
  const { socket } = response.req
  const lines = rawHeaders.map((part, at) => part + (at % 2 ? '\r\n' : ': '))
  response.detachSocket(socket)
  socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1')
  socket.write(early)
  join(socket, tunnel)
}
