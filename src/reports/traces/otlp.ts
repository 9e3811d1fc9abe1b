// Sends spans over OTLP.
import { readFileSync } from 'node:fs'
import { connect } from 'node:http2'
import { gzipSync } from 'node:zlib'
import { MiB } from '../../model/units.ts'
import { VERSION } from '../../model/version.ts'
import type { Send } from '../../protocol/http.ts'
import { retrying } from '../../protocol/retry.ts'
import type { Destination } from './settings.ts'
import type { Span } from './spans.ts'

const PASSING = [429, 502, 503, 504]
const GRPC = { path: '/opentelemetry.proto.collector.trace.v1.TraceService/Export', ok: '0', unavailable: '14' }
const [INTERNAL, UNSET, ERROR, SAMPLED] = [0, 0, 2, 1]

type Tls = NonNullable<Parameters<Send>[1]['tls']>

export async function sendSpans(destination: Destination, spans: Span[], send: Send, tries: number): Promise<void> {
  const { url, protocol, headers, gzip, timeoutMs } = destination
  const encoded = await encode(destination, spans)
  const body = gzip ? gzipSync(encoded) : encoded
  const tls: Tls = Object.fromEntries(
    Object.entries(destination.tls).flatMap(([part, file]) => (file ? [[part, readFileSync(file)]] : [])),
  )
  if (protocol === 'grpc') {
    const status = await retrying(
      { tries },
      () => call(destination, body, tls),
      (code) => code === GRPC.unavailable,
    )
    if (status !== GRPC.ok) throw new Error(`it answered with gRPC status ${status}`)
    return
  }
  const type = protocol === 'http/json' ? 'application/json' : 'application/x-protobuf'
  const own = { ...headers, 'content-type': type, ...(gzip && { 'content-encoding': 'gzip' }) }
  const request = { method: 'POST', headers: own, body, tls, idleMs: timeoutMs, mostBytes: MiB }
  const { status } = await retrying(
    { tries },
    () => send(new URL(url), request),
    (answer) => PASSING.includes(answer.status),
  )
  if (status >= 300) throw new Error(`it answered ${status}`)
}

async function encode({ protocol, resource: attributes }: Destination, spans: Span[]): Promise<Buffer> {
  const { JsonTraceSerializer, ProtobufTraceSerializer } = await import('@opentelemetry/otlp-transformer')
  const [resource, instrumentationScope] = [{ attributes }, { name: 'pawl', version: VERSION }]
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
  const serializer = protocol === 'http/json' ? JsonTraceSerializer : ProtobufTraceSerializer
  // These objects have only the fields of the SDK's spans that the serializer reads, hence the cast.
  return Buffer.from(serializer.serializeRequest(readable as never) ?? [])
}

/** One gRPC call. Gives its status. */
function call({ url, headers, gzip, timeoutMs }: Destination, message: Buffer, tls: Tls): Promise<string> {
  const session = connect(new URL(url).origin, tls)
  const prefix = Buffer.alloc(5, Number(gzip))
  prefix.writeUInt32BE(message.length, 1)
  const own = { ':method': 'POST', ':path': GRPC.path, 'content-type': 'application/grpc', te: 'trailers' }
  return new Promise<string>((answered, failed) => {
    session.on('error', failed)
    const signal = AbortSignal.timeout(timeoutMs)
    const stream = session.request({ ...headers, ...own, ...(gzip && { 'grpc-encoding': 'gzip' }) }, { signal })
    for (const part of ['response', 'trailers'])
      stream.on(part, ({ 'grpc-status': status }: Record<string, string>) => status && answered(status))
    stream.on('error', failed).on('close', () => failed(new Error('it gave no gRPC status')))
    stream.resume().end(Buffer.concat([prefix, message]))
  }).finally(() => session.destroy())
}
