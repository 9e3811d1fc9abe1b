// Routes requests to a sandbox's port, by the host name `PORT-ID.DOMAIN` or by two headers.

import type { IncomingMessage, ServerResponse } from 'node:http'
import { isIP } from 'node:net'
import type { Served } from '../../api/index.ts'
import { PawlError } from '../../model/errors.ts'
import { isCustomer } from '../../model/names.ts'
import { passOn } from '../previews/pass-on.ts'
import type { DaemonServices } from '../route.ts'
import { tokenBehind } from './access.ts'
import { ensureRunning, findSandbox, isPrivateId, SANDBOX_ID, sandboxIsGone } from './sandboxes.ts'

/** The port of envd, E2B's daemon inside a sandbox. pawl answers calls to this port itself. */
const ENVD_PORT = 49_983
/** How long a request waits for the port to listen. It is brief, because programs written for E2B poll. */
const HOLD_MS = 5000
const TRAFFIC_HEADER = 'e2b-traffic-access-token'
const NOT_PASSED_ON = [TRAFFIC_HEADER, 'x-access-token', 'e2b-sandbox-id', 'e2b-sandbox-port']

export interface Destination {
  id: string
  port: number
}

/**
 * The domain that the SDK's `getHost` puts after the port and the id: the name that the client used. An IP address has
 * no subdomains, so `localhost` replaces it.
 */
export function domainFor({ headers }: IncomingMessage): string {
  const { host, hostname, port } = new URL(`x://${headers.host}`)
  return isIP(hostname.replace(/^\[|\]$/g, '')) ? `localhost${port && `:${port}`}` : host
}

/** The sandbox and port that a request is for, or undefined if it is not for a port. */
export function destinationOf(request: IncomingMessage, served: Served): Destination | undefined {
  const { host = '', 'e2b-sandbox-id': named, 'e2b-sandbox-port': asked = ENVD_PORT } = request.headers
  const [, port, id = '', domain = ''] = /^(\d+)-([a-z\d]+)\.([\w.-]+)(?::\d+)?$/.exec(host.toLowerCase()) ?? []
  // Such a host name is a separate origin, so the checks that guard the API's origin do not apply.
  if (port && served.isOwnName(domain) && SANDBOX_ID.test(id)) return { id, port: Number(port) }
  if (named === undefined || Number(asked) === ENVD_PORT) return undefined
  served.check(request)
  return { id: String(named), port: Number(asked) }
}

export async function visit(
  parts: DaemonServices,
  { id, port }: Destination,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { registry, tokens } = parts
  if (!Number.isInteger(port) || port < 1 || port > 65_535) throw new PawlError('invalid', 'that is no port')
  const sandbox = findSandbox(registry, id)
  const { isPrivate = isPrivateId(id), tokens: admitted = [], maskRequestHost } = sandbox?.ownership.sandbox ?? {}
  const candidates = isPrivate
    ? [tokenBehind(registry.store, id, 'traffic', request.headers[TRAFFIC_HEADER]) ?? 0]
    : admitted
  const token = (await tokens.validAmong(candidates)).at(-1)
  if (isPrivate && token === undefined)
    throw new PawlError('forbidden', `this sandbox needs its token in ${TRAFFIC_HEADER}`)
  if (!sandbox || (token !== undefined && !admitted.includes(token))) throw sandboxIsGone()
  // A customer's public ports stay open when it replaces its key.
  const needsToken = isPrivate || !isCustomer(sandbox.tenant)
  if (needsToken && token === undefined) throw new PawlError('forbidden', "this sandbox's key has ended")
  const lifetime = request.headers.upgrade ? request.socket : response
  if (needsToken && token !== undefined)
    lifetime.once(
      'close',
      tokens.hold(token, () => request.socket.destroy()),
    )
  for (const name of NOT_PASSED_ON) delete request.headers[name]
  await ensureRunning(parts, sandbox)
  // Close the connection on a pause, because its traffic would wake the workspace again.
  const stopListening = registry.eventBus.listen((event, about) => {
    if (about.id === sandbox.id && event.type === 'state' && event.state === 'paused') request.socket.destroy()
  })
  lifetime.once('close', stopListening)
  await passOn(sandbox, port, request, response, {
    holdMs: HOLD_MS,
    isTls: sandbox.ownership.sandbox.httpsPorts?.includes(port),
    closed: new PawlError('unavailable', 'The sandbox is running but port is not open'),
    host: maskRequestHost?.replace(/\$\{PORT\}/g, String(port)),
  })
}
