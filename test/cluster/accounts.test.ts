// Tokens, limits, usage, the audit log and the removal of a tenant, over two gateways and several homes.
import { afterAll, expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { startCluster } from '../support/cluster/cluster.ts'
import { sh } from '../support/sdk.ts'

const cluster = await startCluster({ gateways: 2, workers: { idleSeconds: 3 } })
const clients = []
const operator = await as(cluster.token)
const MiB = 2 ** 20

afterAll(async () => {
  await Promise.all(clients.map((each) => each.close()))
  await cluster.stop()
})

async function as(token, gateway = 0) {
  clients.push(await connect({ url: cluster.gateways[gateway].url, token }))
  return clients.at(-1)
}

/** Its client uses the gateway that the operator does not. */
async function newTenant(name, limits) {
  await operator.tenants.create(name, limits)
  const { id, token } = await operator.tokens.create({ tenant: name, role: 'admin' })
  return { id, token, client: await as(token, 1) }
}

const ask = (path, token = cluster.token, method = 'GET') =>
  fetch(`${cluster.gateways[1].url}/v1${path}`, { method, headers: { authorization: `Bearer ${token}` } })

/** Starts a command that never ends, and waits until it runs. `ended` settles when its client hears no more. */
async function startForever(workspace, watcher = workspace) {
  const ended = workspace.exec('touch up; exec sleep 1000').catch((error) => error)
  await sh(watcher, 'until test -e up; do sleep 0.1; done')
  return { ended }
}

test('a token that is revoked at one gateway is cut off at the other, and one audit log has it all once', async () => {
  const { id, token, client } = await newTenant('revoked')
  const { ended } = await startForever(await client.workspaces.create({ name: 'w' }))
  await operator.tokens.revoke(id)
  expect(await ended).toBeInstanceOf(Error)
  expect((await ask('/workspaces', token)).status).toBe(401)

  const actions = async () =>
    (await (await ask('/audit?tenant=revoked')).json()).map(({ action, outcome }) => `${action} ${outcome}`)
  await expect
    .poll(actions)
    .toEqual(expect.arrayContaining(['POST /tenants ok', 'POST /tokens ok', 'POST /workspaces ok']))
  expect((await actions()).filter((each) => each.startsWith('POST /workspaces '))).toHaveLength(1)

  const own = await operator.tokens.create({ tenant: 'revoked', role: 'admin' })
  expect((await ask(`/tokens/${own.id}`, own.token, 'DELETE')).status).toBe(200)
  await operator.tenants.remove('revoked')
})

test("a tenant's limits and usage hold over all its homes, and a changed limit reaches them", async () => {
  const { client } = await newTenant('limited', { workspaces: 2, awake: 1, disk: 10 * MiB, ttlSeconds: 3600 })
  const [one, two] = [await client.workspaces.create({ name: 'one' }), await client.workspaces.create({ name: 'two' })]
  await expect(one.fork({ name: 'three' })).rejects.toThrow('2 workspaces')

  await startForever(one)
  await expect(two.exec(['true'])).rejects.toThrow('1 awake workspace')
  await one.files.write('big', Buffer.alloc(6 * MiB, 'a'))
  await one.stop()
  await sh(two, 'true')

  // The first home sleeps by then, and still counts.
  await expect.poll(async () => (await cluster.s3.keys()).length > 0 && cluster.workers().length).toBe(1)
  await expect(two.files.write('big', Buffer.alloc(6 * MiB, 'b'))).rejects.toThrow('disk limit')
  await startForever(two)
  await operator.tenants.set('limited', { ttlSeconds: null })
  await expect
    .poll(async () => (await client.workspaces.list()).find(({ name }) => name === 'two').expiresAt ?? null)
    .toBe(null)
  await one.remove({ force: true })
  await expect.poll(() => two.files.write('big', Buffer.alloc(6 * MiB, 'b')).then(() => 'fits', String)).toBe('fits')
  const [usage] = await operator.tenants.usage({ tenant: 'limited' })
  expect([usage.awakeSeconds > 0, usage.diskByteSeconds > 0]).toEqual([true, true])
  await operator.tenants.remove('limited')
})

test('removing a tenant erases its homes, awake or asleep, and a new one of that name inherits nothing', async () => {
  const before = await cluster.s3.keys()
  const { token, client } = await newTenant('leaving')
  await client.secrets.set('KEY', 'value', { hosts: ['example.com'] })
  await sh(await client.workspaces.create({ name: 'asleep' }), 'echo private > note')
  await expect.poll(() => cluster.workers().length).toBe(1)
  const { ended } = await startForever(await client.workspaces.create({ name: 'awake' }))
  expect(await cluster.s3.keys()).not.toEqual(before)

  await operator.tenants.remove('leaving')
  await ended
  expect((await ask('/workspaces', token)).status).toBe(401)
  expect(await cluster.s3.keys()).toEqual(before)
  const next = (await newTenant('leaving', { workspaces: 1 })).client
  expect([await next.workspaces.list(), await next.secrets.list()]).toEqual([[], []])
  await next.workspaces.create({ name: 'asleep' })
})
