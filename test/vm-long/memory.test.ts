// What a virtual machine has in memory, through forks, checkpoints and hibernation.

import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { DENIED, Playground } from '../support/playground.ts'
import { connected, sh, shows } from '../support/sdk.ts'
import { certify, serve } from '../support/servers.ts'
import { thinkingShell, typed, vmPlayground, wrapQemu } from '../support/vm.ts'

const COUNTER = `import http.server as h, itertools
hits = itertools.count(1)
class Counter(h.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(b'hit %d\\n' % next(hits))
server = h.HTTPServer(('127.0.0.1', 3000), Counter); print('up', flush=True); server.serve_forever()`

const patiently = (terminal, pattern) =>
  expect.poll(async () => (await terminal.screen()).text, { timeout: 90_000 }).toMatch(pattern)

test('a Python REPL, an HTTP server and Redis are forked in two, and diverge', async () => {
  const box = vmPlayground()
  const parent = await (await connected(box)).workspaces.create({ project: box.project })
  const repl = await parent.terminals.open('repl', ['python3', '-q'], { env: { PYTHON_BASIC_REPL: '1' } })
  await patiently(await parent.terminals.open('web', ['python3', '-c', COUNTER]), /up/)
  await sh(
    parent,
    `redis-server --daemonize yes --save ''; until redis-cli set n 10; do sleep 0.2; done; curl -s localhost:3000`,
  )
  await repl.send('seen = ["parent"]; print(seen)')
  await patiently(repl, /\['parent'\]/)

  const [a, b] = await parent.fork({ count: 2 })
  expect(a.preserved).toMatchObject({ processes: true, terminals: true })
  const drawn = await Promise.all([a, b].map((each) => sh(each, 'od -An -N16 -tx1 /dev/urandom')))
  expect(drawn[0]).not.toBe(drawn[1])
  expect(await sh(a, 'redis-cli incrby n 1; curl -s localhost:3000 localhost:3000')).toBe('11\nhit 2\nhit 3\n')
  expect(await sh(b, 'redis-cli incrby n 5; curl -s localhost:3000')).toBe('15\nhit 2\n')
  expect(await sh(parent, 'redis-cli get n; curl -s localhost:3000')).toBe('10\nhit 2\n')
  for (const [fork, name] of [
    [a, 'a'],
    [b, 'b'],
  ]) {
    const own = fork.terminals.get('repl')
    await own.send(`seen.append("${name}"); open("mine", "w").write("${name}"); print(seen)`)
    await patiently(own, new RegExp(`\\['parent'\\][\\s\\S]*\\['parent', '${name}'\\]`))
    expect(await fork.files.read('mine')).toBe(name)
  }
  expect((await parent.status()).changes.filter(({ path }) => path === 'mine')).toEqual([])

  // What came along has steps in the fork's own log, and answers for its writes there.
  const log = await a.log()
  expect(
    log
      .filter(({ kind, trigger }) => kind === 'run' && trigger === 'fork')
      .map(({ step, terminal, endedAt }) => [step, terminal, !endedAt]),
  ).toEqual([
    [1, 'repl', true],
    [2, 'web', true],
    [3, undefined, false],
  ])
  const writer = log.find(({ changes }) => changes.some(({ path }) => path === 'mine'))
  expect(writer.parent ?? writer.step).toBe(1)
  await a.kill(3)
  expect((await a.exec(['redis-cli', 'ping'])).exitCode).toBe(1)
  expect(await sh(b, 'redis-cli ping')).toBe('PONG\n')
})

test('ten rounds of hibernation each leave no process, and keep a write and what is in memory', async () => {
  const box = vmPlayground()
  const ws = await (await connected(box)).workspaces.create({ project: box.project })
  const shell = await ws.terminals.open('shell', ['sh'])
  await shell.send('n=0; exec 3>> held')
  for (let round = 1; round <= 10; round++) {
    await shell.send('n=$((n + 1)); echo $n >&3; echo $n >> /srv/outside; echo $n >> /dev/shm/volatile; echo round-$n')
    await shows(shell, `round-${round}`)
    expect(await ws.pause()).toMatchObject({ state: 'paused', preserved: { processes: true, reboot: true } })
    expect((await shell.screen()).text).toContain(`round-${round}`)
    expect(box.supervisors()).toEqual([])
  }
  const numbers = box.host('seq 10')
  expect(await sh(ws, 'cat held /srv/outside /dev/shm/volatile')).toBe(numbers.repeat(3))
  await ws.stop()
  expect(await sh(ws, 'cat held /srv/outside')).toBe(numbers.repeat(2))
})

test('a command in the foreground goes on for its client after a hibernation', async () => {
  const box = vmPlayground()
  box.inside('echo earlier')
  const step = await box.pausedStep('x=kept', 'echo $x')
  box.ok('pause')
  expect(box.ok('attach', '1', '--offset', '0')).toBe('earlier\n')
  expect(box.supervisors()).toEqual([])
  box.ok('resume')
  expect(await step.finish()).toBe('kept\n')
})

test('it wakes after a reboot of the host and the loss of the cache, with the right time', async () => {
  const box = vmPlayground({ ownCache: true })
  await thinkingShell(box)
  box.ok('daemon', 'stop')
  expect(box.supervisors()).toEqual([])
  box.host(`rm -r "$XDG_CACHE_HOME" "$PAWL_HOME"/deltas/*; echo ${randomUUID()} > '${box.root}/boot'`)
  const reboot = `mount -n --bind '${box.root}/boot' /proc/sys/kernel/random/boot_id; exec pawl daemon start`
  expect(box.exec('unshare', ['-Urm', 'sh', '-ec', reboot]).status).toBe(0)
  expect(box.json('status').state).toBe('paused')
  await typed(box, 'default', 'shell', 'echo got-$x', /got-40/)
  const earliest = Math.floor(Date.now() / 1000) - 1
  expect(Number(box.inside('date +%s'))).toBeGreaterThanOrEqual(earliest)
})

test("restore brings back a debugger at its breakpoint, keeps the log, the ledger and the host's edits, and can be taken back", async () => {
  const box = vmPlayground()
  box.ok(
    'term',
    'open',
    'gdb',
    '--',
    'gdb',
    '-q',
    '-nx',
    '-ex',
    'catch syscall write',
    '-ex',
    'run',
    '--args',
    '/bin/echo',
    'written',
  )
  await typed(box, 'default', 'gdb', 'set $n = 40', /Catchpoint 1 \(call/)
  await typed(box, 'default', 'gdb', 'print $n', /= 40/)
  expect(box.json('checkpoint', 'stopped')).toMatchObject({
    preserved: { processes: true },
    pausedMs: expect.any(Number),
  })
  await typed(box, 'default', 'gdb', 'print $n = 7', /= 7/)
  box.ok('once', 'mail', '--', 'sh', '-c', 'echo sent >> outbox')
  box.host('echo host > lib/alpha')
  box.inside('echo later > lib/beta')
  const before = box.json('log')

  const { stderr } = box.pawl('restore', 'stopped')
  expect(stderr).toContain('brought back files and memory')
  await typed(box, 'default', 'gdb', 'print $n + 1', /= 41/)
  await typed(box, 'default', 'gdb', 'continue', /written\n[\s\S]*returned from syscall/)
  expect(box.inside('cat lib/alpha lib/beta; ls outbox 2> /dev/null || :')).toBe('host\nbeta\n')
  expect(
    box
      .json('log')
      .slice(0, before.length)
      .map(({ startedAt }) => startedAt),
  ).toEqual(before.map(({ startedAt }) => startedAt))
  expect(box.json('once', '--list')).toMatchObject([{ key: 'mail', status: 'done' }])

  box.ok('gc')
  const [, kept] = /kept in checkpoint (\d+)/.exec(stderr)
  expect(box.pawl('undo').stderr).toMatch(new RegExp(`only files[\\s\\S]*pawl restore ${kept}`))
  box.ok('restore', kept)
  await typed(box, 'default', 'gdb', 'print $n + 1', /= 8/)
  expect(box.pawl('restore', 'stopped', '--files').stderr).toContain('brought back files only')
  await typed(box, 'default', 'gdb', 'print $n + 2', /= 9/)
  expect(box.json('fsck').problems).toEqual([])
})

test('a fork at a name has its memory, at any other checkpoint its files, and pages are stored once', async () => {
  const box = vmPlayground()
  const stored = () => Number(box.host('cat "$PAWL_HOME"/packs/* | wc -c'))
  await thinkingShell(box)
  box.inside('echo early > /etc/outside; rm /etc/issue; echo early > lib/alpha')
  box.ok('checkpoint', 'first')
  const whole = stored()
  box.ok('checkpoint', 'second')
  expect(stored() - whole).toBeLessThan(whole / 20)
  await typed(box, 'default', 'shell', 'x=0; echo late > lib/alpha; echo now-$x', /now-0/)

  expect(box.json('fork', 'named', '--at', 'first')).toMatchObject([{ preserved: { processes: true } }])
  await typed(box, 'named', 'shell', 'echo $(cat lib/alpha)-$x', /early-40/)
  expect(box.json('fork', 'plain', '--at', '2')).toMatchObject([{ preserved: { processes: false } }])
  expect(box.inside('cat lib/alpha /etc/outside; test ! -e /etc/issue', '-w', 'plain')).toBe('early\nearly\n')
  expect(box.json('show', '-w', 'plain').changes).toEqual([])
})

test('memory that this host cannot resume is refused with the reason, and its files open', async () => {
  const box = vmPlayground()
  await thinkingShell(box)
  box.inside('echo kept > file')
  const { step } = box.json('checkpoint', 'ready')
  expect(box.json('show', String(step)).memory).toEqual({
    qemu: expect.stringMatching(/^\d+\.\d+$/),
    machine: expect.any(String),
    cpu: expect.any(String),
    accelerator: expect.stringMatching(/kvm|tcg/),
    protocol: expect.any(Number),
  })
  box.inside('echo later > file')
  box.ok('pause')
  const unwrap = wrapQemu(box, '[ "$1" != --version ] || { echo QEMU emulator version 99.1.0; exit; }')
  expect(box.fails(1, 'restore', 'ready')).toMatch(/needs QEMU [\d.]+, and here it is 99.1[\s\S]*restore ready --files/)
  expect(box.fails(1, 'fork', 'copy', '--at', 'ready')).toContain('--files')
  expect(box.fails(125, 'run', 'true')).toMatch(/cannot wake[\s\S]*99.1[\s\S]*pawl stop/)
  expect(box.ok('diff')).toContain('+later')
  box.ok('fork', 'copy', '--at', 'ready', '--files')
  expect(box.ok('diff', '-w', 'copy')).toContain('+kept')
  box.ok('fork', 'second')
  box.ok('stop')
  box.ok('restore', 'ready', '--files')
  unwrap()
  expect(box.inside('cat file')).toBe('kept\n')
  expect(box.inside('cat file', '-w', 'second')).toBe('later\n')
})

test('a fork has its own identity and credentials, and neither repeats a side effect nor goes on with whoever asked for it', async () => {
  const box = vmPlayground()
  certify(box, 'localhost')
  const port = await serve(
    box,
    'server = https.createServer(tls(), (request, reply) => { note(request.headers.authorization); reply.end("ok") })',
  )
  box.host(`cat >> pawl.yaml << 'END'
network: { allow: [localhost] }
secrets: { TOKEN: { command: echo x >> ~/minted; echo value-$(wc -l < ~/minted), hosts: ["localhost:${port}"] } }
END`)
  box.ok('trust')
  box.ok('term', 'open', 'shell', '--', 'sh')
  const call = (workspace, mark) =>
    typed(
      box,
      workspace,
      'shell',
      `echo ${mark}-$(curl -sS -H "Authorization: $TOKEN" https://localhost:${port})`,
      `${mark}-ok`,
    )
  await call('default', 'first')
  const effect = box.start(box.bin, ['once', 'mail', '--', 'sh', '-c', 'echo begun; exec sleep 600'])
  await effect.until('begun')
  box.ok('run', '--detach', '--unattended', '--', 'sleep', '601')
  box.inside('pawl fork kid; echo after > asker')

  await call('kid', 'second')
  await call('default', 'third')
  const [first, second, third] = box.host(`cat '${box.root}/seen'`).trim().split('\n')
  expect([first, third]).toEqual(['value-1', 'value-1'])
  expect(second).toMatch(/^value-[2-9]/)
  await typed(box, 'kid', 'shell', 'pawl status --json | grep workspace', /"workspace": ?"kid"/)
  const commands = box.json('ps', '-w', 'kid').map(({ command }) => command.join(' '))
  expect(commands.filter((command) => /^sleep|pawl fork/.test(command))).toEqual(['sleep 601'])
  expect(box.pending('-w', 'kid')).not.toContain('added asker')
  const [own, inherited] = ['default', 'kid'].map(
    (name) => box.json('log', '-w', name).find(({ agent }) => agent).session,
  )
  expect(inherited).not.toBe(own)
})

test('a fork that is used while its siblings still start has the memory of its parent', async () => {
  const box = vmPlayground()
  const pawl = await connected(box)
  const parent = await pawl.workspaces.create({ project: box.project })
  await sh(parent, 'echo remembered > /dev/shm/note')
  const events = pawl.events()
  await events.next()
  const forking = parent.fork({ name: 'try', count: 5 })
  for await (const { type, workspace } of events) {
    if (type !== 'created' || workspace.name !== 'try-5') continue
    expect(await sh(await pawl.workspaces.get(workspace.id), 'cat /dev/shm/note')).toBe('remembered\n')
    break
  }
  expect(await forking).toHaveLength(5)
})

test('an export takes memory and its image to a machine that has neither, where the project lies elsewhere', async () => {
  const from = vmPlayground({ setup: 'echo A=1 > .env' })
  const to = new Playground('true', (root) => ({ XDG_CACHE_HOME: join(root, 'cache'), PAWL_ACCELERATOR: 'tcg' }))
  const file = join(from.root, 'lab.pawl')
  from.inside('echo pending > lib/alpha; echo installed > /usr/local/thing')
  await thinkingShell(from)
  const { memory, leftBehind } = from.json('export', file)
  expect(leftBehind).toEqual({ closed: ['.env'], lost: [], outside: 0 })
  expect(to.pawl('import', file, '--as', 'lab').stderr).toContain(`pawl restore -w lab ${memory[0]}`)
  expect(to.supervisors()).toEqual([])
  expect(to.json('restore', '-w', 'lab', String(memory[0])).preserved.processes).toBe(true)
  await typed(
    to,
    'lab',
    'shell',
    'cat lib/alpha /usr/local/thing; echo $((x + 2)) | tee answer',
    /pending\s+installed\s+42/,
  )
  expect(to.inside('cat answer; echo new > lib/beta', '-w', 'lab')).toBe('42\n')
  expect(to.json('show', '-w', 'lab').effects).toContainEqual(
    expect.objectContaining({ op: 'write', path: 'lib/beta' }),
  )
  to.ok('undo', '-w', 'lab')
  to.ok('rule', 'deny', 'numbers')
  to.refuses('cat numbers', DENIED, '-w', 'lab')
  to.ok('fork', '-w', 'lab', 'copy')
  await typed(to, 'copy', 'shell', 'echo $(cat lib/beta)-$x', /beta-40/)
  expect(to.ok('show', '-w', 'copy', '1', '--cast')).toContain('beta-40')
  to.ok('fsck')

  from.ok('rule', 'deny', 'lib/alpha')
  expect(from.json('export', file)).toMatchObject({
    memory: [],
    leftBehind: { memory: expect.stringContaining('may hold') },
  })
  from.ok('import', file, '--as', 'files')
  expect(from.inside('cat /usr/local/thing', '-w', 'files')).toBe('installed\n')
})
