// What belongs to a tenant outlasts its tokens, and ends with the tenant.
import { createHmac } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { Sandbox } from 'e2b'
import { expect, onTestFinished, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { editCatalog } from '../support/catalog.ts'
import { enter, unpacked } from '../support/fixtures.ts'
import { Playground } from '../support/playground.ts'
import { COUNTER, gather, served, sh } from '../support/sdk.ts'
import { ownNetwork, serve } from '../support/servers.ts'

const names = async (listing) => (await listing).map(({ name }) => name)
const refused = (call, code, words = '') =>
  expect(call).rejects.toMatchObject({ code, message: expect.stringContaining(words) })

async function withTenants(...tenants) {
  const box = new Playground()
  for (const name of tenants) box.ok('tenant', 'create', name)
  return { box, ...(await served(box)) }
}

test("a tenant's admin replaces its key, and keeps all that the old one made", async () => {
  const { box, url, as, token } = await withTenants('acme')
  const operator = await as('--role', 'admin', '--ttl', '600')
  const first = await operator.tokens.create({ tenant: 'acme', role: 'admin', name: 'first' })
  await operator.tokens.revoke((await operator.tokens.list())[0].id)
  const old = await connect({ url, token: first.token })
  const job = await old.workspaces.create({ name: 'job' })
  const hook = await job.triggers.add(['touch', 'hooked'], { webhook: true })
  const e2b = { apiUrl: url, sandboxUrl: url }
  const sandbox = await Sandbox.create({ ...e2b, apiKey: first.token })
  await sandbox.files.write('counter.js', COUNTER)
  await sandbox.commands.run(`${process.execPath} counter.js`, { background: true })
  await sandbox.createSnapshot({ name: 'golden' })
  token('--tenant', 'acme', '--name', 'worker')

  const second = await old.tokens.create({ role: 'admin', name: 'second', ttlSeconds: null })
  const pawl = await connect({ url, token: second.token })
  expect([second.expiresAt, await names(pawl.tokens.list())]).toEqual([null, ['first', 'worker', 'second']])
  expect(await names(pawl.tokens.revoke(first.id))).toEqual(['first'])
  await refused(old.workspaces.list(), 'unauthorized')
  expect(box.ok('token', 'ls')).toMatch(/second +acme +admin/)

  const signature = `sha256=${createHmac('sha256', hook.secret).update('').digest('hex')}`
  const delivery = await fetch(`${url}/v1/hooks/${hook.id}`, {
    method: 'POST',
    headers: { 'x-hub-signature-256': signature },
  })
  expect(delivery.status).toBe(202)
  const headers = { 'e2b-sandbox-id': sandbox.sandboxId, 'e2b-sandbox-port': '3000' }
  expect(await (await fetch(url, { headers })).text()).toBe('hit 1')
  const copy = await Sandbox.create('golden', { ...e2b, apiKey: second.token })
  expect(await copy.files.read('counter.js')).toBe(COUNTER)
  expect(await Sandbox.kill(sandbox.sandboxId, { ...e2b, apiKey: second.token })).toBe(true)
  await refused(pawl.gc(), 'forbidden', 'the token belongs to the tenant acme')
  await refused(pawl.workspaces.create({ project: box.project }), 'forbidden', "only the server's operator")
  await Promise.all([old.close(), pawl.close()])
})

test("a tenant's agent publishes a port and erases a workspace, whose artifacts stay the tenant's", async () => {
  const { box, as } = await withTenants('acme', 'zeta')
  const [acme, zeta, admin] = [
    await as('--tenant', 'acme'),
    await as('--tenant', 'zeta'),
    await as('--tenant', 'acme', '--role', 'admin'),
  ]
  for (const [pawl, text] of [
    [acme, 'one'],
    [zeta, 'two'],
  ]) {
    const job = await pawl.workspaces.create({ name: 'job' })
    await job.files.write('result', text)
    await job.artifacts.put('result')
    expect(await job.previews.open(3000, { public: true })).toMatchObject({ public: true })
    expect((await job.remove({ force: true })).undoableUntil).toBeUndefined()
    expect(await pawl.workspaces.removed()).toEqual([])
  }
  const read = async (pawl) => Buffer.concat(await (await pawl.artifacts.open('result')).toArray()).toString()
  expect([await read(acme), await read(zeta)]).toEqual(['one', 'two'])
  expect(await acme.artifacts.list({ all: true })).toMatchObject([{ name: 'result', version: 1 }])
  await refused(acme.artifacts.remove('result'), 'forbidden', 'the token is agent')
  await admin.artifacts.remove('result')
  expect([await acme.artifacts.list(), await read(zeta)]).toEqual([[], 'two'])

  box.ok('status')
  const local = await (await as()).workspaces.get('default')
  await refused(local.previews.open(3000, { public: true }), 'forbidden', 'reviewer')
})

test("a tenant's admin can neither open the host's ports to its workspace nor tell which are in use", async () => {
  const { as } = await withTenants('acme')
  const servers = [1, 2].map(() => createServer((_, response) => response.end('of the host')).listen(0, '127.0.0.1'))
  onTestFinished(() => void servers[0].close())
  await Promise.all(servers.map((each) => once(each, 'listening')))
  const [used, unused] = servers.map((each) => each.address().port)
  servers[1].close()
  const pawl = await as('--tenant', 'acme', '--role', 'admin')
  const job = await pawl.workspaces.create({ name: 'job' })
  const visit = async (port) => {
    const { stdout, exitCode, denied } = await job.exec(['curl', '-s', `http://127.0.0.1:${port}`])
    return { stdout, exitCode, denied }
  }
  await pawl.rules.set({ host: `localhost:${used}`, rule: 'ask' })
  await visit(used)
  for (const { id } of await pawl.questions.list()) await pawl.questions.answer(id, 'always')
  expect(await visit(used)).toEqual(await visit(unused))
})

test('a fork lives on when its parent gets more time, and does not end sooner when it gets less', async () => {
  const { url, as, token } = await withTenants('acme')
  const pawl = await as('--tenant', 'acme')
  const ends = async () => Object.fromEntries((await pawl.workspaces.list()).map((each) => [each.name, each.expiresAt]))
  const fork = async (from, name, more) => (await from.fork({ name, start: false, ...more }))[0]
  const parent = await pawl.workspaces.create({ name: 'parent', ttlSeconds: 600, start: false })
  await fork(await fork(parent, 'child'), 'grandchild')
  await fork(parent, 'own', { ttlSeconds: 900 })
  const { own } = await ends()
  const { expiresAt: later } = await parent.update({ ttlSeconds: 6000 })
  expect(await ends()).toEqual({ parent: later, child: later, grandchild: later, own })
  await parent.update({ ttlSeconds: 60 })
  expect(await ends()).toMatchObject({ child: later, grandchild: later })

  const sandbox = await Sandbox.create({ apiUrl: url, sandboxUrl: url, apiKey: token('--tenant', 'acme') })
  await fork(await pawl.workspaces.get(sandbox.sandboxId), 'try')
  await fork(await pawl.workspaces.get('try'), 'again')
  await (await fork(await pawl.workspaces.get('try'), 'kept')).update({ ttlSeconds: null })
  await sandbox.setTimeout(3_600_000)
  const extended = await ends()
  expect(extended.try).toBe(extended[sandbox.sandboxId])
  await sandbox.pause()
  expect(await ends()).toHaveProperty('try', undefined)
  await fork(await pawl.workspaces.get('try'), 'late')
  await sandbox.connect()
  const { [sandbox.sandboxId]: end, ...resumed } = await ends()
  expect([end, resumed.try, resumed.again, resumed.late, resumed.kept]).toEqual([
    expect.any(String),
    end,
    end,
    end,
    undefined,
  ])

  // Whoever may not remove the sandbox must not have its forks removed by resuming it.
  await sandbox.pause()
  const admin = await as('--tenant', 'acme', '--role', 'admin')
  const { token: apiKey } = await admin.tokens.create({ workspaces: [await admin.workspaces.get(sandbox.sandboxId)] })
  await Sandbox.connect(sandbox.sandboxId, { apiUrl: url, sandboxUrl: url, apiKey, timeoutMs: 1000 })
  await expect.poll(async () => (await ends()).again, { timeout: 20_000 }).toBeUndefined()
  expect(Object.keys(await ends())).toEqual(expect.arrayContaining(['try', 'again']))
})

test("a tenant's damaged settings keep the daemon neither from starting nor from stopping, and can be repaired", async () => {
  const { box, url, as, token } = await withTenants('acme', 'zeta')
  const env = { ...box.env, PAWL_URL: url, PAWL_TOKEN: token('--tenant', 'acme') }
  expect(box.host('pawl create job --no-setup 2>&1', { env })).not.toContain('--no-project')
  await (await as('--tenant', 'acme')).workspaces.create({ name: 'other', start: false })
  editCatalog(
    box,
    `UPDATE workspaces SET settings = iif(name = 'job', json_set(settings, '$.open', json('["x"]')), 'no JSON')`,
  )
  box.ok('daemon', 'start')
  const again = await served(box)
  await (await again.as('--tenant', 'zeta')).workspaces.create({ start: false })
  await refused((await again.as('--tenant', 'acme')).workspaces.get('job'), 'damaged', 'the workspace job')
  box.ok('daemon', 'stop')
  box.ok('fsck', '--repair')
  expect(await names((await (await served(box)).as('--tenant', 'acme')).workspaces.list())).toEqual(['job', 'other'])
})

test("a customer reaches the host's own public address only on the web's ports, whatever it answers", async () => {
  const box = new Playground()
  await ownNetwork(box, { 'host.test': '203.0.113.7' })
  for (const port of [80, 5432])
    await serve(box, "server = http.createServer((_, response) => response.end('reached'))", { host: '0.0.0.0', port })
  const { url, token } = await served(box)
  box.ok('tenant', 'create', 'acme')
  const script = `pawl create job --no-project
    pawl rule ask --host '*:5432' --no-project -w job
    visit() { pawl run --no-project -w job -- sh -c 'for at; do curl -sf $at || printf closed; echo; done' sh "$@"; }
    visit host.test:5432 203.0.113.7:5432 > /dev/null
    for id in $(pawl question ls --no-project --json | grep -o '"id":[0-9]*' | cut -d: -f2); do pawl question answer $id always; done
    visit host.test host.test:5432 203.0.113.7:5432`
  const seenBy = (...options) =>
    box.host(script, { env: { ...box.env, PAWL_URL: url, PAWL_TOKEN: token('--role', 'admin', ...options) } })
  expect(seenBy('--tenant', 'acme')).toBe('reached\nclosed\nclosed\n')
  expect(seenBy()).toBe('reached\nreached\nreached\n')
})

test("a tenant's hints and errors speak of no project, and the operator's hints have --no-project", async () => {
  const { box, url, token } = await withTenants('acme')
  const said = (script, ...options) =>
    box.host(`exec 2>&1; set +e; ${script}; true`, {
      env: { ...box.env, PAWL_URL: url, PAWL_TOKEN: token('--role', 'admin', ...options) },
    })
  const hints = said(
    `pawl create job; pawl create job; pawl fork -w job try; pawl run -w job --detach true; pawl preview -w job --stop 1
    pawl template save base -w job; pawl create new --template base; pawl rm try; pawl status -w try`,
    '--tenant',
    'acme',
  )
  for (const name of ['job', 'try', 'new']) expect(hints).toContain(`pawl run -w ${name} --`)
  expect(hints).toContain('there is no workspace named "try"')
  expect(hints).not.toContain('project')
  expect(
    said('pawl create job --no-project; pawl template save base --no-project -w job; pawl create new --template base'),
  ).toContain('pawl run --no-project -w new --')
})

test("a tenant's ids do not count what the others do", async () => {
  const { as } = await withTenants('acme', 'zeta')
  const [acme, zeta] = [await as('--tenant', 'acme'), await as('--tenant', 'zeta')]
  const lastEvent = async () => {
    for await (const { id } of acme.events()) return id
  }
  const before = await lastEvent()
  await (await zeta.workspaces.create({ start: false })).fork({ count: 3, start: false })
  expect(await lastEvent()).toBe(before)
  const now = Date.now()
  const job = await acme.workspaces.create({ start: false })
  const made = [job, await acme.tokens.create(), await job.triggers.add(['true'], { cron: '0 0 1 1 *' })]
  for (const { id } of made) expect(id).toBeGreaterThanOrEqual(now)
})

test('`tenant rm` ends and erases all that a tenant has, also after a crash, and its name starts afresh', async () => {
  const { box, as } = await withTenants('acme', 'zeta')
  const WORD = 'unmistakable'
  const furnish = async (tenant) => {
    const pawl = await as('--tenant', tenant, '--role', 'admin')
    const job = await pawl.workspaces.create({
      name: 'job',
      labels: { WORD },
      policy: { setup: [`echo ${WORD} > made`] },
    })
    await job.artifacts.put('made')
    await pawl.templates.save('start', { workspace: job })
    await pawl.secrets.set('key', WORD, { hosts: [`${WORD}.invalid`] })
    await pawl.rules.set({ host: `${WORD}.invalid`, rule: 'deny' })
    return { pawl, job }
  }
  const expectFresh = async (tenant) => {
    box.ok('tenant', 'create', tenant)
    const pawl = await as('--tenant', tenant, '--role', 'admin')
    const { workspaces, artifacts, secrets, templates, tokens, rules } = pawl
    const lists = [workspaces.list(), workspaces.removed(), artifacts.list(), secrets.list(), templates.list()]
    expect(await Promise.all(lists)).toEqual([[], [], [], [], []])
    expect(await tokens.list()).toHaveLength(1)
    expect(JSON.stringify(await rules.list())).not.toContain(WORD)
  }

  const { pawl, job } = await furnish('acme')
  const zeta = await furnish('zeta')
  const sleeper = job.exec(['sleep', '98761']).catch((error) => error)
  const events = gather(pawl.events())
  await expect.poll(() => box.exec('pgrep', ['-f', '^sleep 98761']).status).toBe(0)
  // These requests are under way while the tenant is removed.
  const creations = Array.from({ length: 8 }, () => pawl.workspaces.create({ labels: { WORD } }))
  const settled = Promise.allSettled(creations)
  await Promise.any(creations)
  box.ok('tenant', 'rm', 'acme')
  await Promise.all([sleeper, events.ended, settled])
  expect(box.exec('pgrep', ['-f', '^sleep 98761']).status).toBe(1)
  await refused(pawl.workspaces.list(), 'unauthorized')
  expect(await sh(zeta.job, 'cat made')).toBe(`${WORD}\n`)
  await expectFresh('acme')

  // A crash just after the removal began leaves the tenant closed.
  editCatalog(
    box,
    `UPDATE tenants SET body = json_set(body, '$.isClosed', json('true')) WHERE name = 'zeta'; DELETE FROM tokens`,
  )
  await expect.poll(() => box.ok('tenant', 'ls')).not.toContain('zeta')
  box.ok('gc')
  box.ok('fsck')
  box.ok('daemon', 'stop')
  expect(box.exec('grep', ['-rl', WORD, box.env.PAWL_HOME]).stdout).toBe('')
  expect(box.host('cd "$PAWL_HOME"; find workspaces artifacts -mindepth 1')).toBe('')
  expect(box.fails(1, 'tenant', 'rm', 'local')).toContain("the daemon's own user")
  expect(box.fails(1, 'tenant', 'rm', 'zeta')).toContain('no tenant named')
})

test('tokens from the release keep their reach, and each `--own` gets a tenant that the user still reaches', async () => {
  const box = enter(unpacked('format-5.tar.gz', 'old'), 'old')
  const { url, as } = await served(box)
  const old = await connect({ url, token: box.host('cat ../token').trim() })
  const reached = await names(old.workspaces.list())
  expect(reached).toContain('default')
  box.ok('tenant', 'create', 'acme')
  await (await as('--tenant', 'acme')).workspaces.create({ name: 'private' })
  expect(await names(old.workspaces.list())).toEqual(reached)
  await old.close()

  const [one, other] = [await as('--own'), await as('--own')]
  for (const pawl of [one, other]) await pawl.workspaces.create({ name: 'same' })
  const job = await one.workspaces.create({ name: 'job' })
  await sh(job, 'echo hello')
  expect(await names(other.workspaces.list())).toEqual(['same'])
  expect(await names(box.json('ls', '--no-project'))).toEqual(['same', 'job', 'same'])
  expect(box.fails(1, 'log', '--no-project', '-w', 'same')).toContain('several tenants')
  await job.remove()
  expect(box.ok('log', '--no-project', '-w', 'job')).toContain('echo hello')
  await one.workspaces.undoRemoval('job')
  expect(box.fails(1, 'tenant', 'create', 'own-1')).toContain('cannot begin with')
})
