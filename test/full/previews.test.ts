import { setTimeout } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { WebSocket } from 'ws'
import { CHECKOUT, Playground } from '../support/playground.ts'
import { served } from '../support/sdk.ts'
import { certify } from '../support/servers.ts'

const ECHO = `const server = require('http').createServer((q, r) => { r.write(JSON.stringify([q.url, q.headers.cookie, q.headers['x-forwarded-proto']])); q.pipe(r) })
  new (require('./ws').WebSocketServer)({ server }).on('connection', (s) => s.on('message', (m) => s.send('echo ' + m)))
  setTimeout(() => server.listen(3000), 500)`

function withServer() {
  const box = new Playground(`cp -r '${CHECKOUT}/node_modules/ws' .`)
  box.ok('run', '-d', 'node', '-e', ECHO)
  const get = (url, flags = '') =>
    box.host(`curl -s --cacert "$PAWL_HOME/previews-ca.pem" -w ' %{http_code}' ${flags} '${url}' || echo failed`)
  return { box, get, link: (...flags) => box.ok('preview', '3000', ...flags).trim() }
}

function socketTo(url) {
  const lookup = (_name, _options, found) => found(null, [{ address: '127.0.0.1', family: 4 }])
  const socket = new WebSocket(url, { lookup, rejectUnauthorized: false })
  const heard = []
  socket.on('open', () => socket.send('hi')).on('message', (message) => heard.push(String(message)))
  return { socket, heard, closed: new Promise((done) => socket.on('close', done).on('error', () => {})) }
}

test('a private preview opens only to its own link while that lasts, and the workspace never sees the pass', async () => {
  const { box, get, link } = withServer()
  const url = link()
  const [bare, pass] = url.split('?pawl_preview=')
  expect(get(`${url}&a=1`, '-b mine=1 -d body')).toBe('["/?a=1","mine=1","https"]body 200')
  expect(get(url, `-L -c '${box.root}/jar' -H 'Sec-Fetch-Mode: navigate'`)).toBe('["/",null,"https"] 200')
  expect(get(bare, `-b '${box.root}/jar'`)).toMatch(/ 200$/)
  expect(get(url, "-H 'Connection: Upgrade' -H 'Upgrade: h2c' -d body")).toMatch(/body 200$/)
  expect(get(bare, `-H 'Pawl-Preview: ${pass}'`)).toMatch(/ 200$/)
  const other = box.ok('preview', '4000').split('?')[0]
  const brief = link('--ttl', '0.2')
  await setTimeout(300)
  box.ok('pause')
  const refused = [
    ...[
      get(bare),
      get(`${url}x`),
      get(url.replace('preview=1', 'preview=9')),
      get(brief),
      get(`${other}?pawl_preview=${pass}`),
    ],
    get(bare, `-b '${box.root}/jar' -H 'Origin: ${new URL(other).origin}'`),
    get(bare, `-b '${box.root}/jar' -H 'Sec-Fetch-Site: same-site' -H 'Sec-Fetch-Mode: no-cors'`),
  ]
  for (const answer of refused) expect(answer).toMatch(/ 401$/)
  expect(box.json('status').state).toBe('paused')
  expect(get(url, `-H 'Host: ${new URL(other).host}'`)).toMatch(/ 404$/)

  // The new daemon must not rewrite the certificate in place, where curl may be reading it.
  const whenWritten = 'stat -c %y ~/opened.pem'
  const written = box.host(`ln "$PAWL_HOME/previews-ca.pem" ~/opened.pem; ${whenWritten}`)
  await box.crash(box.json('daemon', 'status').pid)
  box.ok('daemon', 'start')
  expect(get(url)).toMatch(/ 200$/)
  expect(box.host(whenWritten)).toBe(written)
  box.ok('stop')
  expect(get(url)).toMatch(/nothing listens on port 3000[\s\S]* 503$/)
})

test('WebSockets pass, and end with their preview or with the token that signed the link', async () => {
  const { box, link } = withServer()
  const { as } = await served(box)
  const pawl = await as('-w', 'default')
  const ws = await pawl.workspaces.open()
  await expect(ws.previews.open(3000, { public: true })).rejects.toMatchObject({ code: 'forbidden' })
  await expect(
    ws.previews.open(3000, { domain: 'a.example', cert: '/etc/passwd', key: '/etc/passwd' }),
  ).rejects.toMatchObject({ code: 'forbidden' })
  const [signed, open] = [socketTo((await ws.previews.open(3000)).url), socketTo(link('--public'))]
  for (const { heard } of [signed, open]) await expect.poll(() => heard).toEqual(['echo hi'])
  box.ok('token', 'revoke', '1')
  await signed.closed
  box.ok('pause')
  open.socket.send('again')
  await expect.poll(() => open.heard).toEqual(['echo hi', 'echo again'])
  box.ok('preview', '3000', '--stop')
  await open.closed
  expect(box.json('preview')).toEqual([])
})

test("a domain has the user's certificate and its own address, and no preview has the API", async () => {
  const { box, get, link } = withServer()
  certify(box, '*.dev.example')
  const files = ['--cert', `${box.root}/cert.pem`, '--key', `${box.root}/key.pem`]
  expect(box.fails(1, 'preview', '3000', '--domain', 'other.example', ...files)).toContain(
    'neither for *.other.example',
  )
  const own = new URL(link('--public', '--domain', 'dev.example', '--listen', '127.0.0.1:0', ...files))
  const local = new URL(link('--public'))
  const reach = ({ hostname }, { port }) =>
    box.host(
      `curl -s --resolve ${hostname}:${port}:127.0.0.1 ${hostname === local.hostname ? '-k' : ''} https://${hostname}:${port}/v1/daemon || echo failed`,
    )
  expect(reach(own, own)).toBe('["/v1/daemon",null,"https"]')
  expect(reach(local, own)).toBe('failed\n')
  expect(link('--public', '--domain', 'dev.example')).toBe(own.href)

  const { url, token } = await served(box)
  const admin = `-H 'Authorization: Bearer ${token('--role', 'admin')}'`
  expect(get(`${url}/v1/daemon`, admin)).toMatch(/ 200$/)
  expect(get(`${url}/v1/daemon`, `${admin} -H 'Origin: ${local.origin}'`)).toMatch(/ 403$/)
  expect(get(`${url}/v1/daemon`, `${admin} -H 'Host: ${local.host}'`)).toMatch(/ 403$/)
  expect(box.host('openssl x509 -noout -ext nameConstraints -in "$PAWL_HOME/previews-ca.pem"')).toMatch(
    /Permitted:\s+DNS:localhost\s+Excluded/,
  )
})
