// The API through two gateways, with a real PostgreSQL, S3 and workers.
import { execFile } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { afterAll, expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { startCluster } from '../support/cluster/cluster.ts'
import { until } from '../support/cluster/programs.ts'
import { BIN } from '../support/playground.ts'
import { sh } from '../support/sdk.ts'

const cluster = await startCluster({ gateways: 2, workers: { idleSeconds: 3 } })
const clients = []
const operator = await as(cluster.token)

async function as(token, gateway = 0) {
  clients.push(await connect({ url: cluster.gateways[gateway].url, token }))
  return clients.at(-1)
}

async function newTenant(name) {
  await operator.tenants.create(name)
  return (await operator.tokens.create({ tenant: name, role: 'admin' })).token
}

function ask(path, token, options = {}) {
  const headers = { ...(token && { authorization: `Bearer ${token}` }), ...options.headers }
  return fetch(`${cluster.gateways[0].url}${path}`, { ...options, headers })
}

/** Runs a program without blocking this process, which reads the gateways' output. */
async function run(program, args, token) {
  const env = { ...cluster.env, PAWL_URL: cluster.gateways[1].url, PAWL_TOKEN: token }
  return (await promisify(execFile)(program, args, { cwd: cluster.root, env })).stdout
}

/** The workers that have a home. A spare has no catalog. */
const awake = () => cluster.workers().filter(({ directory }) => existsSync(join(directory, 'home/catalog.db')))

afterAll(async () => {
  await Promise.all(clients.map((each) => each.close()))
  await cluster.stop()
})

test('a workspace that was made through one gateway is found, used, forked and merged through the other', async () => {
  const token = await newTenant('acme')
  const [first, second] = [await as(token, 0), await as(token, 1)]
  const made = await first.workspaces.create({ name: 'one', labels: { team: 'red' } })
  await sh(made, 'echo hello > greeting')
  const one = await second.workspaces.get('one')
  expect(await sh(one, 'cat greeting')).toBe('hello\n')
  expect((await one.exec(['cat'], { input: 'piped' })).stdout).toBe('piped')

  const [fork] = await one.fork({ name: 'fork' })
  await sh(fork, 'echo more > extra')
  await made.merge('fork')
  expect(await sh(made, 'cat extra')).toBe('more\n')

  const other = await second.workspaces.create({ name: 'other' })
  await expect(other.merge('one')).rejects.toMatchObject({
    code: 'refused',
    message: expect.stringMatching(/only within a family/),
  })
  await expect(first.workspaces.create({ name: 'other' })).rejects.toMatchObject({ code: 'conflict' })
  expect((await first.workspaces.list()).map(({ name }) => name)).toEqual(['one', 'fork', 'other'])
  expect((await first.workspaces.list({ labels: { team: 'red' } })).map(({ name }) => name)).not.toContain('other')
  expect((await first.sql('SELECT count(*) FROM steps', { workspace: 'one' })).rows).toHaveLength(1)
  await expect(first.sql('SELECT 1')).rejects.toMatchObject({ code: 'refused' })
  await other.remove({ force: true })
  await expect(first.workspaces.get('other')).rejects.toMatchObject({ code: 'not-found' })
})

test('large files, terminals and SSH pass through', async () => {
  const token = await newTenant('streams')
  const workspace = await (await as(token)).workspaces.create({ name: 'box' })
  const bytes = randomBytes(5_000_000)
  await workspace.files.write('big', bytes)
  expect(Buffer.compare(await workspace.files.readBytes('big'), bytes)).toBe(0)

  const terminal = await workspace.terminals.open('shell', ['sh'])
  await terminal.send('echo $((6 * 7))')
  await expect.poll(async () => (await terminal.screen()).text).toContain('42')
  await terminal.close()

  const config = join(cluster.root, 'ssh-config')
  writeFileSync(config, await run(process.execPath, [BIN, 'ssh-config', '-w', 'box'], token))
  const host = /^Host (\S+)/m.exec(readFileSync(config, 'utf8'))[1]
  expect(await run('ssh', ['-F', config, '-o', 'BatchMode=yes', '-n', host, 'wc -c < big'], token)).toBe('5000000\n')
  await workspace.stop()
})

test('lists, strangers and other tenants wake nothing, and the owner wakes a workspace with its artifacts', async () => {
  const [token, neighbour] = [await newTenant('sleeper'), await newTenant('neighbour')]
  const pawl = await as(token)
  const workspace = await pawl.workspaces.create({ name: 'asleep' })
  await sh(workspace, 'echo kept > note')
  await workspace.artifacts.put('note')
  const viewer = (await pawl.tokens.create({ role: 'viewer' })).token
  expect(awake()).not.toEqual([])
  await until(() => awake().length === 0)

  const status = `/v1/workspaces/${workspace.id}/status`
  const create = { method: 'POST', body: '{"name":"new"}' }
  expect((await ask(status)).status).toBe(401)
  expect((await ask(status, 'pawl_wrong', { headers: { 'pawl-forwarded': '{"token":1}' } })).status).toBe(401)
  expect(await (await ask(status, neighbour)).json()).toEqual(
    await (await ask('/v1/workspaces/7/status', neighbour)).json(),
  )
  expect((await ask('/v1/workspaces', viewer, create)).status).toBe(403)
  expect((await ask(status, token, { headers: { origin: 'https://example.com' } })).status).toBe(403)
  expect(await (await as(neighbour)).workspaces.list()).toEqual([])
  expect(await pawl.workspaces.list()).toMatchObject([{ name: 'asleep', state: 'stopped' }])
  expect((await pawl.workspaces.get('asleep')).id).toBe(workspace.id)
  expect(awake()).toEqual([])

  expect(await text(await pawl.artifacts.open('note'))).toBe('kept\n')
  expect(await (await as(neighbour)).artifacts.list()).toEqual([])
  expect(await sh(workspace, 'cat note')).toBe('kept\n')

  // A new tenant of the same name inherits none, even if the old one had no workspace left.
  await workspace.remove({ force: true })
  await until(() => awake().length === 0)
  await operator.tenants.remove('sleeper')
  expect(await (await as(await newTenant('sleeper'))).artifacts.list()).toEqual([])
})

test('a token that is tied to one workspace reaches no other, and is cut off on every gateway when it is revoked', async () => {
  const pawl = await as(await newTenant('scoped'))
  const [given, other] = [
    await pawl.workspaces.create({ name: 'given' }),
    await pawl.workspaces.create({ name: 'hidden' }),
  ]
  const { id, token } = await pawl.tokens.create({ workspaces: [given] })
  const holder = await as(token, 1)
  expect((await holder.workspaces.list()).map(({ name }) => name)).toEqual(['given'])
  await expect(holder.workspaces.get(other.id)).rejects.toMatchObject({ code: 'forbidden' })
  await expect(holder.workspaces.create({ name: 'third' })).rejects.toMatchObject({ code: 'forbidden' })
  const running = (await holder.workspaces.open()).exec(['sleep', '600']).catch((error) => error)
  await until(async () => (await given.processes()).length > 0)
  await pawl.tokens.revoke(id)
  expect(await running).toBeInstanceOf(Error)
  await expect(holder.workspaces.list()).rejects.toMatchObject({ code: 'unauthorized' })
  await given.stop()
})

test("the gateway serves the page and its probes, keeps the audit log, and refuses the host's paths", async () => {
  expect(await (await ask('/')).text()).toContain('page.js')
  expect(await (await ask('/healthz')).text()).toBe('ok\n')
  expect(await (await ask('/metrics', cluster.token)).text()).toContain('pawl_http_requests_total')
  await expect(operator.workspaces.create({ project: cluster.root })).rejects.toMatchObject({ code: 'refused' })
  await expect(operator.workspaces.create({ git: { url: cluster.root } })).rejects.toMatchObject({ code: 'refused' })
  await expect(operator.gc()).rejects.toMatchObject({ code: 'refused' })
  expect(await run(process.execPath, [BIN, 'run', '--no-project', '--', 'echo', 'hi'], cluster.token)).toBe('hi\n')
  const actions = async () =>
    (await (await ask('/v1/audit?limit=1000', cluster.token)).json()).map(({ action }) => action)
  await expect.poll(actions).toEqual(expect.arrayContaining(['POST /tenants', 'POST /workspaces']))
})

test('while PostgreSQL is away requests get an error that names it, and afterwards they work again', async () => {
  await cluster.postgres.stop()
  await expect(operator.workspaces.list()).rejects.toMatchObject({
    code: 'unavailable',
    message: expect.stringMatching(/PostgreSQL/),
  })
  // A gateway keeps its last verdict for a second.
  await expect.poll(async () => (await ask('/healthz')).status).toBe(503)
  await cluster.postgres.start()
  await expect.poll(async () => (await ask('/v1/workspaces', cluster.token)).status, { timeout: 20_000 }).toBe(200)
})
