import { once } from 'node:events'
import { createConnection, createServer } from 'node:net'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { connect, PawlError } from '../dist/index.js'
import { Playground } from './support/playground.ts'

async function connected(box) {
  box.ok('daemon', 'start')
  return connect({ home: box.env.PAWL_HOME })
}

test('the SDK runs a step, undoes it, and reports errors by code', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const workspace = await pawl.workspaces.create({ project: box.project, name: 'fix' })
  const script = 'cat > alpha; echo "$GREETING"; echo oops >&2; exit 2'
  const step = await workspace.exec(['sh', '-c', script], { cwd: 'lib', input: 'fed\n', env: { GREETING: 'hi' } })
  expect(step).toMatchObject({
    step: 1,
    trigger: 'sdk',
    exitCode: 2,
    stdout: 'hi\n',
    stderr: 'oops\n',
    changes: [{ path: 'lib/alpha', kind: 'modified' }],
  })
  expect(String(await workspace.diff())).toContain('+fed')
  await workspace.undo()
  expect((await workspace.status()).changes).toEqual([])
  await workspace.exec(['sh', '-c', 'echo mine > lib/beta'])
  box.host('echo theirs > lib/beta')
  const { notices } = await workspace.exec(['true'], { apply: true })
  expect(notices).toMatchObject([{ message: expect.stringContaining('cannot apply: lib/beta') }])
  await workspace.discard()
  await expect(workspace.restore('nowhere')).rejects.toMatchObject({ code: 'not-found', status: 404 })
  await expect(workspace.exec([])).rejects.toBeInstanceOf(PawlError)
  await expect(workspace.exec(['true'], { cwd: 'missing' })).rejects.toThrow('does not exist')
  await workspace.remove()
  await expect(workspace.status()).rejects.toMatchObject({ code: 'not-found' })
  await pawl.close()
})

test('the API is HTTP on a socket that only its user can reach', () => {
  const box = new Playground()
  const { id } = box.json('create', 'task')
  const curl = (args) => box.host(`curl -sw ' %{http_code}' --unix-socket "$PAWL_HOME/run/daemon.sock" ${args}`)
  expect(curl(`http://pawl/v1/workspaces/${id}/status`)).toMatch(/^\{"workspace":"task".* 200$/)
  expect(curl(`-d '{"force":1}' http://pawl/v1/workspaces/${id}/apply`)).toMatch(/"code":"invalid".*force.* 400$/)
  expect(curl(`-d '{' http://pawl/v1/workspaces`)).toMatch(/not JSON.* 400$/)
  expect(curl('http://pawl/v1/nothing')).toMatch(/"not-found".* 404$/)
  expect(box.host('cd "$PAWL_HOME"; stat -c %a . run catalog.db')).toBe('700\n700\n600\n')
})

test('PAWL_URL and PAWL_TOKEN point the CLI at a daemon on TCP', async () => {
  const box = new Playground()
  box.ok('daemon', 'start')
  const heard = []
  const proxy = createServer((client) => {
    const daemon = createConnection(join(box.env.PAWL_HOME, 'run/daemon.sock'))
    client.on('data', (data) => heard.push(data)).on('error', () => {})
    client.pipe(daemon.on('error', () => {})).pipe(client)
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => proxy.close())
  const remote = [
    `PAWL_URL=http://127.0.0.1:${proxy.address().port}`,
    'PAWL_TOKEN=sesame',
    `PAWL_HOME=${box.root}/unused`,
  ]
  expect(await box.start('env', [...remote, 'pawl', 'run', 'cat', 'lib/alpha']).ended).toMatchObject({
    status: 0,
    stdout: 'alpha\n',
  })
  expect(heard.join('')).toContain('authorization: Bearer sesame')
  box.host('test ! -e ../../unused')
  expect(box.host('PAWL_URL=nonsense pawl status 2>&1 || :')).toContain('correct PAWL_URL')
})
