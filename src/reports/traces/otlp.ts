// Sends spans over OTLP.
import { readFileSync } from 'node:fs'
import { connect } from 'node:http2'
import { setTimeout } from 'node:timers/promises'
import { gunzipSync, gzipSync } from 'node:zlib'
import type { ProtobufTraceSerializer } from '@opentelemetry/otlp-transformer'
import { oneLine } from '../../model/text.ts'
import { MiB } from '../../model/units.ts'
import { VERSION } from '../../model/version.ts'
import type { Answer, Send } from '../../protocol/http.ts'
import { retrying } from '../../protocol/retry.ts'
import { grpcReply, httpReply, type Reply } from './replies.ts'
import type { Destination } from './settings.ts'
import type { Span } from './spans.ts'

const GRPC_PATH = '/opentelemetry.proto.collector.trace.v1.TraceService/Export'
/** A gRPC message starts with a byte that says whether it is compressed, and four for its length. */
const GRPC_PREFIX_BYTES = 5
/** If a collector asks for a longer pause, spans are dropped until then. */
const LONGEST_WAIT_MS = 5 * 60_000
const [INTERNAL, UNSET, ERROR, SAMPLED] = [0, 0, 2, 1]

type Tls = NonNullable<Parameters<Send>[1]['tls']>

export class Collector {
  /** The collector has asked for no requests before this time. */
  pausedUntil = 0
  private readonly destination: Destination

  constructor(destination: Destination) {
    this.destination = destination
  }

  /** Throws if the collector took none of the spans. Returns its complaint, if it dropped some or has a warning. */
  async send(spans: Span[], send: Send, tries: number): Promise<string | undefined> {
    const { destination } = this
    const encoded = await encode(destination, spans)
    const body = destination.gzip ? gzipSync(encoded) : encoded
    const tls: Tls = Object.fromEntries(
      Object.entries(destination.tls).flatMap(([part, file]) => (file ? [[part, readFileSync(file)]] : [])),
    )
    const attempt = async (): Promise<Reply> => {
      const waitMs = this.pausedUntil - Date.now()
      if (waitMs > LONGEST_WAIT_MS)
        return { failure: 'it has asked for a long pause', isRetryable: false, body: Buffer.alloc(0) }
      if (waitMs > 0) await setTimeout(waitMs, undefined, { ref: false })
      const reply = await (destination.protocol === 'grpc' ? call : post)(destination, body, tls, send)
      this.pausedUntil = Date.now() + (reply.waitMs ?? 0)
      return reply
    }
    const reply = await retrying({ tries }, attempt, ({ isRetryable }) => isRetryable)
    if (reply.failure) throw new Error(reply.failure)
    return partialSuccessIn(destination, reply.body)
  }
}

async function serializerFor({ protocol }: Destination): Promise<typeof ProtobufTraceSerializer> {
  const library = await import('@opentelemetry/otlp-transformer')
  return protocol === 'http/json' ? library.JsonTraceSerializer : library.ProtobufTraceSerializer
}

async function partialSuccessIn(destination: Destination, response: Buffer): Promise<string | undefined> {
  const serializer = await serializerFor(destination)
  try {
    const { rejectedSpans, errorMessage } = serializer.deserializeResponse(response).partialSuccess ?? {}
    // JSON has 64-bit numbers as strings.
    const [rejected, said] = [Number(rejectedSpans), oneLine(errorMessage ?? '', 300)]
    if (rejected > 0) return `the collector rejected ${rejected} of the spans${said && `: ${said}`}`
    return said ? `the collector of traces warns: ${said}` : undefined
  } catch {
    // Some servers answer a success with other text, such as `OK`.
    return undefined
  }
}

async function encode(destination: Destination, spans: Span[]): Promise<Buffer> {
  const [resource, instrumentationScope] = [{ attributes: destination.resource }, { name: 'pawl', version: VERSION }]
  const timeOf = (at: string): [number, number] => [Math.floor(Date.parse(at) / 1000), (Date.parse(at) % 1000) * 1e6]
  const defined = (all: object): object =>
    Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined))
  const readable = spans.map(({ traceId, spanId, parentId, name, startedAt, endedAt, failure, ...span }) => ({
    name,
    kind: INTERNAL,
    resource,
    instrumentationScope,
    startTime: timeOf(startedAt),
    endTime: timeOf(endedAt),
    spanContext: () => ({ traceId, spanId, traceFlags: SAMPLED }),
    parentSpanContext: parentId && { traceId, spanId: parentId, traceFlags: SAMPLED },
    status: { code: failure ? ERROR : UNSET, message: failure },
    attributes: defined(span.attributes),
    links: [],
    events: span.events.map((event) => ({ ...event, time: timeOf(endedAt) })),
    droppedAttributesCount: 0,
    droppedEventsCount: 0,
    droppedLinksCount: 0,
  }))
  const serializer = await serializerFor(destination)
  // These objects have only the fields of the SDK's spans that the serializer reads, hence the cast.
  return Buffer.from(serializer.serializeRequest(readable as never) ?? [])
}

async function post(destination: Destination, body: Buffer, tls: Tls, send: Send): Promise<Reply> {
  const { url, protocol, headers, gzip, timeoutMs } = destination
  const type = protocol === 'http/json' ? 'application/json' : 'application/x-protobuf'
  const own = { ...headers, 'content-type': type, ...(gzip && { 'content-encoding': 'gzip' }) }
  return httpReply(
    await send(new URL(url), { method: 'POST', headers: own, body, tls, idleMs: timeoutMs, mostBytes: MiB }),
  )
}

async function call({ url, headers, gzip, timeoutMs }: Destination, message: Buffer, tls: Tls): Promise<Reply> {
  const session = connect(new URL(url).origin, tls)
  const prefix = Buffer.alloc(GRPC_PREFIX_BYTES, Number(gzip))
  prefix.writeUInt32BE(message.length, 1)
  const own = { ':method': 'POST', ':path': GRPC_PATH, 'content-type': 'application/grpc', te: 'trailers' }
  const fields: Answer['headers'] = {}
  let response = Buffer.alloc(0)
  await new Promise((ended, failed) => {
    session.on('error', failed)
    const signal = AbortSignal.timeout(timeoutMs)
    const stream = session.request({ ...headers, ...own, ...(gzip && { 'grpc-encoding': 'gzip' }) }, { signal })
    for (const part of ['response', 'trailers']) stream.on(part, (more) => Object.assign(fields, more))
    stream.on('data', (chunk: Buffer) => {
      response = Buffer.concat([response, chunk])
      if (response.length > MiB) failed(new Error('the answer is too long'))
    })
    stream.on('error', failed).on('end', ended).on('close', ended)
    stream.end(Buffer.concat([prefix, message]))
  }).finally(() => session.destroy())
  if (fields['grpc-status'] !== undefined) {
    const body = response.subarray(GRPC_PREFIX_BYTES)
    return grpcReply(fields, response[0] ? gunzipSync(body, { maxOutputLength: MiB }) : body)
  }
  // A proxy in front of the collector fails with an HTTP status.
  const status = Number(fields[':status'])
  if (status >= 300) return httpReply({ status, headers: fields, body: response })
  throw new Error('it gave no gRPC status')
}
