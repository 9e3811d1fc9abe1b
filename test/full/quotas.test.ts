// The limits on the requests and the disk space of a token.
import { Sandbox } from 'e2b'
import { expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { served } from '../support/sdk.ts'

const MiB = 2 ** 20
const fill = (name, size) => `head -c ${size}M /dev/urandom > ${name}`
const full = (call) =>
  expect(call).rejects.toMatchObject({ code: 'limit', message: expect.stringContaining('disk limit of 8 MiB') })
const caller = (url, token) => (method, path, body) =>
  fetch(`${url}/v1${path}`, { method, headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body) })

test('requests beyond the burst wait and then get 429, for a token together with those it made', async () => {
  const box = new Playground()
  const { url, token } = await served(box, '--requests', '1')
  const [first, other, admin] = [token('--own'), token('--own'), token('--role', 'admin')]
  const child = box.host(`PAWL_URL=${url} PAWL_TOKEN=${first} pawl token create --own`).trim()
  const flood = (secret, length) => Array.from({ length }, () => caller(url, secret)('GET', '/identity'))
  const sent = flood(first, 30)
  const refused = await Promise.any(sent.map(async (each) => ((await each).status === 429 ? each : Promise.reject())))
  expect(refused.headers.get('retry-after')).toBe('1')
  expect((await refused.json()).error).toMatchObject({ code: 'rate-limited' })
  const e2b = Array.from({ length: 5 }, () => fetch(`${url}/v2/sandboxes`, { headers: { 'x-api-key': child } }))
  const statuses = async (all) => (await Promise.all(all)).map(({ status }) => status)
  expect(new Set(await statuses([...flood(other, 10), ...flood(admin, 30)]))).toEqual(new Set([200]))
  expect(await statuses(e2b)).toContain(429)
  expect((await statuses(sent)).filter((status) => status === 200).length).toBeGreaterThan(10)
  expect(box.pawl('serve', '--disk', 'much').stderr).toContain('It takes a size')
})

test('over its disk limit a token is stopped and refused, loses nothing, and can make room', async () => {
  const box = new Playground()
  const { url, token, as } = await served(box, '--disk', '8M')
  const secret = token('--own')
  const pawl = await connect({ url, token: secret })
  const workspace = await pawl.workspaces.create({ project: null, name: 'one' })
  await full(workspace.files.write('upload', Buffer.alloc(9 * MiB, 1)))
  await workspace.files.write('note', 'kept')
  const endless = await workspace.exec(['sh', '-c', `${fill('big', 9)}; while echo more >> big; do sleep 0.1; done`])
  expect(endless.exitCode).not.toBe(0)
  await full(workspace.exec(['true']))
  await full(pawl.workspaces.create({ project: null, name: 'two' }))
  await expect(Sandbox.create({ apiKey: secret, apiUrl: url })).rejects.toThrow('disk limit of 8 MiB')
  await (await as('--own')).workspaces.create({ project: null, name: 'other' })
  expect(await workspace.files.read('note')).toBe('kept')
  await workspace.files.remove('big')
  expect((await workspace.exec(['true'])).exitCode).toBe(0)

  // A removed workspace counts by as much as its checkpoints exceed the limit, until its files are freed.
  await workspace.exec(['sh', '-c', fill('big', 9)])
  await workspace.remove({ force: true })
  await full(pawl.workspaces.create({ project: null, name: 'two' }))
  expect((await caller(url, token('--own'))('DELETE', `/removed/${workspace.id}/files`)).status).toBe(404)
  expect((await caller(url, secret)('DELETE', `/removed/${workspace.id}/files`)).status).toBe(200)
  await pawl.workspaces.create({ project: null, name: 'two' })
  await pawl.close()
})

test('a workspace that is removed straight after a write is counted with that write', async () => {
  const box = new Playground()
  const { url, token } = await served(box, '--disk', '1M')
  const pawl = await connect({ url, token: token('--own') })
  const workspace = await pawl.workspaces.create({ project: null, name: 'one' })
  await workspace.exec(['sh', '-c', fill('big', 3)])
  await workspace.remove({ force: true })
  await expect(pawl.workspaces.create({ project: null, name: 'two' })).rejects.toMatchObject({ code: 'limit' })
  await pawl.close()
})

test('in a workspace that it was given, a token is charged for its own writes and forks only', async () => {
  const box = new Playground(REPOSITORY)
  box.inside(fill('owners', 20))
  const { url, token } = await served(box, '--disk', '8M')
  const remote = `export PAWL_URL=${url} PAWL_TOKEN=${token('-w', 'default')};`
  const run = (script) => box.host(`${remote} pawl run -- sh -c '${script}' 2>&1 || :`)
  expect(run('echo fine')).toContain('fine')
  box.inside(fill('more', 20))
  expect(run('echo fine')).toContain('fine')
  run(fill('mine', 9))
  expect(run('echo fine')).toContain('disk limit of 8 MiB')
  expect(box.inside('echo owner')).toBe('owner\n')
  box.host(`${remote} pawl discard mine`)
  expect(run('echo fine')).toContain('fine')
  run('pawl fork inner && pawl run -w inner true')
  expect(run('echo fine')).toContain('disk limit of 8 MiB')
})

test.each([
  ['hard links', `: > f; ln f g; ${fill('f', 9)}`],
  ['a directory that cannot be listed', `mkdir -m 300 d; ${fill('d/f', 9)}`],
  ['a very deep directory', `for i in $(seq 25); do mkdir ${'d'.repeat(200)}; cd -P d*; done; ${fill('f', 9)}`],
])('the disk limit counts what is behind %s, and counts it once', async (_, script) => {
  const pawl = await (await served(new Playground(), '--disk', '8M')).as('--own')
  const workspace = await pawl.workspaces.create({ project: null, name: 'one' })
  await workspace.exec(['bash', '-c', script.replace('9M', '5M')])
  expect((await workspace.exec(['true'])).exitCode).toBe(0)
  await workspace.exec(['bash', '-c', `mkdir more; cd more; ${script.replace('9M', '4M')}`])
  await full(workspace.exec(['true']))
})

test("the owner's writes neither count for a token nor stop its command, but its own writes do", async () => {
  const box = new Playground(REPOSITORY)
  box.inside('true')
  const workspace = await (await (await served(box, '--disk', '8M')).as('-w', 'default')).workspaces.get('default')
  const waiting = workspace.exec(['sh', '-c', 'touch began; until [ -e done ]; do sleep 0.1; done'])
  await expect.poll(() => workspace.files.read('began').catch(() => 'missing')).toBe('')
  box.inside(fill('owners', 30))
  expect((await workspace.exec(['touch', 'done'])).exitCode).toBe(0)
  expect((await waiting).exitCode).toBe(0)

  box.pawl('run', '-d', '--', 'sleep', '600')
  expect((await workspace.exec(['sh', '-c', `${fill('mine', 9)}; sleep 600`])).exitCode).not.toBe(0)
  await full(workspace.exec(['true']))
  expect(box.pawl('ps').stdout).toContain('sleep 600')
})

test('over the disk limit, restore is refused, and so are an undo and a discard that would add files', async () => {
  const box = new Playground(`${REPOSITORY}; ${fill('old', 1)}`)
  box.inside('true')
  const { url, token } = await served(box, '--disk', '8M')
  const remote = `export PAWL_URL=${url} PAWL_TOKEN=${token('-w', 'default')};`
  const pawl = (words) => box.host(`${remote} pawl ${words} 2>&1 || :`)
  pawl('run rm old')
  pawl(`run -- sh -c '${fill('big', 9)}'`)
  for (const words of ['restore 1', 'undo 2', 'discard old']) expect(pawl(words)).toContain('disk limit of 8 MiB')
  expect(pawl('undo')).not.toContain('disk limit')
  expect(pawl('run echo fine')).toContain('fine')
})
