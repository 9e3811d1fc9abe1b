// Templates through a gateway, with a real PostgreSQL, S3, Git server and workers.
import { createHmac } from 'node:crypto'
import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Sandbox } from 'e2b'
import { afterAll, expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { startCluster } from '../support/cluster/cluster.ts'
import { gitOverHttp, ORIGIN, PASSWORD } from '../support/git-servers.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { sh } from '../support/sdk.ts'

const cluster = await startCluster({ workers: { idleSeconds: 2, leaseSeconds: 5, drainSeconds: 4 } })
const [{ url }] = cluster.gateways
const cache = join(cluster.root, 'workers/templates.cache')
const clients = []
const operator = await as(cluster.token)

async function as(token) {
  clients.push(await connect({ url, token }))
  return clients.at(-1)
}

async function newTenant(name) {
  await operator.tenants.create(name)
  return as((await operator.tokens.create({ tenant: name, role: 'admin' })).token)
}

const eventually = (read) => expect.poll(read, { timeout: 60_000, interval: 200 })
const awake = () => cluster.workers().filter(({ directory }) => existsSync(join(directory, 'home/catalog.db')))
const allAsleep = () => eventually(awake).toEqual([])

/** The bytes in S3, by home. */
async function stored() {
  const listing = await (await cluster.s3.ask('?list-type=2')).text()
  const homes = {}
  for (const [, home, size] of listing.matchAll(/<Key>pawl\/homes\/(.*?)\/.*?<Size>(\d+)</g))
    homes[home] = (homes[home] ?? 0) + Number(size)
  return homes
}
const storedTemplates = async () => Object.keys(await stored()).filter((home) => home.startsWith('template-'))

afterAll(async () => {
  await Promise.all(clients.map((each) => each.close()))
  await cluster.stop()
})

test("a template's workspaces share its files in S3, which stay until the last of them is gone", async () => {
  const pawl = await newTenant('acme')
  const seed = await pawl.workspaces.create({ name: 'seed' })
  await sh(seed, 'head -c 5000000 /dev/urandom > gone; true')
  await sh(seed, 'rm gone; head -c 3000000 /dev/urandom > big; mkdir -p a/b; seq 9 > a/b/c; ln -s big link; : > empty')
  const contents = 'sha256sum big link empty a/b/c'
  const expected = await sh(seed, contents)
  await pawl.templates.save('tools', { workspace: seed })
  await seed.remove({ force: true, forget: true })
  await allAsleep()
  const [template] = await storedTemplates()
  expect(await stored()).toEqual({ [template]: expect.toSatisfy((bytes) => bytes > 3e6 && bytes < 3.1e6) })
  expect(await pawl.templates.list()).toMatchObject([{ name: 'tools', tenant: 'acme' }])

  const job = await pawl.workspaces.create({ name: 'job', template: 'tools' })
  expect(await sh(job, `echo mine > own; ${contents}`)).toBe(expected)
  await allAsleep()
  const { [template]: _, ...own } = await stored()
  expect(Object.values(own)).toEqual([expect.toSatisfy((bytes) => bytes < 50_000)])

  // A second version comes from a workspace of the first. Once it is deleted, a collection has passed over the first.
  await pawl.templates.save('tools', { workspace: job })
  const next = await pawl.workspaces.create({ name: 'next', template: 'tools' })
  expect(await sh(next, `cat own; ${contents}`)).toBe(`mine\n${expected}`)
  await next.remove({ force: true, forget: true })
  await pawl.templates.remove('tools')
  await expect(pawl.workspaces.create({ template: 'tools' })).rejects.toMatchObject({ code: 'not-found' })
  await eventually(storedTemplates).toEqual([template])
  await allAsleep()
  rmSync(cache, { recursive: true })
  expect(await sh(job, `cat own; ${contents}`)).toBe(`mine\n${expected}`)

  await job.remove({ force: true, forget: true })
  await eventually(stored).toEqual({})
})

test("a machine caches a template's blobs and no workspace's, and only shared templates reach other tenants", async () => {
  const pawl = await newTenant('beta')
  const seed = await operator.workspaces.create({ name: 'seed' })
  await sh(seed, 'echo hello > greeting; echo KEY=hidden > .env')
  await operator.templates.save('private', { workspace: seed })
  const [unshared] = await storedTemplates()
  await operator.templates.save('base', { workspace: seed, shared: true })
  expect(await pawl.templates.list()).toMatchObject([{ name: 'base', shared: true }])
  await expect(pawl.workspaces.create({ template: 'private' })).rejects.toMatchObject({ code: 'not-found' })
  await expect(pawl.templates.remove('base')).rejects.toMatchObject({ code: 'forbidden' })
  await expect(pawl.templates.save('stolen', { workspace: seed })).rejects.toMatchObject({ code: 'not-found' })

  rmSync(cache, { recursive: true, force: true })
  const first = await pawl.workspaces.create({ template: 'base' })
  await allAsleep()
  expect(await sh(first, 'cat greeting; test ! -e .env')).toBe('hello\n')
  const keys = (await cluster.s3.keys()).filter((key) => key.includes('/template-') && !key.includes(unshared))
  expect(readdirSync(cache).sort()).toEqual(keys.map((key) => key.slice(-43)).sort())
  for (const key of keys) await cluster.s3.ask(`/${key}`, { method: 'DELETE' })
  expect(await sh(await pawl.workspaces.create({ template: 'base' }), 'cat greeting')).toBe('hello\n')

  rmSync(cache, { recursive: true })
  await expect(pawl.workspaces.create({ template: 'base' })).rejects.toMatchObject({ code: 'damaged' })
})

test('a signed push rebuilds a template, also if its worker is drained or killed meanwhile', {
  timeout: 180_000,
}, async () => {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}`)
  const push = (version, setup = 'cp lock installed') => {
    writeFileSync(`${box.project}/pawl.yaml`, JSON.stringify({ setup: [setup] }))
    box.host(`echo ${version} > lock; git add lock pawl.yaml; git commit -qm ${version}; git push -q origin HEAD`)
  }
  push('v1')
  const host = `localhost:${await gitOverHttp(box)}`
  const pawl = await newTenant('gamma')
  await operator.tenants.allowGit('gamma', [host])
  await pawl.secrets.set('GIT', PASSWORD, { hosts: [host] })
  const { webhook } = await pawl.templates.save('app', { git: { url: `http://${host}/app.git`, secret: 'GIT' } })
  const deliver = (secret = webhook.secret) => {
    const headers = { 'x-hub-signature-256': `sha256=${createHmac('sha256', secret).update('{}').digest('hex')}` }
    return fetch(url + webhook.path, { method: 'POST', body: '{}', headers })
  }
  const state = async () => (await pawl.templates.list()).find(({ name }) => name === 'app')
  const settled = () => eventually(state).toMatchObject({ building: false })
  const installed = async () => sh(await pawl.workspaces.create({ template: 'app' }), 'cat installed')
  const old = await pawl.workspaces.create({ template: 'app' })
  expect(await sh(old, 'cat installed')).toBe('v1\n')

  push('v2')
  expect((await deliver('wrong')).status).toBe(401)
  expect(await state()).toMatchObject({ building: false })
  expect(await (await deliver()).json()).toEqual({ building: true })
  await settled()
  expect(await installed()).toBe('v2\n')
  await old.sync()
  expect(await sh(old, 'cat lock')).toBe('v2\n')

  push('v3', 'echo no such package; exit 7')
  await deliver()
  await settled()
  expect((await state()).problem).toMatch(/exited with 7\s+no such package/)
  expect(await installed()).toBe('v2\n')

  const builds = async () => (await pawl.workspaces.list()).filter(({ name }) => name.startsWith('build-'))
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    await allAsleep()
    push(`before-${signal}`, 'sleep 600')
    await deliver()
    await eventually(builds).toMatchObject([{ state: 'running' }])
    await deliver()
    push(signal)
    const [builder, ...others] = awake()
    expect(others).toEqual([])
    process.kill(builder.pid, signal)
    await settled()
    expect((await state()).problem).toBeUndefined()
    expect(await installed()).toBe(`${signal}\n`)
    await eventually(builds).toEqual([])
  }
})

test('an E2B sandbox from a template shares its files too', async () => {
  await operator.tenants.create('delta')
  const { token } = await operator.tokens.create({ tenant: 'delta', role: 'admin' })
  const pawl = await as(token)
  const seed = await pawl.workspaces.create({ name: 'seed' })
  const expected = await sh(seed, 'head -c 3000000 /dev/urandom > big; sha256sum big')
  await pawl.templates.save('tools', { workspace: seed })
  const before = await stored()
  const sandbox = await Sandbox.create('tools', { apiKey: token, apiUrl: url, sandboxUrl: url, validateApiKey: false })
  expect((await sandbox.commands.run('sha256sum big')).stdout).toBe(expected)
  const added = Object.entries(await stored()).filter(([home]) => !(home in before))
  expect(added).toEqual([[expect.any(String), expect.toSatisfy((bytes) => bytes < 50_000)]])
})
