// Reads a collector's reply as the OTLP specification says: whether to try again, and when.
import { unescape as percentDecoded } from 'node:querystring'
import { oneLine } from '../../model/text.ts'
import type { Answer } from '../../protocol/http.ts'

const RETRYABLE_HTTP = [429, 502, 503, 504]
/** CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE and DATA_LOSS. */
const RETRYABLE_GRPC = [1, 4, 10, 11, 14, 15]
const RESOURCE_EXHAUSTED = 8
const [VARINT, FIXED_64, BYTES] = [0, 1, 2]

export interface Reply {
  /** Why the whole request failed, if it did. */
  failure?: string | undefined
  isRetryable: boolean
  /** How long the collector wants no requests. */
  waitMs?: number | undefined
  /** After a success, the encoded `ExportTraceServiceResponse`. */
  body: Buffer
}

export function httpReply({ status, headers, body }: Answer): Reply {
  if (status < 300) return { isRetryable: false, body }
  const isRetryable = RETRYABLE_HTTP.includes(status)
  // The header holds a number of seconds, or a date.
  const after = String(headers['retry-after'] ?? '')
  const waitMs = /^\d+$/.test(after) ? Number(after) * 1000 : Date.parse(after) - Date.now()
  return { failure: `it answered ${status}`, isRetryable, waitMs: isRetryable && waitMs > 0 ? waitMs : undefined, body }
}

/** `trailers` has the call's `grpc-status`, and `body` is its message. */
export function grpcReply(trailers: Answer['headers'], body: Buffer): Reply {
  const status = Number(trailers['grpc-status'])
  if (status === 0) return { isRetryable: false, body }
  const waitMs = retryDelayIn(Buffer.from(String(trailers['grpc-status-details-bin'] ?? ''), 'base64'))
  const isRetryable = RETRYABLE_GRPC.includes(status) || (status === RESOURCE_EXHAUSTED && waitMs !== undefined)
  const said = oneLine(percentDecoded(String(trailers['grpc-message'] ?? '')), 300)
  const failure = `it answered with gRPC status ${status}${said && ` (${said})`}`
  return { failure, isRetryable, waitMs: isRetryable ? waitMs : undefined, body }
}

/** The delay, in milliseconds, of the `RetryInfo` among the details of a `google.rpc.Status`. */
function retryDelayIn(status: Buffer): number | undefined {
  const detail = fieldsOf(status, 3).find((any) => String(fieldsOf(any, 1)[0]).endsWith('/google.rpc.RetryInfo'))
  if (!detail) return undefined
  const [duration] = fieldsOf(fieldsOf(detail, 2)[0], 1)
  const [seconds = 0, nanoseconds = 0] = [1, 2].map((field) => Number(fieldsOf(duration, field)[0]) || 0)
  return seconds * 1000 + nanoseconds / 1e6
}

/** The values of one field of a protobuf message. OpenTelemetry's library reads only OTLP's own messages. */
function fieldsOf(message: Buffer | number | undefined, field: number): (Buffer | number)[] {
  if (!Buffer.isBuffer(message)) return []
  let at = 0
  const varint = (): number => {
    const byte = message[at++] ?? 0
    return byte < 128 ? byte : byte - 128 + 128 * varint()
  }
  const take = (length: number): Buffer => {
    at += length
    return message.subarray(at - length, at)
  }
  const values: (Buffer | number)[] = []
  while (at < message.length) {
    const tag = varint()
    const type = tag & 7
    const value = type === VARINT ? varint() : take(type === BYTES ? varint() : type === FIXED_64 ? 8 : 4)
    if (tag >>> 3 === field) values.push(value)
  }
  return values
}
