// Helpers for reading a request's body and for sending responses: JSON, bytes, streams and upgrades.

import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Duplex } from 'node:stream'
import { decodeText } from '../model/encoding.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { JSON_BODY_BYTES } from '../model/limits.ts'
import { noteRequest } from '../model/request-context.ts'
import { formatBytes, MiB } from '../model/units.ts'
import { logFault } from '../system/index.ts'
import { RAW_ANSWERS } from './route.ts'

/** A client with this much unsent data is disconnected. It can reconnect and ask for what it missed. */
const MOST_UNSENT = 16 * MiB

/** Reads a body of at most `most` bytes. A larger Content-Length is refused before anything is read. */
export async function readBody(request: IncomingMessage, most: number): Promise<Buffer> {
  const tooLarge = (): PawlError => new PawlError('too-large', `the body is larger than ${formatBytes(most)}`)
  if (Number(request.headers['content-length']) > most) throw tooLarge()
  const chunks: Buffer[] = []
  let total = 0
  return new Promise((resolve, reject) => {
    request.on('data', (chunk: Buffer) => {
      total += chunk.length
      if (total > most) reject(tooLarge())
      else chunks.push(chunk)
    })
    request
      .on('end', () => resolve(Buffer.concat(chunks)))
      .on('error', () => reject(new PawlError('aborted', 'the client left')))
  })
}

export async function readJson(request: IncomingMessage): Promise<unknown> {
  return parseJson(await readBody(request, JSON_BODY_BYTES))
}

/** Parses a JSON body. An empty body counts as an empty object. */
export function parseJson(body: Buffer): unknown {
  const text = decodeText(body, "the request's body")
  try {
    return JSON.parse(text.replace(/^\ufeff/, '') || '{}')
  } catch {
    throw new PawlError('invalid', 'bad request: the body is not JSON')
  }
}

/** Reports a failure through `send`, or drops the connection if the response has already begun. */
export function sendFailure(
  request: IncomingMessage,
  response: ServerResponse,
  failure: unknown,
  send: (error: PawlError) => void,
): void {
  const error = toPawlError(failure)
  logFault('a request failed', failure)
  noteRequest({ failure: error.code })
  // Half an answer must not look like a whole one.
  if (response.headersSent || !response.socket) return void request.socket.destroy()
  // The limit is at least one request a second, so a place in the queue is free by then.
  if (error.code === 'rate-limited') response.setHeader('retry-after', '1')
  send(error)
  // Read the rest of a refused body for a moment, so that the client gets to see the error, and then disconnect.
  if (!request.complete) setTimeout(() => request.complete || request.socket.destroy(), 2000).unref()
}

export function whenGone({ socket }: IncomingMessage, lifetime: ServerResponse | Duplex): AbortSignal {
  const controller = new AbortController()
  if (socket.destroyed) controller.abort()
  else lifetime.once('close', () => controller.abort())
  return controller.signal
}

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  const text = JSON.stringify(value)
  response
    .writeHead(status, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) })
    .end(text)
}

export function sendBytes(response: ServerResponse, bytes: Buffer, headers = {}): void {
  response.writeHead(200, { 'content-type': RAW_ANSWERS.bytes, 'content-length': bytes.length, ...headers }).end(bytes)
}

/** Streams bytes without ending the response. The router ends it, so a failure midway leaves it visibly cut off. */
export async function sendStream(response: ServerResponse, source: AsyncIterable<Buffer>): Promise<void> {
  response.setHeader('content-type', RAW_ANSWERS.bytes)
  for await (const bytes of source) await sendPart(response, bytes)
}

/** Writes part of a response, and waits if the client is slow to read. */
export async function sendPart(response: ServerResponse, bytes: Buffer): Promise<void> {
  if (response.destroyed) throw new PawlError('aborted', 'the client left')
  if (!response.write(bytes)) await drained(response)
}

function drained(response: ServerResponse): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => resolve(void response.off('drain', done).off('close', done))
    response.on('drain', done).on('close', done)
  })
}

/**
 * Passes the body to `use`, then drains the rest, because a client that is still sending would not read the response.
 */
export async function takingBody<T>(
  request: IncomingMessage,
  use: (body: AsyncIterable<Buffer>) => Promise<T>,
): Promise<T> {
  const chunks: AsyncIterator<Buffer> = request.iterator({ destroyOnReturn: false })
  const body = { [Symbol.asyncIterator]: () => ({ next: () => chunks.next() }) }
  try {
    return await use(body)
  } finally {
    for await (const _ of body);
  }
}

/** Returns a function that appends a value to a streamed response. Its first call sends the headers. */
export function streamTo(response: ServerResponse, kind: 'lines' | 'events'): (value: object, id?: string) => void {
  return (value, id) => {
    if (!response.headersSent) response.writeHead(200, { 'content-type': RAW_ANSWERS[kind] })
    const json = JSON.stringify(value)
    if (response.writableLength > MOST_UNSENT) response.destroy()
    else response.write(kind === 'lines' ? `${json}\n` : `id: ${id}\ndata: ${json}\n\n`)
  }
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve())))
}

/** Takes the socket of an upgrade request from the HTTP server, so that the route can speak its own protocol on it. */
export function takeOver(request: IncomingMessage, response: ServerResponse, protocol: string): Duplex {
  if (request.headers.upgrade?.toLowerCase() !== protocol || !/upgrade/i.test(request.headers.connection ?? ''))
    throw new PawlError('invalid', `this route needs \`Upgrade: ${protocol}\``)
  response.detachSocket(request.socket)
  return request.socket
}

/** The path, and what follows its first `?`. Neither is decoded. */
export function pathAndQuery({ url = '' }: IncomingMessage): [string, string] {
  const [path = '', query = ''] = url.split(/\?(.*)/)
  return [path, query]
}
