// The JSON form of the Connect RPC protocol, which the SDK uses to call into a sandbox.

import type { z } from 'zod'
import {
  FRAME_PREFIX,
  frame,
  lastFrame,
  parse,
  parseJson,
  RPC_STREAM_TYPE,
  readBody,
  readJson,
  sendJson,
  sendPart,
} from '../../api/index.ts'
import { PawlError, toPawlError } from '../../model/errors.ts'
import { JSON_BODY_BYTES } from '../../model/limits.ts'
import { logFault } from '../../store/index.ts'
import type { InnerCall, InnerRoutes } from './call.ts'
import { checkNotKilled } from './sandboxes.ts'

const KEEP_ALIVE_MS = 30_000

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
    if (body.length < FRAME_PREFIX || body[0] !== 0 || body.readUInt32BE(1) !== body.length - FRAME_PREFIX)
      throw new PawlError('invalid', 'bad request: the body is not one plain frame')
    const given = parse(input, parseJson(body.subarray(FRAME_PREFIX)))
    response.setHeader('content-type', RPC_STREAM_TYPE)
    const pings = setInterval(() => response.headersSent && response.write(frame(ping)), KEEP_ALIVE_MS)
    try {
      await handle(call, given, (message) => sendPart(response, frame(message)))
      response.end(lastFrame())
    } catch (failure) {
      const cause = await checkNotKilled(call.sandbox).then(
        () => failure,
        (killed) => killed,
      )
      if (!response.headersSent) throw cause
      logFault('a request failed', cause)
      response.end(lastFrame(toPawlError(cause)))
    } finally {
      clearInterval(pings)
    }
  }
}
