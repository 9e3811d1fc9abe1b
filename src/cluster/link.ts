// The connection from a gateway to a worker: TLS with a pre-shared key, so that each end proves that it has the key file.
import { connect, createServer, type Server, type TLSSocket } from 'node:tls'
import { PawlError } from '../model/errors.ts'
import type { ClusterKeys } from './keys.ts'

/**
 * One suite, with forward secrecy. TLS 1.3 is left out, because there a server may ignore the pre-shared key and show a
 * certificate instead.
 */
const SUITE = { ciphers: 'ECDHE-PSK-CHACHA20-POLY1305', minVersion: 'TLSv1.2', maxVersion: 'TLSv1.2' } as const
const HANDSHAKE_MS = 5000
const KEEP_ALIVE_MS = 10_000

export interface LinkTarget {
  /** The worker's id. Each worker has a key of its own, so a port that has passed to another worker is refused. */
  worker: string
  host: string
  port: number
}

function linkKey(keys: ClusterKeys, worker: string): Buffer {
  return keys.derive(`link to ${worker}`)
}

/** Makes a worker's server, which the caller starts with `listen`. Only a gateway's connections reach `accept`. */
export function createLinkServer(keys: ClusterKeys, worker: string, accept: (socket: TLSSocket) => void): Server {
  const key = linkKey(keys, worker)
  const options = { ...SUITE, pskCallback: () => key, handshakeTimeout: HANDSHAKE_MS }
  return createServer(options, (socket) => accept(socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS))).on(
    'tlsClientError',
    (_, socket) => socket.destroy(),
  )
}

/** Connects to a worker. If this fails, with `unavailable`, the worker has received nothing. */
export function connectLink(keys: ClusterKeys, { worker, host, port }: LinkTarget): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    const socket = connect({
      ...SUITE,
      host,
      port,
      pskCallback: () => ({ identity: 'gateway', psk: linkKey(keys, worker) }),
      // The suite has no certificate whose name could be checked.
      checkServerIdentity: () => undefined,
    })
    const timer = setTimeout(() => socket.destroy(new Error('it does not answer')), HANDSHAKE_MS)
    socket.setNoDelay().on('error', (cause: NodeJS.ErrnoException) => {
      clearTimeout(timer)
      const reason = cause.code?.startsWith('ERR_SSL') ? 'it has another key' : (cause.code ?? cause.message)
      reject(
        new PawlError('unavailable', `cannot reach the workspace's machine: ${reason}`, { hint: 'try again', cause }),
      )
    })
    socket.once('secureConnect', () => {
      clearTimeout(timer)
      resolve(socket.setKeepAlive(true, KEEP_ALIVE_MS))
    })
  })
}
