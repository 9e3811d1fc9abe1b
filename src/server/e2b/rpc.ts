// The JSON form of the Connect RPC protocol, which the SDK uses to call into a sandbox.
import type { ServerResponse } from 'node:http'
import type { z } from 'zod'
import { parse, parseJson, readBody, readJson, sendJson, sendPart } from '../../api/index.ts'
import { type ErrorCode, PawlError, toPawlError } from '../../model/errors.ts'
import { JSON_BODY_BYTES } from '../../model/limits.ts'
import { logFault } from '../../store/index.ts'
import { type InnerCall, type InnerRoutes, inWords } from './call.ts'
import { checkNotKilled } from './sandboxes.ts'

const STREAM_TYPE = 'application/connect+json'
/** The size of a frame's prefix: one byte of flags, and four of length. */
const PREFIX = 5
const LAST_FRAME = 2
const KEEP_ALIVE_MS = 30_000
const CODES: Partial<Record<ErrorCode, string>> = {
  invalid: 'invalid_argument',
  limit: 'invalid_argument',
  'too-large': 'invalid_argument',
  'rate-limited': 'resource_exhausted',
  unauthorized: 'unauthenticated',
  forbidden: 'permission_denied',
  'not-found': 'not_found',
  conflict: 'already_exists',
  refused: 'failed_precondition',
  unsupported: 'unimplemented',
  unavailable: 'unavailable',
}

export type Send = (message: object) => Promise<void>

export function unary<Input extends z.ZodType>(
  input: Input,
  handle: (call: InnerCall, input: z.output<Input>) => Promise<unknown>,
): InnerRoutes[string] {
  return async (call) =>
    sendJson(call.response, 200, (await handle(call, parse(input, await readJson(call.request)))) ?? {})
}

/** Makes a streaming route. `ping` is sent periodically, so that no proxy takes a quiet stream for a dead one. */
export function streaming<Input extends z.ZodType>(
  input: Input,
  ping: object,
  handle: (call: InnerCall, input: z.output<Input>, send: Send) => Promise<void>,
): InnerRoutes[string] {
  return async (call) => {
    const { request, response } = call
    const body = await readBody(request, JSON_BODY_BYTES)
    if (body.length < PREFIX || body[0] !== 0 || body.readUInt32BE(1) !== body.length - PREFIX)
      throw new PawlError('invalid', 'bad request: the body is not one plain frame')
    const given = parse(input, parseJson(body.subarray(PREFIX)))
    response.setHeader('content-type', STREAM_TYPE)
    const pings = setInterval(() => response.headersSent && response.write(frame(0, ping)), KEEP_ALIVE_MS)
    try {
      await handle(call, given, (message) => sendPart(response, frame(0, message)))
      response.end(frame(LAST_FRAME, {}))
    } catch (failure) {
      const cause = await checkNotKilled(call.sandbox).then(
        () => failure,
        (killed) => killed,
      )
      if (!response.headersSent) throw cause
      logFault('a request failed', cause)
      response.end(frame(LAST_FRAME, { error: describe(toPawlError(cause)) }))
    } finally {
      clearInterval(pings)
    }
  }
}

export function refuseRpc(response: ServerResponse, error: PawlError): void {
  if (response.req.headers['content-type'] !== STREAM_TYPE) sendJson(response, error.status, describe(error))
  else response.writeHead(200, { 'content-type': STREAM_TYPE }).end(frame(LAST_FRAME, { error: describe(error) }))
}

function describe(error: PawlError): object {
  return { code: CODES[error.code] ?? 'internal', message: inWords(error) }
}

function frame(flags: number, message: object): Buffer {
  const bytes = Buffer.from(' '.repeat(PREFIX) + JSON.stringify(message))
  bytes.writeUInt32BE(bytes.length - PREFIX, bytes.writeUInt8(flags))
  return bytes
}
