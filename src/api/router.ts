// The API's HTTP server. For each request it checks the origin, identifies the caller, checks their permission and
// validates the input.

import { createServer, type IncomingMessage, type Server, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import { TrieRouter } from 'hono/router/trie-router'
import { PawlError } from '../model/errors.ts'
import { cli, prose, type Subject } from '../model/hints.ts'
import { noteCaller, noteChange, noteRequest, noteRoute } from '../model/request-context.ts'
import { isAtLeast } from '../model/roles.ts'
import { pathAndQuery, readJson, sendFailure, sendJson, whenGone } from './answers.ts'
import { errorFor, withHintsFor } from './hints.ts'
import { administersTenant, entrances, forbidden, type Identity, identify, ownsHost, servedBy } from './identity.ts'
import { isChange, subjectOfChange } from './operations/audited.ts'
import { pageFileOf, sendPage } from './page.ts'
import { parse } from './parse.ts'
import { type ApiCall, type ApiRoute, takesQuery } from './route.ts'
import type { Tokens } from './tokens.ts'

export interface Exchange {
  request: IncomingMessage
  response: ServerResponse
  /** The socket of an upgrade request, which outlasts the response. */
  upgraded?: Socket | undefined
}

/** A request that has matched a route, and whose caller is known. Its body has not been read. */
export interface Routed extends Omit<ApiCall<unknown>, 'input' | 'gone'> {
  /** Returns a signal that aborts when the client disconnects. */
  gone(): AbortSignal
}

/** What differs between a daemon's server and a gateway's. */
export interface Serving<Route> {
  tokens: Tokens
  isStopping(): boolean
  /** Runs `respond` in the request's context, and records how it ended. */
  follow(exchange: Exchange, respond: () => Promise<void>): Promise<void>
  /** Answers what may come with any `Host`: previews and probes. Returns false for anything else. */
  answerForAnyHost(request: IncomingMessage, response: ServerResponse): Promise<boolean>
  /** Returns false if the request is not in E2B's protocol. */
  answerE2b(request: IncomingMessage, response: ServerResponse): Promise<boolean>
  serve(route: Route, routed: Routed): Promise<void>
}

const NOBODY: Identity = {
  actor: 'nobody',
  tenant: '',
  trigger: 'api',
  role: 'viewer',
  isScoped: true,
  scope: [],
  marks: [],
}

export function httpServer<Route extends Pick<ApiRoute, 'at' | 'needs' | 'raw'>>(
  routes: Route[],
  parts: Serving<Route>,
  maxHeaderSize?: number,
): Server {
  const router = new TrieRouter<Route>()
  for (const route of routes) {
    const [method = '', path] = route.at.split(' ')
    router.add(method, `/v1${path}`, route)
  }
  const answer = (request: IncomingMessage, response: ServerResponse, upgraded?: Socket): Promise<void> =>
    parts.follow({ request, response, upgraded }, () => respond(request, response))
  const respond = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    if (parts.isStopping()) return void request.socket.destroy()
    try {
      if (await parts.answerForAnyHost(request, response)) return
      if (admitBrowser(request, response) || (await parts.answerE2b(request, response))) return
      const [path] = pathAndQuery(request)
      if (sendPage(request, response)) return noteRequest({ protocol: 'page' })
      const [route, params] = router.match(request.method ?? '', path)[0][0] ?? []
      if (route) noteRoute(route.at)
      const identity = route?.needs === 'nothing' ? NOBODY : await identify(request, parts.tokens)
      if (identity !== NOBODY) noteCaller(identity)
      if (!route) {
        throw new PawlError('not-found', `the daemon has no route ${request.method} ${path}`, {
          hint: prose`if pawl was upgraded, restart it with ${cli`daemon restart`}, or else ${cli`daemon stop`}`,
        })
      }
      const param = (name: string): string => decode(String(params?.[name] ?? ''))
      // An upgraded connection outlasts its response.
      const lifetime = route.raw === 'upgrade' ? request.socket : response
      let leaving: AbortSignal | undefined
      const gone = (): AbortSignal => (leaving ??= whenGone(request, lifetime))
      if (identity.token) parts.tokens.holdRequest(identity.token.id, response, lifetime)
      await parts.serve(route, { identity, request, response, param, gone })
    } catch (failure) {
      refuse(request, response, failure)
    }
  }
  const server = createServer({ requestTimeout: 0, maxHeaderSize }, answer)
  // Clients close their own connections. Closing one for them would race with their next request.
  server.keepAliveTimeout = 0
  return server.on('upgrade', (request: IncomingMessage, socket: Socket, early: Buffer) => {
    const response = responseOn(request, socket, early, () => server.emit('connection', socket))
    if (response) void answer(request, response, socket)
  })
}

/**
 * Makes a response for an upgrade request, so that it can be answered or refused like any other. Node reads no body for
 * such a request. So if it merely offers HTTP/2, or may have a body, it is pushed back onto the socket without its
 * Upgrade header, and `readAgain` is called.
 */
export function responseOn(
  request: IncomingMessage,
  socket: Socket,
  early: Buffer,
  readAgain: () => void,
): ServerResponse | undefined {
  const { method, url, httpVersion, headers, rawHeaders } = request
  if (early.length > 0) socket.unshift(early)
  if (method !== 'GET' || headers.upgrade === 'h2c') {
    const lines = rawHeaders.flatMap((name, at) =>
      at % 2 || /^upgrade$/i.test(name) ? [] : `${name}: ${rawHeaders[at + 1]}\r\n`,
    )
    socket.unshift(Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join('')}\r\n`, 'latin1'))
    return void readAgain()
  }
  const response = new ServerResponse(request)
  response.shouldKeepAlive = false
  // An error means that the client has gone, which the route learns when the socket closes.
  response.assignSocket(socket.on('error', () => undefined))
  return response.on('finish', () => socket.end(() => socket.destroy()))
}

/** Reads and validates a request's input. */
export async function inputOf(route: ApiRoute, request: IncomingMessage): Promise<unknown> {
  const given = takesQuery(route) ? queryOf(pathAndQuery(request)[1]) : await readJson(request)
  return route.input && parse(route.input, given)
}

/** Runs a route's handler, notes its change for the audit log, and sends its answer with the hints worded for `subject`. */
export async function sendAnswer(
  route: ApiRoute,
  { request, response, param }: Routed,
  subject: Subject,
  handle: () => unknown,
): Promise<void> {
  const changes = isChange(route)
  if (changes) noteChange()
  const result = await withHintsFor(request, subject, handle)
  if (changes) noteRequest({ subject: subjectOfChange(route, param, result) })
  if (!route.raw) sendJson(response, route.status ?? 200, result ?? {})
  else if (route.raw !== 'upgrade') response.end()
}

export function checkPermitted(
  { needs, notInside }: Pick<ApiRoute, 'needs' | 'notInside'>,
  identity: Identity,
  { socket }: IncomingMessage,
): void {
  if (needs === 'nothing') return
  if (needs === 'owner' && !('own' in (entrances.get(socket) ?? {})))
    throw identity.inside
      ? forbidden(identity)
      : new PawlError('forbidden', 'only the user of the daemon can do this, on its own host')
  if (needs === 'owner') return
  const isAllowed =
    needs === 'host'
      ? ownsHost(identity)
      : needs === 'tenant'
        ? administersTenant(identity)
        : isAtLeast(identity.role, needs)
  if (!isAllowed) throw forbidden(identity, needs)
  if (notInside && identity.inside) throw forbidden(identity)
}

/** Checks a TCP request's host and origin, and sets the CORS headers. Returns true if it has answered a preflight. */
function admitBrowser(request: IncomingMessage, response: ServerResponse): boolean {
  const served = servedBy(request)
  if (!served) return false
  response.setHeader('x-content-type-options', 'nosniff').setHeader('cache-control', 'no-store')
  // A browser sends `Origin` for the page's scripts. They are public, and behind a proxy whose origin is not yet allowed
  // the page must load, to say so.
  served.check(pageFileOf(request) ? { headers: { host: request.headers.host } } : request)
  const { origin = '', 'access-control-request-headers': asked = '' } = request.headers
  if (!served.origins.includes(origin)) return false
  response.setHeader('access-control-allow-origin', origin).setHeader('vary', 'origin')
  if (request.method !== 'OPTIONS') return false
  const allowed = {
    'access-control-allow-methods': 'GET, POST, PUT, PATCH, DELETE',
    'access-control-allow-headers': asked,
  }
  response.writeHead(204, allowed).end()
  return true
}

function refuse(request: IncomingMessage, response: ServerResponse, failure: unknown): void {
  sendFailure(request, response, failure, (error) => {
    if (error.code === 'unauthorized') response.setHeader('www-authenticate', 'Bearer')
    sendJson(response, error.status, { error: errorFor(request, error) })
  })
}

function queryOf(query: string): Record<string, string | string[]> {
  const all = new URLSearchParams(query)
  return Object.fromEntries(
    [...all].map(([name, value]) => [name, all.getAll(name).length > 1 ? all.getAll(name) : value]),
  )
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment)
  } catch {
    throw new PawlError('invalid', 'bad request: the path is not properly encoded')
  }
}
