// Finds the HTTP proxy that the caller's environment names, and connects through it.

import { once } from 'node:events'
import { request } from 'node:http'
import { BlockList, connect, isIP, type Socket } from 'node:net'
import { connect as connectTls } from 'node:tls'
import type { Env } from '../model/programs.ts'
import { canonicalHost, type Endpoint, formatEndpoint, LOCALHOST, parseHost } from '../policy/hosts.ts'
import { trustedCertificates } from '../system/index.ts'

export function proxyFor(env: Env, endpoint: Endpoint): URL | undefined {
  const setting = (name: string): string | undefined => env[name] || env[name.toUpperCase()]
  const scheme = endpoint.port === 80 ? 'http' : 'https'
  const text =
    setting(`${scheme}_proxy`) ??
    setting('all_proxy') ??
    setting('npm_config_https_proxy') ??
    setting('npm_config_proxy') ??
    setting('http_proxy')
  const exceptions = setting('no_proxy')?.split(/[\s,]+/) ?? []
  if (!text || endpoint.host === LOCALHOST || exceptions.some((each) => isException(each, endpoint))) return undefined
  const url = text.includes('://') ? text : `http://${text}`
  if (!URL.canParse(url) || !/^https?:/i.test(url)) throw new Error('the proxy must be an http or https URL')
  return new URL(url)
}

function isException(entry: string, { host, port }: Endpoint): boolean {
  const [, network = '', bits] = /^(.+)\/(\d+)$/.exec(entry) ?? []
  if (isIP(network) && isIP(network) === isIP(host) && Number(bits) <= (isIP(host) === 6 ? 128 : 32)) {
    const [list, family] = [new BlockList(), isIP(host) === 6 ? 'ipv6' : 'ipv4'] as const
    list.addSubnet(network, Number(bits), family)
    return list.check(host, family)
  }
  const named = parseHost(entry.replace(/^\*?\./, ''))
  if (!named || (named.port !== undefined && named.port !== port)) return false
  return named.host === '*' || named.host === host || host.endsWith(`.${named.host}`)
}

export function proxyHeaders({ username, password }: URL): Record<string, string> {
  const pair = Buffer.from(`${decodeURIComponent(username)}:${decodeURIComponent(password)}`)
  return username ? { 'Proxy-Authorization': `Basic ${pair.toString('base64')}` } : {}
}

export async function reachProxy(proxy: URL, env: Env): Promise<Socket> {
  const secure = proxy.protocol === 'https:'
  const host = proxy.hostname.replace(/^\[|\]$/g, '')
  const options = { host, port: Number(proxy.port) || (secure ? 443 : 80), allowHalfOpen: true, noDelay: true }
  const servername = isIP(host) ? {} : { servername: canonicalHost(host) }
  const socket = secure ? connectTls({ ...options, ...servername, ca: trustedCertificates(env) }) : connect(options)
  await once(socket, secure ? 'secureConnect' : 'connect')
  // An error closes the socket, and the program in the workspace sees its connection end.
  return socket.on('error', () => undefined)
}

export async function tunnelThrough(proxy: URL, env: Env, endpoint: Endpoint): Promise<Socket> {
  const [socket, path] = [await reachProxy(proxy, env), formatEndpoint(endpoint)]
  const headers = { Host: path, ...proxyHeaders(proxy) }
  const asking = request({ method: 'CONNECT', path, headers, createConnection: () => socket }).end()
  const [{ statusCode }, , early] = await once(asking, 'connect')
  if (statusCode !== 200) {
    socket.destroy()
    throw new Error(`the proxy answered ${statusCode} to CONNECT ${path}`)
  }
  if (early.length > 0) socket.unshift(early)
  return socket
}
