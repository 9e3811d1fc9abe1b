import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Sandbox } from 'e2b'
import { expect, test, vi } from 'vitest'
import { out, servingE2b } from '../support/e2b.ts'
import { CHECKOUT, Playground } from '../support/playground.ts'
import { ownNetwork, serve } from '../support/servers.ts'

test("a file's metadata follows it through edits, renames, forks and snapshots, and ends with it", async () => {
  const box = new Playground()
  const { env } = await servingE2b(box)
  const sandbox = await Sandbox.create()
  const { files } = sandbox
  const metadata = { author: 'ada', purpose: 'a "b" c' }
  const of = async (path, where = sandbox) => (await where.files.getInfo(path)).metadata
  expect(await files.write('d/a', 'one', { metadata })).toMatchObject({ metadata })
  const batch = ['b', 'c', 'e'].map((path) => ({ path, data: path }))
  await files.write(batch, { metadata: { of: 'batch' }, useOctetStream: true })
  await out(sandbox, 'echo more >> d/a; ln -s d link; cp b copy')
  expect([await of('link/a'), await of('copy')]).toEqual([metadata, undefined])
  await files.rename('d', 'moved')
  expect(await files.list('moved')).toMatchObject([{ name: 'a', metadata }])
  const [fork] = await sandbox.fork()
  const { snapshotId } = await sandbox.createSnapshot()

  await out(sandbox, 'mv moved/a b; rm c')
  await out(sandbox, 'echo c > c')
  await files.write('e', 'without')
  box.ok('daemon', 'stop')
  await servingE2b(box)
  vi.stubEnv('E2B_API_KEY', env.E2B_API_KEY)
  const again = await Sandbox.connect(sandbox.sandboxId)
  expect([await of('b', again), await of('c', again), await of('e', again)]).toEqual([metadata, undefined, undefined])
  for (const copy of [await Sandbox.connect(fork.sandboxId), await Sandbox.create(snapshotId)])
    expect([await of('moved/a', copy), await of('b', copy)]).toEqual([metadata, { of: 'batch' }])
  await expect(again.files.write('b', 'lost', { metadata: { big: 'x'.repeat(5000) } })).rejects.toThrow('can have 4')
  expect(await again.files.read('b')).toBe('onemore\n')
})

test('the network options narrow what the rules allow, can be replaced and open nothing, and a template brings its secret', async () => {
  const box = new Playground()
  await ownNetwork(box, { 'a.example': '203.0.113.1', 'b.example': '198.51.100.1', 'private.example': '10.1.1.1' })
  for (const port of [80, 8080])
    await serve(box, 'server = http.createServer(({ headers }, answer) => (note(headers.key), answer.end()))', {
      host: '0.0.0.0',
      port,
    })
  const { env, url, token } = await servingE2b(box)
  box.ok('tenant', 'create', 'acme')
  const admin = token('--tenant', 'acme', '--role', 'admin')
  // Only a program in the playground's network can reach its server.
  writeFileSync(
    join(box.root, 'program.cjs'),
    `const { Sandbox, ALL_TRAFFIC } = require('${CHECKOUT}/node_modules/e2b')
    const hosts = 'a.example 198.51.100.1 b.example a.example:8080 private.example 10.1.1.1'
    const probe = 'for host in ' + hosts + '; do (curl -s -m 2 $host && echo $host) & done | sort | xargs'
    const show = async (sandbox) => console.log('open:', (await sandbox.commands.run(probe)).stdout.trim())
    async function main() {
      const sandbox = await Sandbox.create({ network: { allowOut: ['a.example'], denyOut: [ALL_TRAFFIC] } })
      await show(sandbox)
      await show((await sandbox.fork())[0])
      for (const network of [
        { denyOut: ['203.0.113.0/24'] },
        { allowOut: ['203.0.113.0/24', '10.0.0.0/8', 'private.example'], allowInternetAccess: false },
        { allowInternetAccess: false },
        {},
      ])
        await sandbox.updateNetwork(network).then(() => show(sandbox))

      const pawl = await (await import('${CHECKOUT}/dist/index.js')).connect({ url: '${url}', token: '${admin}' })
      await pawl.secrets.set('KEY', 'the-real-key', { hosts: ['a.example:80'] })
      const workspace = await pawl.workspaces.create({ project: null, policy: { secrets: ['KEY'] }, start: false })
      await pawl.templates.save('keyed', { workspace })
      await pawl.close()
      const keyed = await Sandbox.create('keyed', { apiKey: '${admin}' })
      console.log((await keyed.commands.run('curl -s -H "key: $KEY" a.example; printf %.16s $KEY')).stdout)
    }
    main()`,
  )
  expect(box.host(`node '${box.root}/program.cjs'`, { env: { PATH: box.env.PATH, ...env } }).split('\n')).toEqual([
    'open: a.example',
    'open: a.example',
    'open: 198.51.100.1 b.example',
    'open: a.example',
    'open: ',
    'open: 198.51.100.1 a.example b.example',
    'pawl_placeholder',
    '',
  ])
  expect(box.host(`tail -n 1 '${box.root}/seen'`)).toBe('the-real-key\n')
})

test('the network options are checked and reported, and a request can get another Host or TLS', async () => {
  const { greet, visit, token } = await servingE2b(new Playground())
  const network = { allowOut: ['*.a.example'], denyOut: ['0.0.0.0/0'], maskRequestHost: `inner.example:\${PORT}` }
  const httpsPorts = [3443, 3001]
  const sandbox = await Sandbox.create({ network: { ...network, httpsPorts, rules: { 'b.a.example': [] } } })
  await expect(sandbox.updateNetwork({ denyOut: ['a.example'] })).rejects.toThrow('takes an address or a CIDR range')
  await expect(sandbox.updateNetwork({ allowOut: ['10.0.0.0/33'] })).rejects.toThrow('400')
  await expect(Sandbox.updateNetwork(sandbox.sandboxId, {}, { apiKey: token() })).rejects.toThrow('403')
  expect((await sandbox.getInfo()).network).toMatchObject({ ...network, httpsPorts })
  const echo = "require('http').createServer((asked, answer) => answer.end(asked.rawHeaders.join(' '))).listen(3000)"
  await sandbox.commands.run(`/run/pawl/node -e "${echo}"`, { background: true })
  expect(await greet(sandbox.getHost(3000), { 'X-Own': 'a' })).toContain('Host inner.example:3000 X-Own a')

  await out(sandbox, 'openssl req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout key -out cert')
  const servers = `const [key, cert] = ['key', 'cert'].map((name) => fs.readFileSync(name))
    http.createServer((_, answer) => answer.end()).listen(3001)
    https.createServer({ key, cert }, (_, answer) => answer.end('x'.repeat(3e6))).listen(3443)`
  await sandbox.commands.run(`/run/pawl/node -e "${servers}"`, { background: true })
  expect((await greet(sandbox.getHost(3443))).length).toBe(3e6)
  expect(await visit(sandbox.getHost(3001))).toEqual({ status: 502, text: expect.stringContaining('no HTTPS answer') })
})

test("metrics show a sandbox's own CPU, memory and files", async () => {
  await servingE2b(new Playground())
  const [sandbox, idle] = [await Sandbox.create(), await Sandbox.create()]
  await out(sandbox, 'head -c 3000000 /dev/zero > zeros')
  await sandbox.commands.run(`python3 -c 'held = b"x" * 100_000_000\nwhile True: pass'`, { background: true })
  const latest = async (each) => (await each.getMetrics()).at(-1)
  await expect.poll(() => latest(sandbox)).toSatisfy((sample) => sample.memUsed > 1e8 && sample.cpuUsedPct > 0)
  const { cpuCount, memoryMB } = await sandbox.getInfo()
  const sample = await latest(sandbox)
  expect([sample.cpuCount, Math.round(sample.memTotal / 2 ** 20), sample.diskUsed]).toEqual([cpuCount, memoryMB, 3e6])
  expect(sample.diskTotal).toBeGreaterThan(3e6)
  expect(await latest(idle)).toSatisfy((own) => own.memUsed < 1e8 && own.diskUsed === 0)
  expect(await sandbox.getMetrics({ start: new Date(1000), end: new Date(Date.now() - 600_000) })).toEqual([])
  await sandbox.pause()
  expect([(await sandbox.getMetrics()).length > 0, (await sandbox.getInfo()).state]).toEqual([true, 'paused'])
})

test("two tenants' keys share no sandbox and no snapshot", async () => {
  const box = new Playground()
  const { token } = await servingE2b(box)
  const [ours, theirs] = ['ours', 'theirs'].map((tenant) => {
    box.ok('tenant', 'create', tenant)
    return { apiKey: token('--tenant', tenant) }
  })
  const sandbox = await Sandbox.create({ ...ours, metadata: { a: 'b' } })
  await sandbox.files.write('f', 'ours')
  const { snapshotId } = await sandbox.createSnapshot({ name: 'ready' })
  expect([await Sandbox.list(theirs).nextItems(), await Sandbox.listSnapshots(theirs).nextItems()]).toEqual([[], []])
  const attempts = [
    ...['connect', 'getInfo', 'getMetrics', 'pause', 'fork', 'createSnapshot', 'kill'].map(
      (verb) => (id) => Sandbox[verb](id, theirs),
    ),
    (id) => Sandbox.setTimeout(id, 1, theirs),
    (id) => Sandbox.updateNetwork(id, {}, theirs),
  ]
  const answer = (attempt, id) => attempt(id).catch((error) => `${error.name} ${error.message.replaceAll(id, 'ID')}`)
  for (const attempt of attempts)
    expect(await answer(attempt, sandbox.sandboxId)).toBe(await answer(attempt, `s${'0'.repeat(24)}`))
  for (const template of [snapshotId, 'ready', `${snapshotId}:snapshot`]) {
    await expect(Sandbox.create(template, theirs)).rejects.toThrow('there is no template')
    expect(await Sandbox.deleteSnapshot(template, theirs)).toBe(false)
  }
  await (await Sandbox.create(theirs)).createSnapshot({ name: 'ready' })
  expect(await (await Sandbox.create('ready', ours)).files.read('f')).toBe('ours')
})
