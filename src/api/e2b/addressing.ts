// Tells E2B's requests from pawl's own, and finds the sandbox and port that one is for.
import type { IncomingMessage } from 'node:http'
import { isIP } from 'node:net'
import type { Served } from '../identity.ts'

export const SANDBOX_ID = /^[sp][\da-f]{24}$/
/** The port of envd, E2B's daemon inside a sandbox. pawl answers calls to this port itself. */
const ENVD_PORT = 49_983

export interface SandboxPort {
  id: string
  port: number
}

/**
 * Whether a request is a control call, which manages sandboxes, or an inner call into one. They are distinguished by
 * their credentials. Undefined if it is not in E2B's protocol.
 */
export function e2bCallOf({ url = '', headers }: IncomingMessage): 'control' | 'inner' | undefined {
  if (url.startsWith('/v1/')) return undefined
  if (headers['e2b-sandbox-id'] !== undefined || url.startsWith('/files?')) return 'inner'
  return headers['x-api-key'] === undefined ? undefined : 'control'
}

/**
 * The domain that the SDK's `getHost` puts after the port and the id: the name that the client used. An IP address has
 * no subdomains, so `localhost` replaces it.
 */
export function domainFor({ headers }: IncomingMessage): string {
  const { host, hostname, port } = new URL(`x://${headers.host}`)
  return isIP(hostname.replace(/^\[|\]$/g, '')) ? `localhost${port && `:${port}`}` : host
}

/** The port that a request is for, by the host name `PORT-ID.DOMAIN` or by two headers. Undefined if it is for none. */
export function sandboxPortOf(request: IncomingMessage, served: Served): SandboxPort | undefined {
  const { host = '', 'e2b-sandbox-id': named, 'e2b-sandbox-port': asked = ENVD_PORT } = request.headers
  const [, port, id = '', domain = ''] = /^(\d+)-([a-z\d]+)\.([\w.-]+)(?::\d+)?$/.exec(host.toLowerCase()) ?? []
  // Such a host name is a separate origin, so the checks that guard the API's origin do not apply.
  if (port && served.isOwnName(domain) && SANDBOX_ID.test(id)) return { id, port: Number(port) }
  if (named === undefined || Number(asked) === ENVD_PORT) return undefined
  served.check(request)
  return { id: String(named), port: Number(asked) }
}
