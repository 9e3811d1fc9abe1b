// Webhooks and previews, which are made through one gateway and visited through the other.
import { execFileSync } from 'node:child_process'
import { createHmac } from 'node:crypto'
import { once } from 'node:events'
import { appendFileSync, readFileSync } from 'node:fs'
import { request } from 'node:https'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { clientsOf } from '../support/cluster/clients.ts'
import { startCluster } from '../support/cluster/cluster.ts'
import { until } from '../support/cluster/programs.ts'

const cluster = await startCluster({ gateways: 2, workers: { idleSeconds: 2, spares: 2 } })
const clients = clientsOf(cluster)
const { token, through } = await clients.tenant('acme')
const authority = await fetch(`${cluster.gateways[0].url}/v1/previews/authority`, {
  headers: { authorization: `Bearer ${token}` },
})
const { certificate: ca } = await authority.json()

/** Answers with the request's line and headers, or echoes after an upgrade. It also sets a header that only a worker may. */
const ECHO = `python3 -c '
import http.server
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers.get("upgrade"):
            self.wfile.write(b"HTTP/1.1 101 Go\\r\\nConnection: Upgrade\\r\\nUpgrade: echo\\r\\n\\r\\n")
            for line in self.rfile: self.wfile.write(line)
            return
        self.send_response(200); self.send_header("pawl-not-served", "1"); self.end_headers()
        self.wfile.write((self.path + "\\n" + str(self.headers)).encode())
http.server.ThreadingHTTPServer(("127.0.0.1", 3000), Echo).serve_forever()' >/dev/null 2>&1 &`

afterAll(async () => {
  await clients.close()
  await cluster.stop()
})

/** Asks the second gateway, and trusts only the first one's authority. Not every resolver knows names below `localhost`. */
function open(url, options = {}) {
  const { host, hostname, pathname, search } = new URL(url)
  const { port } = new URL(cluster.gateways[1].url)
  const headers = { host, ...options.headers }
  return request({
    host: '127.0.0.1',
    port,
    servername: hostname,
    path: pathname + search,
    ca,
    agent: false,
    ...options,
    headers,
  })
}

async function visit(url, options, body) {
  const [answer] = await once(open(url, options).end(body), 'response')
  return { status: answer.statusCode, text: Buffer.concat(await answer.toArray()).toString() }
}

function signed(secret, id, body) {
  const signature = `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`
  return { method: 'POST', headers: { 'x-github-delivery': id, 'x-hub-signature-256': signature } }
}

test('only a signed webhook wakes its home, and a delivery runs once, whichever gateway and worker it reaches', async () => {
  const [workspace, second] = [
    await through[0].workspaces.create({ name: 'hooked' }),
    await through[0].workspaces.create({ name: 'second' }),
  ]
  const { id, url, secret } = await workspace.triggers.add(['sh', '-c', 'cat >> deliveries'], { webhook: true })
  const neighbour = await second.triggers.add(['true'], { webhook: true })
  expect(neighbour.id).not.toBe(id)
  const home = await clients.asleep(workspace)
  expect((await visit(url, signed(neighbour.secret, 'a', 'one'), 'one')).status).toBe(401)
  expect(await clients.homeOf(workspace)).toEqual(home)

  expect(await visit(url, signed(secret, 'a', 'one'), 'one')).toMatchObject({
    status: 202,
    text: expect.stringMatching(/"step":\d/),
  })
  await clients.asleep(workspace)
  const byId = () => fetch(`${cluster.gateways[0].url}/v1/hooks/${id}`, { ...signed(secret, 'a', 'one'), body: 'one' })
  expect(await (await byId()).json()).toEqual({ step: null })
  expect((await workspace.exec('cat deliveries')).stdout).toBe('one')
  await workspace.triggers.remove(id)
  expect([(await byId()).status, (await visit(url, signed(secret, 'b', 'two'), 'two')).status]).toEqual([401, 404])
})

test("a private preview opens only to its link, carries upgrades, shows nothing of the cluster, and is never the API's origin", async () => {
  const workspace = await through[0].workspaces.create({ name: 'site' })
  const { url } = await workspace.previews.open(3000)
  const [bare] = url.split('?')
  expect(new URL(url).port).toBe(new URL(cluster.gateways[0].url).port)
  const home = await clients.asleep(workspace)
  expect([(await visit(bare)).status, (await visit(`${url}x`)).status]).toEqual([401, 401])
  expect(await clients.homeOf(workspace)).toEqual(home)

  await workspace.exec(ECHO)
  const { status, text } = await visit(`${url}&a=1`)
  expect([status, text.split('\n')[0]]).toEqual([200, '/?a=1'])
  expect(text).toContain('x-forwarded-proto: https')
  expect(text).not.toMatch(/pawl/i)
  const [, socket] = await once(open(url, { headers: { connection: 'Upgrade', upgrade: 'echo' } }).end(), 'upgrade')
  socket.on('error', () => {}).write('hi\n')
  expect(String((await once(socket, 'data'))[0])).toBe('hi\n')

  const closed = new Promise((done) => socket.once('close', done))
  await workspace.previews.close(3000)
  await closed
  expect((await visit(`${bare}v1/identity`, { headers: { authorization: `Bearer ${token}` } })).status).toBe(404)
  expect((await visit((await workspace.previews.open(3000, { public: true })).url)).status).toBe(200)
  const operator = await clients.as(cluster.token)
  const own = await operator.workspaces.create({ name: 'own' })
  await expect(own.previews.open(3000, { domain: 'example.com' })).rejects.toThrow(/only below localhost/)
})

test("a gateway serves the names below the cluster file's domain with its certificate", async () => {
  const making = '-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout preview.key -out preview.crt'
  const names = ['-subj', '/CN=previews', '-addext', 'subjectAltName=DNS:*.preview.test']
  execFileSync('openssl', ['req', ...making.split(' '), ...names], { cwd: cluster.root, stdio: 'ignore' })
  appendFileSync(cluster.file, 'previews: { domain: preview.test, certFile: preview.crt, keyFile: preview.key }\n')
  const { port } = new URL((await cluster.addGateway()).url)
  // Spares have read the file already.
  for (const { pid } of cluster.workers()) process.kill(pid, 'SIGTERM')
  const client = await clients.as(token, 2)
  const { url, secret } = await until(async () => {
    const workspace = await client.workspaces.create({ name: `hook-${Date.now()}` }).catch(() => undefined)
    return workspace?.triggers.add(['true'], { webhook: true })
  })
  expect(url).toMatch(new RegExp(`^https://hook-\\w+\\.preview\\.test:${port}/$`))
  const own = { port, ca: readFileSync(join(cluster.root, 'preview.crt')) }
  expect((await visit(url, { ...own, ...signed(secret, 'a', '') }, '')).status).toBe(202)
})
