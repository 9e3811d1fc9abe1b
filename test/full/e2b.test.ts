import { createHash, randomBytes } from 'node:crypto'
import { availableParallelism, totalmem } from 'node:os'
import { Sandbox, Volume } from 'e2b'
import { expect, test } from 'vitest'
import { COUNTER, out, servingE2b } from '../support/e2b.ts'
import { CHECKOUT, Playground } from '../support/playground.ts'

const idsOf = async (options) => (await Sandbox.list(options).nextItems()).map(({ sandboxId }) => sandboxId)

test('a sandbox is a workspace with no project, which is made, listed, connected to and killed', async () => {
  const box = new Playground()
  await servingE2b(box)
  const first = await Sandbox.create({ envs: { GREETING: 'hi' }, metadata: { job: 'a b&c=ü%' }, timeoutMs: 600_000 })
  const second = await Sandbox.create('base')
  const { sandboxId } = first
  expect(await out(first, 'echo $GREETING $OWN $PWD $HOME', { envs: { OWN: 'you' } })).toBe(
    'hi you /home/user /home/user\n',
  )
  const info = await first.getInfo()
  expect(info).toMatchObject({ sandboxId, templateId: 'base', state: 'running', metadata: { job: 'a b&c=ü%' } })
  expect(Math.round((info.endAt - info.startedAt) / 60_000)).toBe(10)
  expect(box.json('log', '--no-project', '-w', sandboxId)).toMatchObject([{ kind: 'run', trigger: 'e2b', exitCode: 0 }])

  expect(await idsOf()).toEqual([second.sandboxId, sandboxId])
  expect(await idsOf({ query: { metadata: { job: 'a b&c=ü%' } } })).toEqual([sandboxId])
  expect(await idsOf({ query: { state: ['paused'] } })).toEqual([])
  const pages = Sandbox.list({ limit: 1, order: 'asc' })
  expect([await pages.nextItems(), await pages.nextItems()].flat().map((each) => each.sandboxId)).toEqual([
    sandboxId,
    second.sandboxId,
  ])
  expect(pages.hasNext).toBe(false)

  const again = await Sandbox.connect(sandboxId, { timeoutMs: 1000 })
  expect((await again.getInfo()).endAt).toEqual(info.endAt)
  expect([await again.isRunning(), await again.kill(), await first.isRunning(), await first.kill()]).toEqual([
    true,
    true,
    false,
    false,
  ])
  await expect(Sandbox.connect(sandboxId)).rejects.toMatchObject({ name: 'SandboxNotFoundError' })
  await expect(first.commands.run('true')).rejects.toThrow(/not running/)
  expect(box.ok('log', '--no-project', '-w', sandboxId)).toContain('echo $GREETING')
})

test("a limit that the host cannot enforce is reported as the machine's size, also once the sandbox has stopped", async () => {
  const box = new Playground()
  const hiding = 'mount -n -t tmpfs -o ro none /sys/fs/cgroup; echo up; exec cat'
  const { child, until } = box.start('unshare', ['-Urm', 'sh', '-ec', hiding])
  await until('up')
  box.prefix = ['nsenter', '-t', String(child.pid), '-U', '-m', '--preserve-credentials']
  await servingE2b(box)
  const sandbox = await Sandbox.create()
  const own = ['--no-project', '-w', sandbox.sandboxId]
  expect(box.json('resize', '--cpus', '1', '--memory', '256MiB', ...own).resources.enforced).toBe(false)
  const machine = { cpuCount: availableParallelism(), memoryMB: Math.round(totalmem() / 2 ** 20) }
  expect(await sandbox.getInfo()).toMatchObject(machine)
  box.ok('stop', ...own)
  expect(await sandbox.getInfo()).toMatchObject(machine)
})

test('commands have their streams, status, directory, input, real pid and time limit', async () => {
  const box = new Playground()
  await servingE2b(box)
  const sandbox = await Sandbox.create()
  const { commands } = sandbox
  await expect(commands.run('echo out; echo err >&2; exit 3')).rejects.toMatchObject({
    exitCode: 3,
    stdout: 'out\n',
    stderr: 'err\n',
  })
  expect(await out(sandbox, 'pwd', { cwd: '/tmp', user: 'root' })).toBe('/tmp\n')
  await expect(commands.run('pwd', { cwd: '/absent' })).rejects.toThrow('/absent does not exist')
  await expect(commands.run('id', { user: 'ada' })).rejects.toThrow('does not support the user "ada"')

  const cat = await commands.run('echo $$; cat', { background: true, stdin: true, envs: { A: 'b' } })
  expect(await commands.list()).toEqual([
    { pid: cat.pid, cmd: '/bin/bash', args: ['-l', '-c', 'echo $$; cat'], envs: { A: 'b' }, cwd: '/home/user' },
  ])
  await commands.sendStdin(cat.pid, 'one\n')
  await commands.sendStdin(cat.pid, '')
  await cat.sendStdin('twö\n')
  await cat.closeStdin()
  expect((await cat.wait()).stdout).toBe(`${cat.pid}\none\ntwö\n`)

  const sleeper = await commands.run('sleep 1000 & wait', { background: true })
  await expect(sleeper.sendStdin('x')).rejects.toThrow('has no input')
  expect([await sleeper.kill(), await commands.kill(sleeper.pid)]).toEqual([true, false])
  await expect(sleeper.wait()).rejects.toMatchObject({ name: 'CommandExitError' })
  await expect(commands.connect(999_999)).rejects.toMatchObject({ name: 'NotFoundError' })
  await expect(commands.run('sleep 1000', { timeoutMs: 1000 })).rejects.toMatchObject({ name: 'TimeoutError' })
  await expect.poll(() => box.json('ps', '--no-project', '-w', sandbox.sandboxId)).toEqual([])

  // Far more than the supervisor holds, for a client that is slow to begin with.
  let pause = 1000
  const onStdout = () => new Promise((go) => setTimeout(go, pause)).then(() => (pause = 0))
  const { stdout, stderr } = await commands.run('seq 4000000 | tee /var/tmp/all; md5sum < /var/tmp/all >&2', {
    onStdout,
  })
  expect(`${createHash('md5').update(stdout).digest('hex')}  -\n`).toBe(stderr)
})

test('output goes on after a reconnect where it left off, also once the command has ended or the daemon has crashed', async () => {
  const box = new Playground()
  await servingE2b(box)
  const sandbox = await Sandbox.create()
  const options = { background: true, stdin: true, timeoutMs: 0 }
  const first = await sandbox.commands.run(
    'echo before; read a; echo meanwhile $a; touch said; read b; echo after $b >&2',
    options,
  )
  await expect.poll(() => first.stdout).toBe('before\n')
  await first.disconnect()
  await sandbox.commands.sendStdin(first.pid, '1\n')
  await expect.poll(() => sandbox.files.exists('said')).toBe(true)
  const second = await (await Sandbox.connect(sandbox.sandboxId)).commands.connect(first.pid)
  await second.sendStdin('2\n')
  expect(await second.wait()).toMatchObject({ stdout: 'meanwhile 1\n', stderr: 'after 2\n', exitCode: 0 })

  const unheard = await sandbox.commands.run('read a; seq 2000000; exit 4', options)
  await unheard.disconnect()
  await sandbox.commands.closeStdin(unheard.pid)
  await expect.poll(() => sandbox.commands.list()).toEqual([])
  const late = await (await sandbox.commands.connect(unheard.pid)).wait().catch((error) => error)
  expect([late.exitCode, late.stdout.slice(-8)]).toEqual([4, '2000000\n'])
  expect(late.stderr).toMatch(/^\[pawl: \d+ bytes of output are no longer held\]/)

  const survivor = await sandbox.commands.run('read a; echo survived $a', options)
  await box.crash(box.json('daemon', 'status').pid)
  await expect.poll(() => sandbox.isRunning().catch(() => false)).toBe(true)
  const third = await sandbox.commands.connect(survivor.pid)
  await third.sendStdin('3\n')
  expect((await third.wait()).stdout).toBe('survived 3\n')
})

test('a PTY is typed into, resized, left, joined again and killed', async () => {
  const box = new Playground()
  await servingE2b(box)
  const { pty } = await Sandbox.create()
  let shown = ''
  const onData = (bytes) => (shown += Buffer.from(bytes))
  const shell = await pty.create({ cols: 100, rows: 30, onData, envs: { WHO: 'me' } })
  const typed = async (line, answer) => {
    await pty.sendInput(shell.pid, Buffer.from(`${line}\n`))
    await expect.poll(() => shown).toContain(answer)
  }
  await typed('echo $WHO-$TERM; stty size', 'me-xterm-256color\r\n30 100')
  await pty.resize(shell.pid, { cols: 60, rows: 20 })
  await shell.disconnect()
  const joined = await pty.connect(shell.pid, { onData })
  await typed('stty size; exit 7', '20 60')
  await expect(joined.wait()).rejects.toMatchObject({ exitCode: 7 })
  const other = await pty.create({ cols: 80, rows: 24, onData })
  expect([await other.kill(), await pty.kill(other.pid)]).toEqual([true, false])
})

test('files are written, read, listed, moved and removed, at the paths that commands see', async () => {
  const box = new Playground()
  await servingE2b(box)
  const sandbox = await Sandbox.create()
  const { files } = sandbox
  const [binary, odd] = [new Uint8Array(randomBytes(3_000_000)), 'ü "q" $x %41.txt']
  expect(await files.write('src/a.txt', 'alpha')).toMatchObject({
    name: 'a.txt',
    type: 'file',
    path: '/home/user/src/a.txt',
  })
  expect(
    await files.write([
      { path: `~/${odd}`, data: '' },
      { path: '/tmp/b', data: binary.buffer },
    ]),
  ).toHaveLength(2)
  await files.write('zipped', 'z'.repeat(1000), { gzip: true })
  await files.write('streamed', new Blob([binary]).stream())
  expect([
    await files.read('/home/user/src/a.txt'),
    await files.read(odd),
    await files.read('zipped', { gzip: true }),
  ]).toEqual(['alpha', '', 'z'.repeat(1000)])
  expect(Buffer.compare(await files.read('/tmp/b', { format: 'bytes' }), binary)).toBe(0)
  expect((await new Response(await files.read('streamed', { format: 'stream' })).arrayBuffer()).byteLength).toBe(
    binary.length,
  )
  await sandbox.commands.run('cmp streamed /tmp/b; chmod 750 src/a.txt; ln -s a.txt src/link')

  const owner = (await out(sandbox, 'stat -c %U src/a.txt')).trim()
  expect(await files.getInfo('src/a.txt')).toMatchObject({
    size: 5,
    mode: 0o750,
    permissions: '-rwxr-x---',
    owner,
    modifiedTime: expect.any(Date),
  })
  expect([await files.makeDir('src/deep/er'), await files.makeDir('src/deep')]).toEqual([true, false])
  await expect(files.makeDir('zipped')).rejects.toThrow('exists, as a file')
  expect(
    (await files.list('src', { depth: 2 })).map(
      ({ type, path, symlinkTarget = '' }) => `${type} ${path} ${symlinkTarget}`,
    ),
  ).toEqual([
    ...[
      'file /home/user/src/a.txt ',
      'dir /home/user/src/deep ',
      'dir /home/user/src/deep/er ',
      'symlink /home/user/src/link /home/user/src/a.txt',
    ],
  ])
  expect(await files.rename('src', 'lib/src')).toMatchObject({ path: '/home/user/lib/src', type: 'dir' })
  await files.remove('lib')
  await files.remove('lib')
  expect([await files.exists('lib'), await files.exists('zipped')]).toEqual([false, true])
  for (const attempt of [() => files.read('absent'), () => files.list('absent'), () => files.rename('absent', 'b')])
    await expect(attempt()).rejects.toMatchObject({ name: 'FileNotFoundError' })
  await expect(files.read('/tmp')).rejects.toThrow('Is a directory')
  await expect(files.write('/usr/own', 'x')).rejects.toThrow('Read-only')
  await expect(files.read(`${box.project}/numbers`)).rejects.toThrow('No such file')

  const [down, up] = [
    await sandbox.downloadUrl('zipped', { useSignatureExpiration: 600 }),
    await sandbox.uploadUrl('sent'),
  ]
  const form = new FormData()
  form.append('file', new Blob(['by link']), 'whatever')
  expect((await fetch(up, { method: 'POST', body: form })).status).toBe(200)
  expect([await files.read('sent'), (await (await fetch(down)).text()).length]).toEqual(['by link', 1000])
  for (const url of [
    down.replace('zipped', 'sent'),
    up,
    await sandbox.downloadUrl('sent', { useSignatureExpiration: -5 }),
  ])
    expect((await fetch(url)).status).toBe(401)
  expect((await (await fetch(`${down}&path=sent`)).text()).length).toBe(1000)
  const torn = { method: 'POST', headers: { 'content-type': 'multipart/form-data; boundary=b' } }
  const body = '--b\r\ncontent-disposition: form-data; name="file"; filename="x"\r\n\r\nhalf'
  expect([(await fetch(up, { ...torn, body })).status, await files.read('sent')]).toEqual([400, 'by link'])
})

test('a directory is watched, alone or with all below it', async () => {
  const box = new Playground()
  await servingE2b(box)
  const sandbox = await Sandbox.create()
  await sandbox.files.write('w/old', 'x')
  const [near, far] = [[], []]
  const watches = [
    await sandbox.files.watchDir('w', ({ type, name }) => near.push(`${type} ${name}`)),
    await sandbox.files.watchDir('w', ({ type, name, entry }) => far.push(`${type} ${name} ${entry?.type}`), {
      recursive: true,
      includeEntry: true,
    }),
  ]
  for (const command of ['echo 1 > beside; mkdir w/d; echo 1 > w/d/f', 'chmod 600 w/old', 'echo y > w/old'])
    await sandbox.commands.run(command)
  await expect
    .poll(() => far)
    .toEqual(['create d dir', 'create d/f file', 'write d/f file', 'chmod old file', 'write old file'])
  await sandbox.files.remove('w/old')
  await expect.poll(() => near).toEqual(['create d', 'chmod old', 'write old', 'remove old'])
  for (const watch of watches) await watch.stop()
  await expect(sandbox.files.watchDir('absent', () => {})).rejects.toMatchObject({ name: 'FileNotFoundError' })
})

test('files and processes are there after a third pause, and a timeout kills or pauses', async () => {
  const box = new Playground()
  const { visit, greet } = await servingE2b(box)
  const sandbox = await Sandbox.create()
  await sandbox.commands.run(COUNTER, { background: true, timeoutMs: 0 })
  for (const round of [1, 2, 3]) {
    await sandbox.files.write(`round-${round}`, String(round))
    expect(await greet(sandbox.getHost(3000))).toBe(`hit ${round}`)
    expect([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()]).toEqual([true, false, false])
    expect(await idsOf({ query: { state: ['paused'] } })).toEqual([sandbox.sandboxId])
    await expect(sandbox.files.read('round-1')).rejects.toThrow('paused')
    expect((await visit(sandbox.getHost(3000))).status).toBe(502)
    await sandbox.connect()
  }
  expect(await out(sandbox, 'cat round-*')).toBe('123')
  const waiting = visit(sandbox.getHost(3001)).catch(() => undefined)
  await sandbox.files.exists('round-1')
  await sandbox.pause()
  await waiting
  expect(box.json('ls', '--no-project')).toMatchObject([{ state: 'paused' }])
  await (await sandbox.connect()).pause({ keepMemory: false })
  box.ok('daemon', 'stop')
  await servingE2b(box).then(({ token }) => Object.assign(process.env, { E2B_API_KEY: token('--role', 'admin') }))
  const woken = await Sandbox.connect(sandbox.sandboxId)
  expect([await woken.commands.list(), await woken.files.read('round-3')]).toEqual([[], '3'])

  await woken.setTimeout(1000)
  const napper = await Sandbox.create({ lifecycle: { onTimeout: 'pause', autoResume: true } })
  await napper.files.write('kept', 'yes')
  await napper.setTimeout(1000)
  await expect.poll(async () => (await Sandbox.list().nextItems()).map(({ state }) => state)).toEqual(['paused'])
  expect([await napper.files.read('kept'), (await napper.getInfo()).state]).toEqual(['yes', 'running'])
})

test('forks diverge, a snapshot outlasts its sandbox, and a checkpoint is a template', async () => {
  const box = new Playground()
  const { token } = await servingE2b(box)
  const sandbox = await Sandbox.create({ envs: { A: '1' }, metadata: { of: 'parent' } })
  await sandbox.files.write('f', 'one')
  const forks = await sandbox.fork({ count: 2 })
  await forks[0].files.write('f', 'forked')
  expect(await Promise.all([sandbox, ...forks].map((each) => out(each, 'cat f; echo $A')))).toEqual([
    'one1\n',
    'forked1\n',
    'one1\n',
  ])

  const snapshot = await sandbox.createSnapshot({ name: 'ready' })
  await sandbox.files.write('f', 'later')
  expect(await sandbox.listSnapshots().nextItems()).toEqual([{ snapshotId: snapshot.snapshotId, names: ['ready'] }])
  expect(box.pawl('run', '--no-project', '-w', snapshot.snapshotId, '--', 'true').stderr).toContain('nothing can run')
  await sandbox.kill()
  box.ok('gc')
  for (const template of [snapshot.snapshotId, 'ready']) {
    const made = await Sandbox.create(template)
    expect([await made.files.read('f'), (await made.getInfo()).metadata]).toEqual(['one', {}])
  }
  const apiKey = token()
  await expect(Sandbox.create('ready', { apiKey })).rejects.toThrow('there is no template "ready"')
  expect([await Sandbox.deleteSnapshot('ready'), await Sandbox.deleteSnapshot('ready')]).toEqual([true, false])

  box.ok('run', '--no-project', '--new', 'seed', 'sh', '-c', 'echo seeded > f')
  box.ok('checkpoint', '--no-project', '-w', 'seed', 'v1')
  expect(await (await Sandbox.create('seed:v1', { apiKey })).files.read('f')).toBe('seeded\n')
  await expect(Sandbox.create('seed:v1')).rejects.toThrow('there is no template')
  await expect(Sandbox.create('seed:v2', { apiKey })).rejects.toThrow('no checkpoint is named "v2"')
  box.ok('fsck')
})

test('a port is reached by its host name or by headers, and a private one only with its token', async () => {
  const box = new Playground()
  const { visit, greet, url } = await servingE2b(box)
  const [open, closed] = [await Sandbox.create(), await Sandbox.create({ network: { allowPublicTraffic: false } })]
  expect(JSON.parse((await visit(open.getHost(3000))).text)).toMatchObject({
    message: 'The sandbox is running but port is not open',
    port: 3000,
  })
  for (const each of [open, closed]) await each.commands.run(COUNTER, { background: true })
  expect([await greet(open.getHost(3000)), box.host(`curl -sS 'http://${open.getHost(3000)}'`)]).toEqual([
    'hit 1',
    'hit 2',
  ])
  const headers = { 'e2b-sandbox-id': open.sandboxId, 'e2b-sandbox-port': '3000' }
  expect(await (await fetch(`${url}/v1/daemon`, { headers })).text()).toBe('hit 3')
  expect((await visit(closed.getHost(3000))).status).toBe(403)
  expect(await greet(closed.getHost(3000), { 'e2b-traffic-access-token': closed.trafficAccessToken })).toBe('hit 1')
  expect((await visit(`3000-${open.sandboxId}.example.invalid`)).status).toBe(403)
  box.ok('token', 'revoke', '1')
  expect((await visit(open.getHost(3000))).status).toBe(403)
})

test('a key reaches only what its token does, and ends with it', async () => {
  const box = new Playground()
  const { token, url } = await servingE2b(box)
  const sandbox = await Sandbox.create()
  const { sandboxId } = sandbox
  const [stranger, viewer, colleague] = [token('--own'), token('--role', 'viewer'), token()].map((apiKey) => ({
    apiKey,
  }))
  await expect(Sandbox.create({ apiKey: 'wrong' })).rejects.toMatchObject({ name: 'AuthenticationError' })
  expect([await idsOf(stranger), await idsOf(viewer), await Sandbox.kill(sandboxId, stranger)]).toEqual([
    [],
    [sandboxId],
    false,
  ])
  for (const attempt of [Sandbox.connect, Sandbox.fork, Sandbox.pause, Sandbox.createSnapshot]) {
    await expect(attempt.call(Sandbox, sandboxId, stranger)).rejects.toMatchObject({ name: 'SandboxNotFoundError' })
    await expect(attempt.call(Sandbox, sandboxId, viewer)).rejects.toThrow('needs the role agent')
  }
  await expect(Sandbox.kill(sandboxId, colleague)).rejects.toThrow('403')
  await expect(Sandbox.setTimeout(sandboxId, 1, colleague)).rejects.toThrow('403')
  await expect(Sandbox.pause(sandboxId, colleague)).rejects.toThrow('403')
  await sandbox.pause()
  await Sandbox.connect(sandboxId, { ...colleague, timeoutMs: 1000 })
  await expect.poll(async () => (await sandbox.getInfo()).state).toBe('paused')
  await sandbox.connect()
  const { envdAccessToken } = await Sandbox.create(stranger)
  for (const secret of [envdAccessToken, '', stranger.apiKey]) {
    const headers = { 'e2b-sandbox-id': sandboxId, 'x-access-token': secret }
    expect((await fetch(`${url}/files?path=/etc/passwd`, { headers })).status).toBe(401)
  }
  const running = await sandbox.commands.run('sleep 1000', { background: true })
  box.ok('token', 'revoke', '1')
  await expect(running.wait()).rejects.toThrow()
  await expect(sandbox.files.read('/etc/passwd')).rejects.toMatchObject({ name: 'AuthenticationError' })
})

test('a sandbox can be kept off the network, and what is not supported is refused by name', async () => {
  const box = new Playground()
  await servingE2b(box)
  const sandbox = await Sandbox.create({ allowInternetAccess: false })
  expect(
    box.json('rule', 'explain', '--no-project', '-w', sandbox.sandboxId, '--host', 'example.invalid:443').rule,
  ).toBe('deny')
  const copy = await Sandbox.create((await sandbox.createSnapshot()).snapshotId)
  expect([(await copy.getInfo()).allowInternetAccess, await copy.kill()]).toEqual([false, true])
  const refused = {
    'network.rules': () => sandbox.updateNetwork({ rules: { 'a.example': [{ transform: { headers: { A: 'b' } } }] } }),
    'network.egressProxy': () => Sandbox.create({ network: { egressProxy: { address: 'proxy.invalid:1080' } } }),
    volumeMounts: () => Sandbox.create({ volumeMounts: { '/data': 'volume' } }),
    mcp: () => Sandbox.create({ mcp: {} }),
    '/volumes': () => Volume.list(),
  }
  for (const [what, attempt] of Object.entries(refused))
    await expect(attempt()).rejects.toThrow(new RegExp(`pawl does not support .*${what}`))
  expect(await idsOf()).toEqual([sandbox.sandboxId])
})

test('the example runs with nothing but the three variables', async () => {
  const box = new Playground()
  const { env } = await servingE2b(box)
  const printed = box.host(`node '${CHECKOUT}/examples/e2b/run.js'`, { env: { PATH: box.env.PATH, ...env } })
  expect(printed).toBe('parent: 10\nfork: 55\nafter a pause: 10\n')
})
