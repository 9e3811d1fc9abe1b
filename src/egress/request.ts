// Sends an HTTP request for the daemon itself, with the proxy and the certificates that the caller's environment names.

import { once } from 'node:events'
import { type IncomingMessage, request as plainRequest } from 'node:http'
import { request as secureRequest } from 'node:https'
import { isIP } from 'node:net'
import { connect } from 'node:tls'
import type { Env } from '../model/programs.ts'
import { canonicalHost } from '../policy/hosts.ts'
import type { Answer, Outgoing } from '../protocol/http.ts'
import { trustedCertificates } from '../system/index.ts'
import { proxyFor, tunnelThrough } from './proxy.ts'

export async function sendRequest(
  env: Env,
  url: URL,
  { method, headers, body, signal, idleMs, mostBytes, tls }: Outgoing,
): Promise<Answer> {
  const isSecure = url.protocol === 'https:'
  const host = url.hostname.replace(/^\[|\]$/g, '')
  const endpoint = { host: canonicalHost(host), port: Number(url.port) || (isSecure ? 443 : 80) }
  const trust = isSecure && { ...tls, ca: tls?.ca ?? trustedCertificates(env) }
  const proxy = proxyFor(env, endpoint)
  const tunnel = proxy && (await tunnelThrough(proxy, env, endpoint))
  const socket =
    tunnel && trust ? connect({ ...trust, socket: tunnel, host, servername: isIP(host) ? '' : host }) : tunnel
  const request = (isSecure ? secureRequest : plainRequest)(url, {
    method,
    signal,
    timeout: idleMs,
    ...trust,
    headers: { ...headers, host: url.host, 'content-length': body?.length ?? 0 },
    ...(socket && { createConnection: () => socket }),
  })
  request.setTimeout(idleMs, () => request.destroy(new Error(`no answer for ${idleMs / 1000}s`)))
  // `once` gets an error before the response, and the loop below gets a later one.
  const [response] = (await once(request.on('error', () => undefined).end(body), 'response')) as [IncomingMessage]
  const chunks: Buffer[] = []
  let total = 0
  for await (const chunk of response as AsyncIterable<Buffer>) {
    total += chunk.length
    if (total > mostBytes) throw new Error('the answer is too long')
    chunks.push(chunk)
  }
  return { status: response.statusCode ?? 0, headers: response.headers, body: Buffer.concat(chunks) }
}
