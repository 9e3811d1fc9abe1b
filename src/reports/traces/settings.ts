// Reads the standard `OTEL_*` variables.
import type { Env } from '../../model/programs.ts'

const PROTOCOLS = ['http/protobuf', 'http/json', 'grpc'] as const

export interface Destination {
  url: string
  protocol: (typeof PROTOCOLS)[number]
  headers: Record<string, string>
  gzip: boolean
  timeoutMs: number
  /** The paths of the certificate and key files. */
  tls: { ca?: string | undefined; cert?: string | undefined; key?: string | undefined }
  resource: Record<string, string>
}

/** Returns where to send spans, or undefined if tracing is off. Throws if it is on and the settings are invalid. */
export function destinationOf(env: Env): Destination | undefined {
  const setting = (name: string): string | undefined =>
    env[`OTEL_EXPORTER_OTLP_TRACES_${name}`]?.trim() || env[`OTEL_EXPORTER_OTLP_${name}`]?.trim() || undefined
  const exporters = env.OTEL_TRACES_EXPORTER?.trim().toLowerCase()
  const isOn = exporters ? exporters.split(/\s*,\s*/).includes('otlp') : setting('ENDPOINT') !== undefined
  if (!isOn || env.OTEL_SDK_DISABLED?.trim().toLowerCase() === 'true') return undefined
  const protocol = PROTOCOLS.find((each) => each === (setting('PROTOCOL')?.toLowerCase() ?? PROTOCOLS[0]))
  if (!protocol) throw new Error(`the protocol ${setting('PROTOCOL')} is none of ${PROTOCOLS.join(', ')}`)
  const isGrpc = protocol === 'grpc'
  let url = setting('ENDPOINT') ?? `http://localhost:${isGrpc ? 4317 : 4318}`
  if (isGrpc && !url.includes('://')) url = `http${setting('INSECURE')?.toLowerCase() === 'true' ? '' : 's'}://${url}`
  if (!isGrpc && !env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT?.trim()) url = `${url.replace(/\/$/, '')}/v1/traces`
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) throw new Error('the endpoint is no http or https URL')
  const resource = pairsIn(env.OTEL_RESOURCE_ATTRIBUTES)
  return {
    url,
    protocol,
    headers: pairsIn(setting('HEADERS')),
    gzip: setting('COMPRESSION')?.toLowerCase() === 'gzip',
    timeoutMs: Number(setting('TIMEOUT')) > 0 ? Number(setting('TIMEOUT')) : 10_000,
    tls: { ca: setting('CERTIFICATE'), cert: setting('CLIENT_CERTIFICATE'), key: setting('CLIENT_KEY') },
    resource: { ...resource, 'service.name': env.OTEL_SERVICE_NAME || resource['service.name'] || 'pawl' },
  }
}

/** The span that a caller runs in, by `TRACEPARENT`. */
export function callersSpan(env: Env): { traceId: string; spanId: string; isSampled: boolean } | undefined {
  const [, traceId, spanId, flags = ''] =
    /^00-(?!0{32})([\da-f]{32})-([\da-f]{16})-([\da-f]{2})$/.exec(env.TRACEPARENT ?? '') ?? []
  return traceId && spanId ? { traceId, spanId, isSampled: Number.parseInt(flags, 16) % 2 === 1 } : undefined
}

export function isSampled(env: Env, traceId: string): boolean {
  const sampler = env.OTEL_TRACES_SAMPLER?.trim().toLowerCase() || 'parentbased_always_on'
  const caller = sampler.startsWith('parentbased_') ? callersSpan(env) : undefined
  if (caller) return caller.isSampled
  if (!sampler.endsWith('traceidratio')) return !sampler.endsWith('always_off')
  const share = Number(env.OTEL_TRACES_SAMPLER_ARG || 1)
  return !(Number.parseInt(traceId.slice(-8), 16) / 2 ** 32 >= share)
}

function pairsIn(list = ''): Record<string, string> {
  const pairs = list.split(',').map((pair) => pair.split(/=(.*)/s, 2).map((part) => decodeURIComponent(part.trim())))
  return Object.fromEntries(pairs.filter(([name, value]) => name && value !== undefined))
}
