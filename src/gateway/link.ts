// A gateway's connections to one worker, and one request's way there and back.
import { Agent, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse, request as send } from 'node:http'
import type { Socket } from 'node:net'
import { type Duplex, pipeline } from 'node:stream'
import { endToEnd, FORWARDED_HEADER, type Forwarded, joinUpgraded, parseAddress, spelledAsIn } from '../api/index.ts'
import { type ClusterKeys, connectLink } from '../cluster/index.ts'
import { PawlError } from '../model/errors.ts'

/** Names the home that a request is for. */
const HOME_HEADER = 'pawl-home'
/** Marks the answer of a worker that is leaving, and has done nothing for the request. */
const NOT_SERVED_HEADER = 'pawl-not-served'
const MOST_IDLE_CONNECTIONS = 8

/** A worker that serves a home. */
export interface Holding {
  id: string
  address: string
  home: string
}

export interface Passing {
  request: IncomingMessage
  response: ServerResponse
  forwarded: Forwarded
  keepsSuccess?: boolean | undefined
  /** The body, if it has been read. Otherwise it is streamed. */
  body: Buffer | undefined
}

/** The worker has changed nothing for the request, so it may be sent again. */
export class NotServed extends Error {}

export class Link {
  readonly worker: Holding
  private readonly agent = new Agent({ keepAlive: true, maxFreeSockets: MOST_IDLE_CONNECTIONS })
  private readonly sockets = new Set<Socket>()
  private open = 0
  private usedAt = performance.now()

  constructor(worker: Holding, keys: ClusterKeys) {
    this.worker = worker
    const target = { worker: worker.id, ...parseAddress(worker.address) }
    this.agent.createConnection = (_, done) => {
      const connected = (socket: Socket): void => {
        this.sockets.add(socket.once('close', () => this.sockets.delete(socket)))
        done?.(null, socket)
      }
      connectLink(keys, target).then(connected, ({ message }) => done?.(new NotServed(message), undefined as never))
      return undefined
    }
  }

  /** For how long no request has been open. */
  get idleMs(): number {
    return this.open > 0 ? 0 : performance.now() - this.usedAt
  }

  /** Ends the connections, and with them the requests that are under way. */
  close(): void {
    for (const socket of this.sockets) socket.destroy()
  }

  /** Passes a request on and its answer back. Resolves when the answer has ended, or the connection is upgraded. */
  pass(passing: Passing): Promise<void> {
    const { request, response, body } = passing
    const { method, url: path } = request
    if (request.socket.destroyed) return Promise.reject(new PawlError('aborted', 'the client left'))
    const headers = spelledAsIn(request, headersFor(passing, this.worker.home))
    const inner = send({ agent: this.agent, method, path, headers })
    const abandon = (): void => void inner.destroy(new PawlError('aborted', 'the client left'))
    response.once('close', abandon)
    this.open++
    return new Promise<void>((done, fail) => {
      inner.on('error', (cause) => fail(failureOf(cause, request)))
      inner.on('response', (answer) => {
        if (passing.keepsSuccess && Number(answer.statusCode) < 300) return void answer.resume().once('close', done)
        if (answer.headers[NOT_SERVED_HEADER] === undefined) return void sendBack(answer, response).then(done, fail)
        fail(new NotServed('its worker is leaving'))
        inner.destroy()
      })
      inner.on('upgrade', (answer, tunnel: Duplex, early) => {
        this.open++
        tunnel.once('close', () => this.leave()).allowHalfOpen = true
        joinUpgraded(response, answer, tunnel, early)
        done()
      })
      if (body) inner.end(body)
      else request.pipe(inner)
    }).finally(() => {
      response.off('close', abandon)
      this.leave()
      // The worker may have refused a body before its end. The client reads no answer until it has sent the rest.
      if (!body) request.unpipe(inner).resume()
      if (!body && !inner.writableEnded) inner.destroy()
    })
  }

  private leave(): void {
    this.open--
    this.usedAt = performance.now()
  }
}

export function isUpgrade({ headers }: IncomingMessage): boolean {
  return headers.upgrade !== undefined && /upgrade/i.test(headers.connection ?? '')
}

function headersFor({ request, forwarded, body }: Passing, home: string): IncomingHttpHeaders {
  const { expect: _, 'content-length': length, 'transfer-encoding': coding, ...kept } = endToEnd(request.headers)
  const size = body ? String(body.length) : length
  const hasBody = Boolean(body?.length) || length !== undefined || coding !== undefined
  return {
    ...kept,
    ...(hasBody && (size === undefined ? { 'transfer-encoding': coding } : { 'content-length': size })),
    ...(isUpgrade(request) && { connection: 'Upgrade', upgrade: request.headers.upgrade }),
    [FORWARDED_HEADER]: JSON.stringify(forwarded),
    [HOME_HEADER]: home,
  }
}

/** If the answer breaks off, so does the client's connection: half an answer must not look like a whole one. */
async function sendBack(answer: IncomingMessage, response: ServerResponse): Promise<void> {
  const { 'transfer-encoding': _, ...headers } = endToEnd(answer.headers)
  response.writeHead(answer.statusCode ?? 502, headers)
  if (headers['content-length'] === undefined) response.flushHeaders()
  await new Promise((done) => pipeline(answer, response, done))
}

/** Explains a connection that ended before the worker answered. Only a request that reads may then be sent again. */
function failureOf(cause: Error, { method }: IncomingMessage): Error {
  if (cause instanceof NotServed || cause instanceof PawlError) return cause
  if (method === 'GET' || method === 'HEAD') return new NotServed("the workspace's machine gave no answer")
  return new PawlError(
    'unavailable',
    "the workspace's machine gave no answer, so the request may or may not have been done",
    {
      hint: 'check whether it was, and try again',
      cause,
    },
  )
}
