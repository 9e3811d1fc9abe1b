import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { PawlError } from '../dist/index.js'
import { Playground } from './support/playground.ts'
import { connected, gather, sh } from './support/sdk.ts'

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

test('commands in a row each run once, also across a crash of the daemon and a removal that is undone', async () => {
  const box = new Playground()
  const workspace = await (await connected(box)).workspaces.create({ project: box.project, name: 'fix' })
  const count = () => sh(workspace, 'echo run >> runs; wc -l < runs')
  expect([await count(), await count()]).toEqual(['1\n', '2\n'])
  // These calls block, so the SDK cannot notice in between that its connection has ended.
  const { pid } = box.json('daemon', 'status')
  box.host(`kill -9 ${pid}; while [ -e /proc/${pid}/fd/0 ]; do sleep 0.01; done`)
  expect(await count()).toBe('3\n')
  box.ok('daemon', 'stop')
  expect(await count()).toBe('4\n')
  box.ok('rm', '--force', 'fix')
  box.ok('undo', '-w', 'fix')
  expect(await count()).toBe('5\n')
  const both = await Promise.all([sh(workspace, 'echo one'), sh(workspace, 'cat', { input: 'two' })])
  expect(both).toEqual(['one\n', 'two'])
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

test('exec streams whole characters, and an abort ends every process of the step', async () => {
  const box = new Playground()
  const ws = await (await connected(box)).workspaces.open({ project: box.project })
  const controller = new AbortController()
  const heard = []
  const onStdout = (text) => heard.push(text) && controller.abort()
  const running = ws.exec(['sh', '-c', "setsid sleep 600 & printf '\\303'; sleep 0.1; printf '\\251'; sleep 600"], {
    onStdout,
    signal: controller.signal,
  })
  await expect(running).rejects.toMatchObject({ code: 'aborted' })
  expect(heard).toEqual(['é'])
  expect(await ws.processes()).toEqual([])
  await expect(ws.exec(['true'], { signal: controller.signal })).rejects.toMatchObject({ code: 'aborted' })
  expect(await ws.log()).toMatchObject([{ cutOff: 'killed' }])
})

test('files are binary, streamed, recorded as steps and under the rules', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const ws = await pawl.workspaces.open({ project: box.project })
  const { files } = ws
  const bytes = randomBytes(5_000_000)
  const odd = "new dir/-n $(x) 'é'\n"
  expect(await files.write(odd, bytes, { mode: 0o755 })).toMatchObject({
    kind: 'file',
    changes: [{ path: odd, kind: 'added' }],
  })
  expect(Buffer.concat(await (await files.readStream(odd)).toArray()).equals(bytes)).toBe(true)
  expect(await ws.output()).toHaveLength(0)
  expect(await files.list('new dir')).toMatchObject([{ path: odd, type: 'file', size: bytes.length, mode: 0o755 }])
  await files.move(odd, 'moved/to')
  await ws.undo()
  expect([await files.exists(odd), await files.exists('moved')]).toEqual([true, false])
  await files.write('empty', '')
  expect(await files.read('empty')).toBe('')

  async function* broken() {
    yield bytes
    throw new Error('the source broke')
  }
  await expect(files.write('lib/alpha', broken())).rejects.toThrow('the source broke')
  await sh(ws, 'mkfifo fifo; ln -s lib/beta link')
  await pawl.rules.set({ path: 'lib/beta', rule: 'deny' }, { project: box.project })
  const calls = [
    files.read('nothing'),
    files.read('lib'),
    files.read('fifo'),
    files.remove('lib'),
    files.read('link'),
    files.write('lib/beta', 'x'),
  ]
  expect(await Promise.all(calls.map((call) => call.catch(({ code }) => code)))).toEqual([
    'not-found',
    'invalid',
    'invalid',
    'conflict',
    'forbidden',
    'forbidden',
  ])
  expect(await files.read('lib/alpha')).toBe('alpha\n')
  await files.remove('new dir', { recursive: true })
  expect(box.pending()).toEqual(['added empty', 'added link'])
})

test('a watch hears of a running command and of an undo, and events go on after a break', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const ws = await pawl.workspaces.open({ project: box.project })
  const [changes, events] = [gather(await ws.files.watch('lib')), gather(pawl.events())]
  const job = await ws.exec(['sh', '-c', 'echo x > other; echo x > lib/new; sleep 600'], { background: true })
  await expect.poll(() => changes.seen.flat()).toContainEqual({ path: 'lib/new', kind: 'added' })
  await job.kill()
  await ws.undo()
  await expect.poll(() => changes.seen.at(-1)).toEqual([{ path: 'lib/new', kind: 'deleted' }])
  expect(changes.seen.flat().filter(({ path }) => path === 'other')).toEqual([])

  const types = ({ seen }) => seen.map(({ type }) => type)
  await expect
    .poll(() => types(events))
    .toEqual(['ready', 'state', 'step-started', 'step-ended', 'step-started', 'step-ended'])
  const [resumed, lost] = [
    gather(pawl.events({ after: events.seen[3].id })),
    gather(pawl.events({ after: 'earlier-1' })),
  ]
  await expect
    .poll(() => [types(resumed), types(lost)])
    .toEqual([
      ['ready', 'step-started', 'step-ended'],
      ['ready', 'gap'],
    ])
})
