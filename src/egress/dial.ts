// Joins a workspace's connection, once it is allowed, to the real host.
import { lookup } from 'node:dns/promises'
import { once } from 'node:events'
import { connect, isIP, type LookupFunction, type Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { setTimeout } from 'node:timers/promises'
import { errnoOf } from '../model/errors.ts'
import type { Env } from '../model/programs.ts'
import { canonicalHost, classOf, type Endpoint, formatEndpoint, LOCALHOST, WEB_PORTS } from '../policy/hosts.ts'
import type { Refusal } from '../protocol/supervisor.ts'
import { join } from '../protocol/tunnels.ts'
import { fakeAmong } from './fake-addresses.ts'
import { intercept } from './intercept.ts'
import { endpointsIn } from './mirrors.ts'
import { proxyFor, reachProxy, tunnelThrough } from './proxy.ts'
import type { Renewal } from './renewal.ts'
import type { Lease, Secrets } from './secrets.ts'

/**
 * How long a program's `connect` may wait here, where it cannot time out. After that the call succeeds, and the
 * connection is closed later if the dial fails.
 */
const PATIENCE_MS = 1000
const LOOPBACKS = ['127.0.0.1', '::1']

/**
 * Resolves a host to the addresses that the rules treat like the first one, so that one decision holds for them all.
 * `chosen` is the address that the program connected to. If the name still has it, it comes first, and only the other
 * family is left to fall back on. `isFake` says that the one address was made up by the host's proxy.
 */
export async function resolveHost(host: string, chosen?: string): Promise<{ addresses: string[]; isFake?: boolean }> {
  if (host === LOCALHOST) return { addresses: LOOPBACKS }
  if (isIP(host))
    return canonicalHost(host) === LOCALHOST
      ? { addresses: [...new Set([host.startsWith('127.') ? host : '127.0.0.1', ...LOOPBACKS])] }
      : { addresses: [host] }
  // A name that does not resolve has no addresses, and the connection to it fails.
  const all = (await lookup(host, { all: true }).catch(() => [])).map(({ address }) => address)
  const fake = await fakeAmong(all)
  if (fake) return { addresses: [fake], isFake: true }
  const first = chosen && all.find((address) => canonicalHost(address) === canonicalHost(chosen))
  const found = first ? [first, ...all.filter((address) => isIP(address) !== isIP(first))] : all
  const kind = (address: string): string => (classOf(address) === 'public' ? 'public' : canonicalHost(address))
  return { addresses: found.filter((address) => kind(address) === kind(found[0] ?? '')) }
}

export interface Route {
  endpoint: Endpoint
  /** The addresses that the rules allowed. The name is not looked up again. */
  addresses: string[]
  /** Whether a proxy is given the address in place of the name, which it could look up with another result. */
  isPinned?: boolean | undefined
  /** The caller's environment, for its proxy and certificates. */
  env: Env
  secrets: Secrets
  /** The lease of the step that connects. */
  lease?: Lease | undefined
  /** The step started before the workspace had secrets, so it has no placeholders and does not trust the daemon's authority. */
  predatesSecrets?: boolean | undefined
  renewal?: Renewal | undefined
  onProxyFailure(why: string): void
}

/**
 * Connects a tunnel to its destination, directly or through a proxy. Returns the reason if that fails within
 * `PATIENCE_MS`. Otherwise it returns undefined, although it may still be dialling.
 */
export async function connectTunnel(tunnel: Duplex, route: Route): Promise<Refusal | undefined> {
  const work = async (): Promise<undefined> => {
    const { endpoint, env, secrets, addresses, isPinned } = route
    const isLoopback = addresses.some((address) => classOf(address) === 'loopback')
    const proxy = isLoopback ? undefined : proxyFor(env, endpoint)
    // Proxies take plain HTTP as requests, and commonly refuse to tunnel to any port but 443.
    const forwarder = endpoint.port === 80 && !isPinned ? proxy : undefined
    const isWeb = WEB_PORTS.includes(endpoint.port)
    const open = async (): Promise<Socket> => {
      if (!proxy) return direct(route)
      if (forwarder) return reachProxy(proxy, env)
      const opening = tunnelThrough(proxy, env, isPinned ? pinned(route) : endpoint)
      return isWeb ? opening : opening.catch(() => direct(route))
    }
    const hasSecrets = !route.predatesSecrets && (await secrets.forHost(endpoint, route.lease)).length > 0
    const socket = await open().catch((error: Error) => {
      if (proxy && isWeb) route.onProxyFailure(error.message || String(errnoOf(error)))
      throw error
    })
    const renews = route.renewal?.urls.flatMap(endpointsIn).map(formatEndpoint).includes(formatEndpoint(endpoint))
    if (forwarder || renews || hasSecrets) intercept(tunnel, socket, { ...route, open, forwarder, isLoopback })
    else join(tunnel, socket)
  }
  const outcome = work().catch((error): Refusal => {
    tunnel.destroy()
    const [first = error] = (error as Partial<AggregateError>).errors ?? []
    return errnoOf(first) === 'ECONNREFUSED' ? 'refused' : 'unreachable'
  })
  return Promise.race([outcome, setTimeout(PATIENCE_MS, undefined)])
}

/** The endpoint with one of the addresses that were judged as its host. More proxies can reach IPv4 than IPv6. */
export function pinned({ endpoint, addresses }: Pick<Route, 'endpoint' | 'addresses'>): Endpoint {
  const host = addresses.find((address) => isIP(address) === 4) ?? addresses[0]
  if (!host) throw new Error(`it may be given only an address, and the server finds no public one for ${endpoint.host}`)
  return { ...endpoint, host }
}

/** Connects to one of the addresses that were judged, without looking the name up again. */
export async function direct({ endpoint, addresses }: Pick<Route, 'endpoint' | 'addresses'>): Promise<Socket> {
  if (addresses.length === 0) throw new Error(`${endpoint.host} has no address`)
  const judged: LookupFunction = (_name, _options, done) =>
    process.nextTick(
      done,
      null,
      addresses.map((address) => ({ address, family: isIP(address) })),
    )
  const socket = connect({
    host: 'judged',
    port: endpoint.port,
    lookup: judged,
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: PATIENCE_MS,
    allowHalfOpen: true,
    noDelay: true,
  })
  await once(socket, 'connect')
  // An error closes the socket, and the program in the workspace sees its connection end.
  return socket.on('error', () => undefined)
}
