// Answers `/healthz` and `/metrics`. Load balancers and Prometheus send an address as `Host`, so that header is not
// checked. A web page gains nothing by this: the first tells no secret, and the second needs a token.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { noteCaller, noteRequest, noteRoute } from '../../model/request-context.ts'
import { pathAndQuery } from '../answers.ts'
import { forbidden, identify, ownsHost } from '../identity.ts'
import type { Tokens } from '../tokens.ts'
import type { Metrics } from './metrics.ts'

interface Probed {
  /** `problem` says what is wrong, in words that a stranger may read. */
  health: { problem(): Promise<string | undefined> }
  observer: { metrics: Metrics }
  tokens: Tokens
}

/** Returns false if the request is for something else. */
export async function answerProbe(
  { health, observer, tokens }: Probed,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<boolean> {
  const [path] = pathAndQuery(request)
  const { method, headers } = request
  // E2B's protocol has a `/metrics` of its own, for one sandbox.
  const isProbe = ['/healthz', '/metrics'].includes(path) && headers['e2b-sandbox-id'] === undefined
  if (!isProbe || (method !== 'GET' && method !== 'HEAD')) return false
  noteRequest({ protocol: 'probe' })
  noteRoute(`${method} ${path}`)
  const send = (status: number, type: string, text: string): true => {
    response.writeHead(status, { 'content-type': type, 'cache-control': 'no-store' }).end(text)
    return true
  }
  if (path === '/healthz') {
    const problem = await health.problem()
    return send(problem ? 503 : 200, 'text/plain; charset=utf-8', `${problem ?? 'ok'}\n`)
  }
  const identity = await identify(request, tokens)
  noteCaller(identity)
  if (!ownsHost(identity)) throw forbidden(identity, 'host')
  const { contentType, text } = await observer.metrics.scrape()
  return send(200, contentType, text)
}
