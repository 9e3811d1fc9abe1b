import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { type AddressInfo, connect, createServer as listen, type Server } from 'node:net'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { Authority, makeAuthority } from '../system/index.ts'
import { connectTunnel } from './dial.ts'
import { type GivenSecret, Secrets } from './secrets.ts'

const [VALUE, PLACEHOLDER] = ['the-real-value', 'pawl_placeholder_1']
const DECLARED = { name: 'TOKEN', env: 'TOKEN', hosts: ['localhost'] }

async function portOf(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  return (server.address() as AddressInfo).port
}

/** A server behind the interception. `send` gives the status and body of its answer. */
async function relay(more: Partial<GivenSecret>, hasLease = true) {
  const heard: unknown[] = []
  const server = createServer(({ headers }, reply) => reply.end(String(heard.push(headers.key))))
  server.on('upgrade', ({ headers }, socket) => {
    heard.push(headers.key)
    socket.end('HTTP/1.1 426 No\r\n\r\n')
  })
  const endpoint = { host: 'localhost', port: await portOf(server) }
  const secrets = new Secrets({
    authority: () => new Authority(makeAuthority('test')),
    policy: () => ({ secrets: [DECLARED] }),
    placeholderOf: () => PLACEHOLDER,
    stored: async () => undefined,
    onValue: () => undefined,
  })
  const given = [{ name: 'KEY', value: VALUE, placeholder: PLACEHOLDER, hosts: ['localhost'], ...more }]
  const lease = await secrets.lease([], '/', {}, { given })
  const route = { endpoint, addresses: ['127.0.0.1'], env: {}, secrets, onProxyFailure: () => undefined }
  const port = await portOf(
    listen((tunnel) => connectTunnel(tunnel, { ...route, lease: hasLease ? lease : undefined })),
  )
  const send = async (method: string, headers: Record<string, string>): Promise<string> => {
    const options = { host: '127.0.0.1', port, method, agent: false, headers: { host: 'localhost', ...headers } }
    const [answer] = await once(request(options).end(), 'response')
    return `${answer.statusCode} ${await text(answer)}`
  }
  return { heard, send, secrets, route }
}

test('a secret is asked only about requests that carry its placeholder, and a refused one does not leave', async () => {
  const { heard, send } = await relay({ admits: async ({ method }) => method === 'GET' })
  expect(await send('GET', { key: PLACEHOLDER })).toBe('200 1')
  expect(await send('PUT', { key: PLACEHOLDER })).toBe('403 pawl: this request may not use KEY\n')
  expect(await send('PUT', { key: `Basic ${btoa(`user:${PLACEHOLDER}`)}` })).toMatch(/^403/)
  expect(await send('PUT', { key: 'another' })).toBe('200 2')
  expect(heard).toEqual([VALUE, 'another'])
})

test.each([
  ['goes into a handshake if it is meant to', { upgrades: true }, true, VALUE],
  ['stays out of a handshake otherwise', {}, true, PLACEHOLDER],
  ['does not work for another step', { upgrades: true }, false, PLACEHOLDER],
])('a given secret %s', async (_, more, hasLease, expected) => {
  const { heard, send } = await relay(more, hasLease)
  await send('GET', { key: PLACEHOLDER, connection: 'upgrade', upgrade: 'websocket' })
  expect(heard).toEqual([expected])
})

test('a placeholder whose value was lost is refused with the reason, and works once a command brings the value', async () => {
  const { heard, send, secrets } = await relay({}, false)
  await secrets.lease([DECLARED], '/', {}, { known: { TOKEN: PLACEHOLDER } })
  expect(await send('GET', { key: PLACEHOLDER })).toBe('403 pawl: cannot send the secret TOKEN: $TOKEN is not set\n')
  await (await secrets.lease([DECLARED], '/', { TOKEN: VALUE })).end()
  await send('GET', { key: PLACEHOLDER })
  expect(heard).toEqual([VALUE])
})

test.each([
  ['*@other.example/', 'close'],
  ['*@other.example/', 'upgrade'],
  ['x://other.example/', 'close'],
])('a later request for %s (%s) cannot name another host to the proxy', async (target, connection) => {
  const heard: unknown[] = []
  const proxy = createServer(({ url }, reply) => reply.end(String(heard.push(url))))
  proxy.on('clientError', (error, socket) => socket.end(String(heard.push(error))))
  const route = {
    ...(await relay({})).route,
    endpoint: { host: 'site.example', port: 80 },
    addresses: [],
    env: { http_proxy: `http://127.0.0.1:${await portOf(proxy)}` },
  }
  const client = connect(await portOf(listen((tunnel) => connectTunnel(tunnel, route))), '127.0.0.1')
  client.write('GET /first HTTP/1.1\r\nHost: site.example\r\n\r\n')
  await once(client, 'data')
  client.write(`GET ${target} HTTP/1.1\r\nHost: site.example\r\nConnection: ${connection}\r\nUpgrade: a\r\n\r\n`)
  const [answer] = await once(client, 'data')
  client.destroy()
  expect(heard).toEqual(['http://site.example/first'])
  expect(String(answer)).toMatch(/^HTTP\/1.1 403 .*must start with a slash/s)
})
