// E2B's own SDK against two gateways. Control calls go to one, and calls into sandboxes to the other.
import { request } from 'node:http'
import { Sandbox } from 'e2b'
import { afterAll, expect, test, vi } from 'vitest'
import { clientsOf } from '../support/cluster/clients.ts'
import { startCluster } from '../support/cluster/cluster.ts'
import { until } from '../support/cluster/programs.ts'
import { COUNTER, out } from '../support/e2b.ts'

const cluster = await startCluster({ gateways: 2, workers: { idleSeconds: 2, spares: 2 } })
const clients = clientsOf(cluster)
const [acme, other] = [await clients.tenant('acme'), await clients.tenant('other')]
vi.stubEnv('E2B_API_URL', cluster.gateways[0].url)
vi.stubEnv('E2B_SANDBOX_URL', cluster.gateways[1].url)
vi.stubEnv('E2B_API_KEY', acme.token)

afterAll(async () => {
  vi.unstubAllEnvs()
  await clients.close()
  await cluster.stop()
})

const idsOf = async (options) => (await Sandbox.list(options).nextItems()).map(({ sandboxId }) => sandboxId)
const workspaceOf = async ({ sandboxId }) =>
  (await acme.through[0].workspaces.list()).find(({ name }) => name === sandboxId)

function visit(headers, path = '/') {
  return new Promise((answered, failed) =>
    request(cluster.gateways[1].url + path, { headers, agent: false }, async (answer) =>
      answered({ status: answer.statusCode, text: Buffer.concat(await answer.toArray()).toString() }),
    )
      .on('error', failed)
      .end(),
  )
}

test('sandboxes in two homes are made, used, listed and killed, and a paused one sleeps until it is connected to', async () => {
  const first = await Sandbox.create({ envs: { GREETING: 'hi' }, metadata: { job: 'a b&c=ü%' } })
  const second = await Sandbox.create()
  await first.files.write('note', 'kept')
  expect(await out(first, 'echo $GREETING; cat note')).toBe('hi\nkept')
  expect(await idsOf()).toEqual([second.sandboxId, first.sandboxId])
  expect(await idsOf({ query: { metadata: { job: 'a b&c=ü%' } } })).toEqual([first.sandboxId])
  expect(await idsOf({ apiKey: other.token })).toEqual([])
  const link = await first.downloadUrl('note')
  expect(await (await fetch(link)).text()).toBe('kept')
  expect((await fetch(link.replace('path=note', 'path=else'))).status).toBe(401)

  await first.pause()
  const workspace = await workspaceOf(first)
  const home = await clients.asleep(workspace)
  expect(await idsOf({ query: { state: ['paused'] } })).toEqual([first.sandboxId])
  expect([(await first.getInfo()).state, await first.isRunning()]).toEqual(['paused', false])
  await expect(first.commands.run('true')).rejects.toThrow()
  await expect(Sandbox.connect(first.sandboxId, { apiKey: other.token })).rejects.toMatchObject({
    name: 'SandboxNotFoundError',
  })
  expect((await visit({ 'e2b-sandbox-id': first.sandboxId, 'x-access-token': '1.wrong' }, '/health')).status).toBe(401)
  expect(await clients.homeOf(workspace)).toEqual(home)
  expect(await out(await Sandbox.connect(first.sandboxId), 'cat note')).toBe('kept')
  expect([await first.kill(), await second.kill(), await first.kill(), await first.isRunning()]).toEqual([
    true,
    true,
    false,
    false,
  ])
})

test('the latest snapshot of a name is a template, and deleting the name deletes those of every home', async () => {
  for (const text of ['old', 'new']) {
    const sandbox = await Sandbox.create()
    await sandbox.files.write('version', text)
    await sandbox.createSnapshot({ name: 'ready' })
    await sandbox.kill()
  }
  expect(await Sandbox.listSnapshots().nextItems()).toHaveLength(2)
  const copy = await Sandbox.create('ready')
  expect(await copy.files.read('version')).toBe('new')
  await copy.kill()
  expect(await Sandbox.deleteSnapshot('ready')).toBe(true)
  expect(await Sandbox.listSnapshots().nextItems()).toEqual([])
  await expect(Sandbox.create('ready')).rejects.toThrow(/no template/)
})

test("a private port needs its token, and an outage is not taken for the sandbox's end", async () => {
  const sandbox = await Sandbox.create({ network: { allowPublicTraffic: false } })
  await sandbox.commands.run(COUNTER, { background: true })
  const host = sandbox.getHost(3000)
  const admitted = { host, 'e2b-traffic-access-token': sandbox.trafficAccessToken }
  expect(await until(() => visit(admitted).then(({ status, text }) => status === 200 && text))).toBe('hit 1')
  expect((await visit({ host })).status).toBe(403)
  await cluster.postgres.stop()
  expect(await visit(admitted)).toMatchObject({ status: 503, text: expect.stringContaining('PostgreSQL') })
  await expect(sandbox.isRunning()).rejects.toThrow(/PostgreSQL/)
  await cluster.postgres.start()
})
