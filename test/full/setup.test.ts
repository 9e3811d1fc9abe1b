// `setup:` and `services:`.
import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const INSTALL =
  'rm -rf cache/deps; mkdir cache/deps; cp lib/alpha cache/deps/lock; od -An -N8 -tx8 /dev/urandom | tee ~/tool > cache/deps/id'
const SERVER = `require('http').createServer((_, r) => r.end(require('fs').readFileSync('lib/beta'))).listen(process.env.PORT)`

function withPolicy(policy) {
  const box = new Playground(`${REPOSITORY}; echo "${SERVER}" > server.js`).showing('~/installer')
  const write = (settings) => writeFileSync(`${box.project}/pawl.yaml`, JSON.stringify(settings))
  write(policy)
  return { box, write, id: (...flags) => box.inside('cmp ~/tool cache/deps/id; cat cache/deps/id', ...flags) }
}

test('setup runs once, and is reused until its commands or what they read change', () => {
  const { box, write, id } = withPolicy({ setup: [INSTALL] })
  const first = id()
  expect(box.json('log').map(({ trigger }) => trigger)).toEqual(['setup', 'cli'])
  box.host('echo unread >> numbers; echo new > new')
  box.ok('gc')
  box.ok('fork', 'fork')
  expect([id(), id('--new', 'second'), id('-w', 'fork')]).toEqual([first, first, first])
  expect(box.json('log', '-w', 'second').map(({ kind }) => kind)).toEqual(['setup', 'run'])
  box.inside('echo own change > lib/alpha', '-w', 'second')
  expect(id('-w', 'second')).toBe(first)

  box.host('echo changed > lib/alpha')
  const second = id('--new', 'third')
  expect(second).not.toBe(first)
  expect(id()).not.toBe(first)
  expect(box.inside('cat cache/deps/lock')).toBe('changed\n')
  write({ setup: [INSTALL, 'true'] })
  const third = id('--new', 'fourth')
  expect(third).not.toBe(second)
  box.ok('discard', '-w', 'fourth')
  expect(id('-w', 'fourth')).toBe(third)
  box.ok('setup', '-w', 'fourth')
  expect(id('-w', 'fourth')).not.toBe(third)
  expect(box.host('ls cache; test ! -e ~/tool')).toBe('entry\n')
})

test('a changed program outside the project, or a workspace that was tampered with, gives no reuse', () => {
  const { box, id } = withPolicy({ setup: [`. ~/installer; ${INSTALL}`] })
  box.host('echo : > ~/installer')
  box.ok('create', 'first', '--no-setup')
  box.inside('echo x > planted', '-w', 'first', '--no-setup')
  const [first, second] = [id('-w', 'first'), id('--new', 'second')]
  expect(id('--new', 'third')).toBe(second)
  box.host('echo : newer > ~/installer')
  expect(new Set([first, second, id('--new', 'fourth')]).size).toBe(3)
})

test('commands that start together wait for one setup', async () => {
  const { box } = withPolicy({ setup: [`sleep 1; ${INSTALL}`] })
  for (const name of ['a', 'b']) box.ok('create', name, '--no-setup')
  const runs = await Promise.all(
    ['a', 'a', 'b'].map((name) => box.start(box.bin, ['run', '-w', name, 'cat', 'cache/deps/id']).ended),
  )
  expect(new Set(runs.map(({ status, stdout }) => `${status} ${stdout}`))).toEqual(new Set([`0 ${runs[0].stdout}`]))
})

test('a failed setup runs no command, says why, and is tried again', () => {
  const { box } = withPolicy({ setup: ['cat needed'] })
  expect(box.fails(125, 'run', 'touch', 'ran')).toMatch(
    /`cat needed` exited with 1\n {2}cat: needed: No such[\s\S]*--no-setup/,
  )
  box.inside('test ! -e ran', '--no-setup')
  box.host('touch needed')
  box.inside(':')
})

test('services are up before a command, on the same port in each fork, and after a failure, a crash and a stop', async () => {
  const { box, write } = withPolicy({ services: { web: { run: 'exec node server.js', port: 3000 } } })
  const get = (...flags) => box.inside('curl -sS localhost:3000', ...flags)
  expect(get()).toBe('beta\n')
  box.ok('fork', 'try', '--count', '2')
  expect(box.json('ps', '-w', 'try-2')).toMatchObject([{ command: ['node', 'server.js'], ports: [3000] }])
  box.inside('echo one > lib/beta', '-w', 'try-1')
  expect([get('-w', 'try-1'), get('-w', 'try-2')]).toEqual(['one\n', 'beta\n'])

  box.inside(`kill -9 ${box.json('ps')[0].pid}; curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:3000`)
  await box.crash(box.json('daemon', 'status').pid)
  expect(get()).toBe('beta\n')
  expect(box.json('log').filter(({ service }) => service === 'web')).toHaveLength(1)
  box.ok('stop')
  expect(box.host(`curl -sSk '${box.ok('preview', '3000').trim()}'`)).toBe('beta\n')

  write({ services: { web: { run: 'exec node server.js', port: 4000 }, broken: { run: 'exit 1', port: 5000 } } })
  expect(box.pawl('run', 'true')).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('the service broken failed'),
  })
  expect(box.json('ps').flatMap(({ ports }) => ports)).toEqual([4000])
})

test('a pause waits for setup, and one that outlived its daemon does not run beside the next', async () => {
  const { box } = withPolicy({
    setup: ['echo began >> n; until test $(wc -l < n) = 2; do sleep 0.1; done; sleep 1; echo done >> n'],
  })
  const count = () => box.json('log').length
  box.start(box.bin, ['run', 'true'])
  await expect.poll(() => box.pending()).toContain('added n')
  await box.crash(box.json('daemon', 'status').pid)
  const second = box.start(box.bin, ['resume'])
  await expect.poll(count).toBeGreaterThan(1)
  box.ok('pause')
  expect((await second.ended).status).toBe(0)
  expect(box.inside('cat n')).toBe('began\nbegan\ndone\n')
})
