// Relays a connection request by request: to put secrets in, or to hand plain HTTP to a proxy.
import { once } from 'node:events'
import { Agent, createServer, type IncomingMessage, request, type ServerResponse } from 'node:http'
import { isIP, type Socket } from 'node:net'
import { type Duplex, pipeline, type Transform } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { connect, TLSSocket } from 'node:tls'
import { createBrotliDecompress, createUnzip } from 'node:zlib'
import { formatEndpoint, parseHost } from '../policy/hosts.ts'
import { join } from '../protocol/tunnels.ts'
import { logError } from '../store/index.ts'
import { trustedCertificates } from '../system/index.ts'
import type { Route } from './dial.ts'
import { proxyHeaders } from './proxy.ts'
import { type Answer, renewOnce } from './renewal.ts'
import type { Issued } from './secrets.ts'
import { carries, Swap } from './swap.ts'

const TLS_HANDSHAKE = 0x16
const DECODERS: Record<string, () => Transform> = {
  gzip: createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
}
/**
 * Request headers that are dropped, because they could make a secret come back compressed or in pieces, where scrubbing
 * would miss it.
 */
const RESHAPING = /^(accept-encoding|te|range|if-range)$/i
const FRAMING = /^(content-length|content-encoding|transfer-encoding)$/i
const RENEWAL_MS = 60_000
const LARGEST_RENEWAL = 65_536
const PLAIN_TEXT = { 'content-type': 'text/plain', connection: 'close' }

interface Interception extends Route {
  open(): Promise<Socket>
  /** The proxy that `open` connects to, if it takes plain HTTP requests in place of a tunnel. */
  forwarder: URL | undefined
  isLoopback: boolean
}

/**
 * Relays a connection as TLS or as plain HTTP, going by its first bytes. Anything else passes untouched, or is closed
 * if there is a `forwarder`.
 */
export function intercept(inner: Duplex, outer: Socket, how: Interception): void {
  const abandon = (): void => void [inner, outer].map((end) => end.destroy())
  const decide = (): void => {
    for (const end of [inner, outer]) end.off('readable', decide).off('close', abandon)
    const first: Buffer | null = inner.read()
    if (first) inner.unshift(first)
    if (first?.[0] === TLS_HANDSHAKE && !how.forwarder) {
      const secureContext = (how.lease?.authority ?? how.secrets.authority).contextFor(how.endpoint.host)
      serve(new TLSSocket(inner, { isServer: true, secureContext, ALPNProtocols: ['http/1.1'] }), outer, how, true)
    } else if (first && /^[A-Z]+ \//.test(first.toString('latin1', 0, 16))) serve(inner, outer, how, false)
    else if (how.forwarder) abandon()
    else join(inner, outer)
  }
  for (const end of [inner, outer]) end.on('readable', decide).on('close', abandon)
}

function serve(inner: Duplex, first: Socket, how: Interception, secure: boolean): void {
  const { endpoint, env, forwarder } = how
  const origin = `${secure ? 'https' : 'http'}://${formatEndpoint(endpoint)}`
  let spare: Socket | undefined = first
  const open = async (): Promise<Socket> => {
    const socket = spare?.readyState === 'open' ? spare : await how.open()
    spare = undefined
    socket.allowHalfOpen = false
    const servername = isIP(endpoint.host) ? {} : { servername: endpoint.host }
    return secure ? connect({ socket, host: endpoint.host, ...servername, ca: trustedCertificates(env) }) : socket
  }
  const agent = Object.assign(new Agent({ keepAlive: true, maxSockets: 1 }), {
    createConnection: (_: unknown, done: (error: Error | null, socket?: Socket) => void) =>
      void open().then((socket) => done(null, socket), done),
  })
  const send = (incoming: IncomingMessage, swap: Swap): ReturnType<typeof request> => {
    const kept = pairs(incoming.rawHeaders).filter(([name]) => swap.isEmpty || !RESHAPING.test(name))
    const headers = [
      ...kept.map(([name, value]) => [name, swap.header(value)]),
      ...Object.entries(forwarder ? proxyHeaders(forwarder) : {}),
    ]
    const path =
      (forwarder ? `http://${formatEndpoint(endpoint).replace(/:80$/, '')}` : '') + swap.target(incoming.url ?? '/')
    return request({ agent, method: incoming.method, path, headers: headers.flat() as never, setHost: false })
  }

  /** Sends a login renewal. Other clients may get the same answer, so it is read to the end even if this one leaves. */
  const renew = async (incoming: IncomingMessage, body: Buffer): Promise<Answer> => {
    const headers = pairs(incoming.rawHeaders).filter(([name]) => !RESHAPING.test(name))
    const socket = await open()
    const outgoing = request({
      createConnection: () => socket,
      method: 'POST',
      path: incoming.url,
      timeout: RENEWAL_MS,
      headers: headers.flat() as never,
      setHost: false,
    })
    outgoing.on('timeout', () => outgoing.destroy(new Error('no answer came in time'))).end(body)
    const [answer] = (await once(outgoing, 'response').catch((error) => {
      socket.destroy()
      throw error
    })) as [IncomingMessage]
    const content = await buffer(answer).finally(() => socket.destroy())
    return { status: answer.statusCode ?? 502, headers: answer.rawHeaders, body: content }
  }

  // Node throws on an invalid header or path, which either side can send. That must end only this connection.
  const guarded =
    <Args extends unknown[]>(action: (...args: Args) => unknown) =>
    async (...args: Args): Promise<void> => {
      try {
        await action(...args)
      } catch (error) {
        // The error may quote a header that holds a secret, so only its kind is logged.
        logError(`an intercepted request failed with ${(error as NodeJS.ErrnoException).code ?? 'an error'}`, undefined)
        inner.destroy()
      }
    }
  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 0, requireHostHeader: false })
  server.on(
    'request',
    guarded(async (incoming: IncomingMessage, reply: ServerResponse) => {
      if (incoming.method === 'POST' && how.renewal?.urls.includes(new URL(origin + incoming.url).href)) {
        if (!(Number(incoming.headers['content-length']) <= LARGEST_RENEWAL))
          return badGateway(reply, 'that is no request for a token')
        const body = await buffer(incoming)
        return renewOnce(how.renewal, body.toString(), () => renew(incoming, body)).then(
          (answer) => reply.writeHead(answer.status, answer.headers).end(answer.body),
          (error: Error) => badGateway(reply, `cannot renew the login: ${error.message}`),
        )
      }
      const secrets = await secretsFor(incoming, how, secure)
      const refusal = await refusalOf(incoming, secrets, origin, forwarder)
      if (refusal) return void reply.writeHead(403, PLAIN_TEXT).end(refusal)
      if (inner.destroyed) return
      const swap = new Swap(secrets.filter(({ value }) => value))
      const outgoing = send(incoming, swap)
      outgoing.on(
        'response',
        guarded((answer) => passBack(answer, reply, swap, incoming.method === 'HEAD')),
      )
      outgoing.on('error', (error) =>
        badGateway(reply, swap.scrub(`cannot reach ${formatEndpoint(endpoint)}: ${error.message}`)),
      )
      reply.on('close', () => reply.writableFinished || outgoing.destroy())
      incoming.pipe(outgoing)
    }),
  )
  // Traffic after an upgrade cannot be scrubbed, so its request gets only the secrets that allow `upgrades`.
  server.on(
    'upgrade',
    guarded(async (incoming: IncomingMessage, _: Duplex, early: Buffer) => {
      const secrets = (await secretsFor(incoming, how, secure)).filter(({ upgrades }) => upgrades)
      const refusal = await refusalOf(incoming, secrets, origin, forwarder)
      if (refusal) return void inner.end(`HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\n${refusal}`)
      const swap = new Swap(secrets)
      const head = ({ statusCode, statusMessage, rawHeaders }: IncomingMessage): string =>
        [
          `HTTP/1.1 ${statusCode} ${statusMessage}`,
          ...pairs(rawHeaders)
            .filter(([name]) => !FRAMING.test(name))
            .map((pair) => pair.join(': ')),
          '',
          '',
        ]
          .map((line) => swap.scrub(line))
          .join('\r\n')
      if (early.length > 0) inner.unshift(early)
      send(incoming, swap)
        .on('error', () => inner.destroy())
        .on('response', (answer) =>
          inner.write(head(answer), 'latin1', () => answer.pipe(swap.scrubbing()).pipe(inner)),
        )
        .on('upgrade', (answer, outer, rest) => {
          inner.write(Buffer.concat([Buffer.from(head(answer), 'latin1'), rest]))
          join(inner, outer)
        })
        .end()
    }),
  )
  inner
    .on('error', () => undefined)
    .on('close', () => {
      spare?.destroy()
      agent.destroy()
    })
  server.emit('connection', inner)
}

/**
 * The secrets that may go into a request. Its Host header must name the connection's host too, because a server that
 * has several names picks by that header.
 */
async function secretsFor(
  { rawHeaders, url }: IncomingMessage,
  { endpoint, secrets, lease, isLoopback }: Interception,
  secure: boolean,
): Promise<Issued[]> {
  const named = pairs(rawHeaders).filter(([name]) => /^host$/i.test(name))
  const isAddressed =
    url?.startsWith('/') && named.length === 1 && parseHost(named[0]?.[1] ?? '')?.host === endpoint.host
  const mayGoPlain = (hosts: string[]): boolean => isLoopback || hosts.includes(formatEndpoint(endpoint))
  if (!isAddressed) return []
  return (await secrets.forHost(endpoint, lease)).filter(({ hosts }) => secure || mayGoPlain(hosts))
}

/**
 * The line to answer with, if the request could lead the proxy to another host, or carries the placeholder of a secret
 * that does not admit it.
 */
async function refusalOf(
  { method = 'GET', url = '/', rawHeaders }: IncomingMessage,
  secrets: Issued[],
  origin: string,
  forwarder: URL | undefined,
): Promise<string | undefined> {
  // The proxy gets the target right after the host's name, where `*@other/` would turn that name into a user's.
  if (forwarder && !url.startsWith('/')) return "pawl: a request's target must start with a slash\n"
  for (const { name, placeholder, admits, problem } of secrets) {
    if (!carries([url, ...rawHeaders], placeholder)) continue
    if (problem) return `pawl: cannot send the secret ${name}: ${problem}\n`
    if (admits && !(await admits({ method, url: new URL(origin + url).href })))
      return `pawl: this request may not use ${name}\n`
  }
  return undefined
}

function passBack(answer: IncomingMessage, reply: ServerResponse, swap: Swap, isBodiless: boolean): void {
  const encoding = answer.headers['content-encoding']?.toLowerCase() ?? 'identity'
  const rewritten = !swap.isEmpty && !isBodiless && ![204, 304].includes(answer.statusCode ?? 0)
  const decoder = rewritten && Object.hasOwn(DECODERS, encoding) ? DECODERS[encoding]?.() : undefined
  if (rewritten && !decoder && encoding !== 'identity') {
    answer.destroy()
    badGateway(reply, 'the answer is compressed in a way that cannot be checked for secrets')
    return
  }
  const headers = pairs(answer.rawHeaders).filter(([name]) => !rewritten || !FRAMING.test(name))
  reply.sendDate = false
  reply.writeHead(
    answer.statusCode ?? 502,
    swap.scrub(answer.statusMessage ?? ''),
    headers.flat().map((text) => swap.scrub(text)),
  )
  reply.flushHeaders()
  // An error destroys `reply`, so the program sees that the answer was cut off.
  pipeline([answer, ...(decoder ? [decoder] : []), ...(rewritten ? [swap.scrubbing()] : []), reply], () => undefined)
}

function badGateway(reply: ServerResponse, why: string): void {
  if (reply.headersSent) reply.destroy()
  else reply.writeHead(502, PLAIN_TEXT).end(`pawl: ${why}\n`)
}

function pairs(raw: string[]): [name: string, value: string][] {
  return raw.flatMap((name, at): [string, string][] => (at % 2 ? [] : [[name, raw[at + 1] ?? '']]))
}
