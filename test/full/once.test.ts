import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CHECKOUT, Playground } from '../support/playground.ts'
import { certify, serve } from '../support/servers.ts'

async function withService() {
  const box = new Playground()
  const port = await serve(
    box,
    `server = http.createServer(({ url, socket }, response) => {
      note(url)
      if (url === '/lost') socket.destroy()
      else response.writeHead(url.startsWith('/broken') ? 500 : 200).end('sent')
    })`,
  )
  box.ok('rule', 'allow', '--host', `localhost:${port}`)
  return {
    box,
    port,
    send: `curl -s localhost:${port}/$PAWL_IDEMPOTENCY_KEY`,
    seen: () => box.host(`cat '${box.root}/seen' 2> /dev/null || :`),
    ledger: (...flags) => box.json('once', '--list', ...flags).map(({ key, status }) => `${key} ${status}`),
  }
}

test('an effect gets its key, runs once among forks and rivals, and replays each stream to its own', async () => {
  const { box, send, seen, ledger } = await withService()
  box.ok('fork', 'side')
  const args = (name) => ['once', '-q', '-w', name, 'mail', '--', 'sh', '-c', `sleep 0.3; ${send}; echo noise >&2`]
  const results = await Promise.all(['default', 'side', 'default'].map((name) => box.start(box.bin, args(name)).ended))
  const replay = { status: 0, stdout: 'sent', stderr: 'noise\n' }
  const run = { ...replay, stderr: expect.stringMatching(/^noise\npawl: step \d sent data to localhost:.*\n$/) }
  expect(results.toSorted((one, other) => one.stderr.length - other.stderr.length)).toEqual([replay, replay, run])
  expect(box.ok('once', 'mail', '--', 'echo', 'another command')).toBe('sent')
  box.ok('rm', 'default', '--force')
  expect([seen(), ledger('-w', 'side')]).toEqual(['/mail\n', ['mail done']])
})

test('a checkpoint comes before and after it, and undoing its step leaves the ledger alone', async () => {
  const { box, ledger } = await withService()
  box.inside('echo a > before; pawl once mark -- touch during; echo c > after')
  const [, before, effect] = box.json('log')
  expect([before.command, effect.once]).toEqual([['before', 'mark'], 'mark'])
  expect(box.ok('diff', `0..${before.step}`)).toMatch(/^diff --git a\/before(?![\s\S]*^diff)/m)
  box.ok('undo', String(effect.step))
  box.ok('once', 'mark', '--', 'touch', 'during')
  expect([box.pending(), ledger()]).toEqual([['added after', 'added before'], ['mark done']])
})

test('one that failed, or could not start, may run again', async () => {
  const { box, ledger } = await withService()
  expect(box.pawl('once', 'job', '--', 'sh', '-c', 'exit 3').status).toBe(3)
  box.fails(127, 'once', 'job', '--', 'no-such-program')
  box.host('echo "files: {" > pawl.yaml')
  box.fails(125, 'once', 'job', '--', 'true')
  box.host('rm pawl.yaml')
  expect(ledger()).toEqual(['job failed'])
  expect(box.ok('once', 'job', '--', 'echo', 'now')).toBe('now\n')
  box.fails(1, 'once', 'job', '--settle', 'retry')
  box.fails(1, 'once', 'unknown', '--settle', 'done')
  box.fails(2, 'once', 'job')
})

test.each([
  ['a timeout', ['--timeout', '1'], () => {}],
  ['a signal that it turns into a failure', [], (_, { child }) => child.kill('SIGTERM')],
  ['pawl stop', [], (box) => box.ok('stop')],
  ['a crash of the supervisor', [], (box) => box.crash(box.supervisors()[0])],
])('one that was cut off by %s exits 125 until it is settled', async (_, flags, cut) => {
  const { box, send, seen, ledger } = await withService()
  const running = box.start(box.bin, [
    'once',
    ...flags,
    'pay',
    '--',
    'sh',
    '-c',
    `trap 'exit 1' TERM; ${send}; sleep 600 & wait`,
  ])
  await running.until('sent')
  await cut(box, running)
  await running.ended
  const again = ['pay', '--', 'sh', '-c', send]
  expect(box.fails(125, 'once', ...again)).toContain('may or may not have happened')
  expect([ledger(), box.json('brief').unsettled]).toEqual([['pay unsettled'], ['pay']])
  box.fails(125, 'once', '--probe', 'exit 2', ...again)
  box.ok('once', '--probe', 'test $PAWL_IDEMPOTENCY_KEY = pay', ...again)
  expect([seen(), ledger()]).toEqual(['/pay\n', ['pay done']])
})

test('settled as retry, it runs again', async () => {
  const { box } = await withService()
  box.pawl('once', 'pay', '--', 'sh', '-c', 'kill -9 $$')
  box.fails(125, 'once', 'pay', '--', 'true')
  box.ok('once', 'pay', '--settle', 'retry')
  expect(box.ok('once', 'pay', '--', 'echo', 'again')).toBe('again\n')
})

test.each([
  ['its client', (_, { child }) => child.kill('SIGKILL')],
  ['the daemon', (box) => box.crash(box.json('daemon', 'status').pid)],
])('one that outlives %s and succeeds is done', async (_, kill) => {
  const { box, send, seen, ledger } = await withService()
  const running = box.start(box.bin, [
    'once',
    'pay',
    '--',
    'sh',
    '-c',
    `${send}; until [ -e /dev/shm/go ]; do sleep 0.1; done; echo .`,
  ])
  await running.until('sent')
  await kill(box, running)
  await running.ended
  expect(ledger()).toEqual(['pay running'])
  box.inside('touch /dev/shm/go')
  expect([box.ok('once', 'pay', '--', 'sh', '-c', send), seen()]).toEqual(['sent.\n', '/pay\n'])
})

test('the ledger belongs to the project, and outlasts its workspaces, a collection and a move', async () => {
  const { box, send, seen, ledger } = await withService()
  const mail = ['mail', '--', 'sh', '-c', send]
  for (const _ of [1, 2]) expect(box.ok('run', '--rm', '--', 'pawl', 'once', ...mail)).toBe('sent')
  box.ok('create', 'first')
  box.ok('create', 'second')
  box.pawl('once', '-w', 'first', 'pay', '--', 'sh', '-c', 'kill -9 $$')
  box.ok('rm', 'first')
  box.fails(125, 'once', '-w', 'second', 'pay', '--', 'true')
  expect(box.ok('once', '-w', 'second', ...mail)).toBe('sent')
  box.ok('rm', '--forget', ...box.json('ls').map(({ name }) => name))
  box.ok('gc', '--removed')
  expect([box.json('ls'), ledger()]).toEqual([[], ['mail done', 'pay unsettled']])
  box.ok('rm', 'default', '--forget')
  box.ok('once', '-w', 'first', 'pay', '--settle', 'done')

  box.host('mv ~/app ~/moved')
  box.project = join(box.home, 'moved')
  box.ok('relink')
  expect([box.ok('once', ...mail), ledger(), seen()]).toEqual(['sent', ['mail done', 'pay done'], '/mail\n'])
  box.ok('fsck')
})

test('another project has a ledger of its own, and with no project only forks share one', () => {
  const box = new Playground()
  const run = (word, ...flags) => box.ok('once', ...flags, 'mail', '--', 'echo', word).trim()
  const bare = (name) => ['--no-project', '-w', name]
  box.host('git init -q ~/other')
  for (const name of ['ada', 'bob']) box.ok('create', '--no-project', name)
  box.ok('fork', ...bare('ada'), 'side')
  const places = [[], ['--project', '../other'], bare('ada'), bare('bob'), bare('side')]
  expect(places.map((flags, at) => run(String(at), ...flags))).toEqual(['0', '1', '2', '3', '2'])

  box.pawl('once', ...bare('bob'), 'pay', '--', 'sh', '-c', 'kill -9 $$')
  expect(box.fails(1, 'rm', '--no-project', 'bob')).toMatch(
    /the only record of the unsettled effect pay\n.*`pawl once --no-project -w bob --list`/,
  )
  box.ok('rm', '--no-project', 'bob', 'ada', '--force', '--forget')
  box.fails(1, 'once', ...bare('bob'), '--list')
  expect([run('again', ...bare('side')), run('again')]).toEqual(['2', '0'])
})

const daemonOf = (box) => box.json('daemon', 'status').pid

test.each([
  [
    'is removed',
    (box) => {
      expect(box.fails(1, 'rm', 'job')).toContain('is running the effect pay')
      box.ok('rm', 'job', '--force')
    },
  ],
  ['is erased', (box) => box.ok('rm', 'job', '--force', '--forget')],
  ['loses its supervisor', (box) => box.crash(box.supervisors()[0])],
  [
    'loses the daemon, and then its supervisor',
    async (box) => {
      await box.crash(daemonOf(box))
      expect(box.json('once', '--list')).toMatchObject([{ status: 'running' }])
      await box.crash(box.supervisors()[0])
    },
  ],
  [
    'loses the daemon, and is then erased',
    async (box) => {
      await box.crash(daemonOf(box))
      box.ok('rm', 'job', '--force', '--forget')
    },
  ],
])('an effect whose workspace %s is unsettled for the others', async (_, cut) => {
  const { box, send, seen, ledger } = await withService()
  box.ok('create', 'job')
  const running = box.start(box.bin, ['once', '-w', 'job', 'pay', '--', 'sh', '-c', `${send}; sleep 600`])
  await running.until('sent')
  await cut(box)
  await running.ended
  expect(box.fails(125, 'once', 'pay', '--', 'sh', '-c', send)).toContain('is unsettled')
  expect([ledger(), seen()]).toEqual([['pay unsettled'], '/pay\n'])
})

test('one that succeeded while no daemon ran is done, also once its workspace is removed', async () => {
  const { box, send, seen } = await withService()
  box.ok('create', 'job')
  const script = `${send}; until [ -e /dev/shm/go ]; do sleep 0.1; done`
  const running = box.start(box.bin, ['once', '-w', 'job', 'pay', '--', 'sh', '-c', script])
  await running.until('sent')
  await box.crash(daemonOf(box))
  box.inside('touch /dev/shm/go', '-w', 'job')
  box.ok('wait', '-w', 'job', '2')
  box.ok('rm', 'job')
  expect([box.ok('once', 'pay', '--', 'sh', '-c', send), seen()]).toEqual(['sent', '/pay\n'])
})

test('a failure after a connection is unsettled, and one before any runs again', async () => {
  const { box, port, seen, ledger } = await withService()
  const socket = join(box.root, 'service.sock')
  const closed = await serve(
    box,
    `server = net.createServer(() => note('denied'))
    http.createServer(({ socket }) => note('socket') ?? socket.destroy()).listen('${socket}')`,
  )
  box.ok('rule', 'share', socket)
  box.ok('rule', 'deny', '--host', `localhost:${closed}`)
  box.ok('rule', 'allow', '--host', 'localhost:1')
  box.host(`printf 'send:\\n\\tcurl -sf localhost:${port}/broken-make\\n' > Makefile`)
  const effects = {
    lost: `curl -sd x localhost:${port}/lost`,
    broken: `curl -sf localhost:${port}/broken`,
    make: 'make send',
    nested: `pawl run -- curl -sf localhost:${port}/broken-nested`,
    socket: `curl -s --unix-socket ${socket} localhost/`,
    denied: `curl -s localhost:${closed}`,
    refused: 'curl -s localhost:1',
  }
  const tryAll = () => Object.entries(effects).map(([key, line]) => box.pawl('once', key, '--', ...line.split(' ')))
  const [first, second] = [tryAll(), tryAll()]
  expect(first.map(({ status }) => status)).toEqual([52, 22, 2, 22, 52, 7, 7])
  expect(first[0].stderr).toMatch(/lost failed after it had reached a server.*\n.*`pawl once lost --settle done`/)
  expect(second.map(({ status }) => status)).toEqual([125, 125, 125, 125, 125, 7, 7])
  expect(ledger().slice(-2)).toEqual(['denied failed', 'refused failed'])
  expect(seen()).toBe('/lost\n/broken\n/broken-make\n/broken-nested\nsocket\n')
})

test('an import adds to the ledger and frees nothing, and an export leaves out what other workspaces printed', () => {
  const [from, to] = [new Playground(), new Playground()]
  const file = join(from.root, 'work.pawl')
  const once = (box, key, script, ...flags) => box.pawl('once', '-q', ...flags, key, '--', 'sh', '-c', script)
  from.ok('create', 'job')
  once(from, 'other', 'echo private')
  const scripts = { mail: 'echo theirs', pay: 'kill -9 $$', mine: 'false', doubted: 'true' }
  for (const [key, script] of Object.entries(scripts)) once(from, key, script, '-w', 'job')
  from.ok('export', '-w', 'job', file)
  for (const [key, script] of Object.entries({ mail: 'false', mine: 'echo mine', doubted: 'kill -9 $$' }))
    once(to, key, script)

  expect(to.pawl('import', file).stderr).toContain('3 side effects from running in any workspace of this project')
  expect(to.ok('once', '--list', '--json')).not.toContain('private')
  expect(['other', 'mail', 'pay', 'mine', 'doubted'].map((key) => once(to, key, 'echo again'))).toMatchObject([
    { status: 0, stdout: '', stderr: expect.stringContaining('its output was not kept') },
    { status: 0, stdout: 'theirs\n' },
    { status: 125 },
    { status: 0, stdout: 'mine\n' },
    { status: 125 },
  ])
})

test.each(['alone', 'in a workspace'])(
  '%s, an error of the library is unsettled if the effect may have sent something',
  async (where) => {
    const { box, port, seen } = await withService()
    certify(box, 'localhost')
    const socket = join(box.root, 'service.sock')
    const securePort = await serve(
      box,
      `const answer = ({ url }, response) => response.end(note(url))
      http.createServer(answer).listen('${socket}')
      server = https.createServer(tls(), answer)`,
    )
    for (const each of [securePort, 1]) box.ok('rule', 'allow', '--host', `localhost:${each}`)
    box.ok('rule', 'share', socket)
    const program = `node '${join(CHECKOUT, 'test/support/senders.mjs')}' ${port} ${securePort} '${socket}'`
    const { failed, unsettled } = JSON.parse(where === 'alone' ? box.host(program) : box.inside(program))

    // Only the daemon can see what a child or a worker thread does.
    const [quietChildren, hidden] = [
      ['quiet-child', 'quiet-sync-child'],
      ['unchecked-child', 'pooled-worker'],
    ]
    const harmless = ['early', 'printed', 'refused-fetch', 'refused-http', 'refused-socket', 'missing-program']
    expect(failed).toEqual([...harmless, ...(where === 'alone' ? hidden : quietChildren)])
    const arrived = seen().split('\n')
    const unheard = [...unsettled, ...hidden].filter((key) => !arrived.includes(`/${key}`))
    expect(unheard).toEqual(where === 'alone' ? quietChildren : [])
    expect(unsettled.length + failed.length).toBe(24)
  },
)

test('an effect that the library did alone counts, although it had failed in a workspace before', () => {
  const box = new Playground()
  box.pawl('once', 'mail', '--', 'false')
  const program = join(box.root, 'mail.mjs')
  writeFileSync(program, `(await import('${join(CHECKOUT, 'dist/state.js')}')).openState().once('mail', () => 'alone')`)
  box.host(`node '${program}'`)
  expect(box.ok('once', 'mail', '--', 'echo', 'again')).toBe('"alone"\n')
})

test('a turn whose command never started is free after a crash, and a second report frees no effect', async () => {
  const box = new Playground()
  box.pawl('once', 'pay', '--', 'sh', '-c', 'kill -9 $$')
  const post = (path, body) => [
    ...['-sfN', '--unix-socket', join(box.env.PAWL_HOME, 'run/daemon.sock'), '-d', JSON.stringify(body)],
    `http://pawl/v1/workspaces/1/ledger/${path}`,
  ]
  const { attempt } = JSON.parse(box.exec('curl', post('take', { key: 'pay' })).stdout)
  expect(box.exec('curl', post('report', { key: 'pay', attempt, status: 'failed' })).status).toBe(0)
  await box.start('curl', post('take', { key: 'mail', forCommand: true })).until('granted')
  await box.crash(daemonOf(box))
  box.fails(125, 'once', 'pay', '--', 'true')
  expect(box.ok('once', 'mail', '--', 'echo', 'now')).toBe('now\n')
})

test('a repair from an older catalog keeps its ledger, and says that later effects are forgotten', () => {
  const box = new Playground()
  box.ok('once', 'mail', '--', 'echo', 'sent')
  box.host(`pawl daemon stop; cp "$PAWL_HOME/catalog.db" ~/backup; pawl once later -- true; pawl daemon stop
    cp ~/backup "$PAWL_HOME/catalog.db"`)
  expect(box.fails(125, 'once', 'later', '--', 'true')).toContain('`pawl once` would repeat them')
  box.ok('fsck', '--repair')
  expect(box.ok('once', 'mail', '--', 'false')).toBe('sent\n')
})

test('a project that moves with no workspace is not parted from its ledger, and relink frees no effect', () => {
  const box = new Playground()
  const once = (...words) => box.pawl('run', '--rm', '--', 'pawl', 'once', ...words)
  once('mail', '--', 'echo', 'sent')
  once('pay', '--', 'false')
  box.host('pawl gc; git init -q ~/moved; cd ~/moved; pawl run --rm -- pawl once pay -- echo paid')
  box.host('cd; rm -rf moved; mv app moved')
  box.project = join(box.home, 'moved')
  box.ok('relink')
  box.host('pawl gc; mv ~/moved ~/again')
  box.project = join(box.home, 'again')
  expect(once('mail', '--', 'echo', 'again').stderr).toContain('pawl relink')
  box.ok('relink')
  expect(['mail', 'pay'].map((key) => once(key, '--', 'echo', 'again').stdout)).toEqual(['sent\n', 'paid\n'])
  box.host('pawl gc; cd; git clone -q again clone; rm -rf again; mv clone again')
  expect(once('mail', '--', 'echo', 'again').stdout).toBe('sent\n')
  box.ok('fsck')
})
