// Serves the API on TCP, for as long as `pawl serve` runs.

import { createPrivateKey, X509Certificate } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { isIP, type Socket } from 'node:net'
import { createSecureContext, createServer, type SecureContext, type TlsOptions } from 'node:tls'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { TOKEN_DISK_BYTES, TOKEN_REQUESTS } from '../model/limits.ts'
import type { Env } from '../model/programs.ts'
import type { EngineName } from '../protocol/api.ts'
import { type Listening, listenOn, whyNotListening } from '../system/index.ts'
import { entrances, type Served } from './identity.ts'
import { isSameSecret } from './same-secret.ts'

const KEEP_ALIVE_MS = 30_000
/** The first byte that a TLS client sends. No HTTP request begins with it. */
const TLS_HANDSHAKE = 0x16

export interface ServeOptions {
  listen: string
  /** The certificate and its key, as PEM text. */
  cert?: string | undefined
  key?: string | undefined
  /** Further host names that requests may use, as behind a proxy. */
  hosts?: string[] | undefined
  /** The origins of the web pages that may call the API. */
  origins?: string[] | undefined
  env: Env
  engine?: EngineName | undefined
  /** Each token's limits, in bytes and in requests a second. Null means none. */
  disk?: number | null | undefined
  requests?: number | null | undefined
  /**
   * A one-time code that a browser exchanges for the token. Every user can read a browser's arguments, so the token
   * itself must not be in them.
   */
  ticket?: { code: string; token: string } | undefined
  signIn?: Served['signIn']
}

export function parseAddress(text: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text) ?? []
  if (port !== undefined && Number(port) <= 65_535)
    return { host: (bracketed ?? plain) || '127.0.0.1', port: Number(port) }
  throw new PawlError('invalid', `${JSON.stringify(text)} is no address to listen on`, {
    hint: 'write HOST:PORT, as in 127.0.0.1:7411 or [::]:7411',
  })
}

export function listenAt(address: string, accept: (socket: Socket) => void): Promise<Listening> {
  const { host, port } = parseAddress(address)
  return listenOn(host === 'localhost' ? undefined : host, port, accept).catch((error) => {
    throw new PawlError('conflict', `cannot listen on ${address}: ${whyNotListening(error)}`, {
      hint: 'choose another with --listen HOST:PORT; port 0 takes any',
    })
  })
}

function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'))
}

export function loadCertificate(cert: string, key: string): { context: SecureContext; certificate: X509Certificate } {
  try {
    const certificate = new X509Certificate(cert)
    if (!certificate.checkPrivateKey(createPrivateKey(key))) throw new Error('the key belongs to another')
    return { context: createSecureContext({ cert, key }), certificate }
  } catch (cause) {
    throw new PawlError('invalid', `cannot use the certificate: ${(cause as Error).message}`, {
      hint: 'give a certificate chain and its key, both in PEM',
      cause,
    })
  }
}

/**
 * Starts the listener. Closing it also ends its connections. `contextFor` gives the certificates of further host names,
 * which are then served with TLS on the same port, even if the API has none.
 */
export async function serveApi(
  options: ServeOptions,
  admit: (socket: Socket) => void,
  contextFor?: (name: string) => SecureContext | undefined,
): Promise<Listening & { url: string }> {
  const {
    cert,
    key,
    env,
    engine,
    hosts = [],
    origins = [],
    disk = TOKEN_DISK_BYTES,
    requests = TOKEN_REQUESTS,
  } = options
  const { host } = parseAddress(options.listen)
  if (!cert !== !key) throw new PawlError('invalid', 'a certificate and its key go together')
  if (!cert && !isLoopback(host)) {
    throw new PawlError(
      'refused',
      `${host} is not loopback, so it needs TLS: tokens must not cross a network in the clear`,
      {
        hint: 'give --cert and --key, or listen on 127.0.0.1 behind a proxy or an SSH tunnel',
      },
    )
  }
  const { certificate } = cert && key ? loadCertificate(cert, key) : {}
  const scheme = certificate ? 'https' : 'http'
  const isOwnName = (name: string): boolean =>
    isLoopback(name) ||
    hosts.includes(name) ||
    name === host ||
    (isIP(name) ? certificate?.checkIP(name) : certificate?.checkHost(name)) !== undefined
  const tickets = options.ticket ? [options.ticket] : []
  const redeem = (code: string): string | undefined =>
    tickets.some((ticket) => isSameSecret(code, ticket.code)) ? tickets.pop()?.token : undefined
  const served: Served = {
    env,
    engine,
    limits: { disk, requests },
    isOwnName,
    origins,
    redeem,
    signIn: options.signIn,
    check: (request) => checkBrowser(request, scheme, isOwnName, origins),
  }
  const enter = (socket: Socket): void => {
    entrances.set(socket, { served })
    admit(socket)
  }
  const SNICallback: TlsOptions['SNICallback'] =
    contextFor && ((name, done) => done(null, contextFor(name.toLowerCase())))
  const tls =
    (certificate || contextFor) &&
    createServer({ cert, key, SNICallback }, enter).on('tlsClientError', (_, socket) => socket.destroy())
  const sockets = new Set<Socket>()
  const accept = (socket: Socket): void => {
    sockets.add(socket.once('close', () => sockets.delete(socket)).setKeepAlive(true, KEEP_ALIVE_MS))
    if (!tls) enter(socket)
    else if (certificate) tls.emit('connection', socket)
    else
      onFirstByte(socket, (byte) => (byte === TLS_HANDSHAKE ? tls.emit('connection', socket) : enter(socket.resume())))
  }
  const listening = await listenAt(options.listen, accept)
  const everywhere = host === '0.0.0.0' || host === '::'
  const name = everywhere ? (/DNS:([\w.-]+)/.exec(certificate?.subjectAltName ?? '')?.[1] ?? 'localhost') : host
  return {
    port: listening.port,
    url: `${scheme}://${isIP(name) === 6 ? `[${name}]` : name}:${listening.port}`,
    close: () => {
      listening.close()
      for (const socket of sockets) socket.destroy()
    },
  }
}

/** Calls `decide` with the first byte that a client sends. The socket is then paused, and that byte is still to be read. */
function onFirstByte(socket: Socket, decide: (byte: number | undefined) => void): void {
  const close = (): void => void socket.destroy()
  socket.on('error', close).once('end', close)
  socket.once('data', (first: Buffer) => {
    socket.off('end', close).pause().unshift(first)
    decide(first[0])
  })
  socket.resume()
}

/**
 * Refuses a request with a foreign Host or Origin. Any web page can make a browser send requests here and, through DNS
 * rebinding, read the responses too.
 */
function checkBrowser(
  { headers }: Pick<IncomingMessage, 'headers'>,
  scheme: string,
  isOwnName: (name: string) => boolean,
  origins: string[],
): void {
  const { host = '', origin } = headers
  const own =
    /^[\w.:[\]-]+$/.test(host) && URL.canParse(`${scheme}://${host}`) ? new URL(`${scheme}://${host}`) : undefined
  if (!own || !isOwnName(own.hostname.replace(/^\[|\]$/g, '')))
    throw new PawlError('forbidden', `this server does not answer for the host ${JSON.stringify(host)}`, {
      hint: prose`name it with ${cli`serve --allow-host NAME`}`,
    })
  if (origin !== undefined && origin !== own.origin && !origins.includes(origin))
    throw new PawlError('forbidden', `pages from ${JSON.stringify(origin)} may not call this server`, {
      hint: prose`name it with ${cli`serve --allow-origin ORIGIN`}`,
    })
}
