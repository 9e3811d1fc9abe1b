// Errors in E2B's words, and the three forms in which its SDK reads them.
import type { ServerResponse } from 'node:http'
import { type ErrorCode, PawlError } from '../../model/errors.ts'
import { sendJson } from '../answers.ts'

export const RPC_STREAM_TYPE = 'application/connect+json'
/** The size of a frame's prefix: one byte of flags, and four of length. */
export const FRAME_PREFIX = 5
const LAST_FRAME = 2
const RPC_CODES: Partial<Record<ErrorCode, string>> = {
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

export function unsupported(what: string, instead?: string): PawlError {
  return new PawlError('unsupported', `pawl does not support ${what}`, {
    hint: instead ?? 'docs/e2b.md in its package lists what it does',
  })
}

/** The error for a control call on a sandbox that does not exist, or that the caller does not reach. */
export function noSuchSandbox(id: string): PawlError {
  return new PawlError('not-found', `there is no sandbox ${JSON.stringify(id)}`)
}

export function noSuchSnapshot(id: string): PawlError {
  return new PawlError('not-found', `there is no snapshot ${JSON.stringify(id)}`)
}

/** The error for a call into a sandbox that does not exist, in E2B's words. */
export function sandboxIsGone(): PawlError {
  return new PawlError('unavailable', 'The sandbox was not found')
}

export function sandboxIsPaused(): PawlError {
  return new PawlError('unavailable', 'the sandbox is paused', { hint: 'connect to it first' })
}

/** Joins an error's message and hint, because E2B's SDK shows only a message. */
export function inWords({ message, hint }: PawlError): string {
  return hint ? `${message} (${hint})` : message
}

export function refuseWithStatus(response: ServerResponse, code: number, error: PawlError, details = {}): void {
  sendJson(response, code, { code, message: inWords(error), ...details })
}

/**
 * Sends a control call's error. Some become 500: the SDK retries after a 503, and takes a 409 from `pause` for success.
 */
export function refuseControl(response: ServerResponse, error: PawlError): void {
  refuseWithStatus(response, error.code === 'unavailable' || error.code === 'refused' ? 500 : error.status, error)
}

/** Sends an inner call's error. The status 502 tells the SDK that the sandbox is not running. */
export function refuseInner(response: ServerResponse, error: PawlError, details = {}): void {
  refuseWithStatus(response, error.code === 'unavailable' ? 502 : error.status, error, details)
}

export function refuseRpc(response: ServerResponse, error: PawlError): void {
  if (response.req.headers['content-type'] !== RPC_STREAM_TYPE) sendJson(response, error.status, rpcError(error))
  else response.writeHead(200, { 'content-type': RPC_STREAM_TYPE }).end(lastFrame(error))
}

/** Ends a stream of the Connect RPC protocol, with its error if it has one. */
export function lastFrame(error?: PawlError): Buffer {
  return frame({ error: error && rpcError(error) }, LAST_FRAME)
}

export function frame(message: object, flags = 0): Buffer {
  const bytes = Buffer.from(' '.repeat(FRAME_PREFIX) + JSON.stringify(message))
  bytes.writeUInt32BE(bytes.length - FRAME_PREFIX, bytes.writeUInt8(flags))
  return bytes
}

function rpcError(error: PawlError): object {
  return { code: RPC_CODES[error.code] ?? 'internal', message: inWords(error) }
}
