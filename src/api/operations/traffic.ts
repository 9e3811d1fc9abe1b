// Counts the bytes of a tenant's requests as its usage: files, archives, and the input and output of commands.
import type { IncomingMessage } from 'node:http'
import type { Socket } from 'node:net'
import type { Meter } from '../../workspace/index.ts'

/** How far each connection is counted. Behind a proxy, one connection carries the requests of several tenants in turn. */
const counted = new WeakMap<Socket, { read: number; written: number }>()

/**
 * Counts what passes on the request's connection for the tenant that `payer` names, as soon as it names one. Call the returned function
 * when the response has ended.
 */
export function followTraffic(meter: Meter, request: IncomingMessage, payer: () => string | undefined): () => void {
  const { socket } = request
  const count = (): void => {
    const last = counted.get(socket) ?? { read: 0, written: 0 }
    // A connection that breaks off forgets what it had not sent yet.
    const now = { read: socket.bytesRead, written: Math.max(last.written, socket.bytesWritten || 0) }
    counted.set(socket, now)
    const tenant = payer()
    if (tenant) meter.addTraffic(tenant, now.read - last.read, now.written - last.written)
  }
  const sample = (): void => void (payer() && count())
  meter.samplers.add(sample)
  const end = (): void => {
    request.off('end', end)
    socket.off('close', end)
    meter.samplers.delete(sample)
    count()
  }
  return () => {
    if (request.complete || socket.destroyed) return end()
    // The rest of a refused body is still this caller's, and not the next one's.
    request.on('end', end)
    socket.on('close', end)
  }
}
