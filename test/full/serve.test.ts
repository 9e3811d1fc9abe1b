// The API on TCP: who is let in, and what they get.
import { expect, test } from 'vitest'
import { WebSocket } from 'ws'
import { connect } from '../../dist/index.js'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { gather, served, sh, shows } from '../support/sdk.ts'
import { certify } from '../support/servers.ts'

const forbidden = (call) => expect(call).rejects.toMatchObject({ code: 'forbidden' })

test('a scoped token supplies the project to the CLI, and each step names its identity', async () => {
  const box = new Playground(REPOSITORY, () => ({ SERVING: 'yes' }))
  box.ok('create', 'task')
  const { url, token } = await served(box)
  const remote = `cd /; export PAWL_URL=${url} PAWL_HOME=${box.root}/unused CLIENT=yes PAWL_TOKEN=${token('-w', 'task', '--name', 'bot')};`
  expect(
    box.host(`${remote} pawl run sh -c 'cat lib/alpha; echo "$SERVING/$CLIENT" | tee new'; pawl diff --json -- new`),
  ).toBe('alpha\nyes/\n[{"path":"new","kind":"added"}]\n')
  expect(box.host(`${remote} pawl apply 2>&1 || pawl status -w default 2>&1 || :`)).toMatch(
    /needs the role reviewer[\s\S]*reaches no workspace/,
  )
  expect(box.json('log', '-w', 'task')).toMatchObject([{ actor: 'bot#1', trigger: 'cli' }])
  box.host('test ! -e ../../unused')
  expect(box.host('PAWL_URL=nonsense pawl status 2>&1 || :')).toContain('correct PAWL_URL')
})

test('Host and Origin are checked, also for a WebSocket, and pages that were named may call', async () => {
  const box = new Playground()
  box.ok('term', 'open', 'shell', '--', 'sh')
  const { url, token } = await served(box, '--allow-origin', 'https://app.example', '--allow-host', 'api.example')
  const secret = token()
  const status = (header) =>
    box.host(
      `curl -s -o /dev/null -w '%{http_code}' -H 'Authorization: Bearer ${secret}' -H '${header}' ${url}/v1/daemon`,
    )
  const good = ['Host: localhost:1', 'Host: api.example', `Origin: ${url}`, 'Origin: https://app.example']
  const bad = [
    'Host: rebound.example',
    'Host: 127.0.0.1.example',
    'Host: x@127.0.0.1',
    'Host: a.localhost',
    'Origin: null',
    'Origin: http://127.0.0.1:1',
    'Origin: https://app.example.org',
  ]
  expect([...good, ...bad].map(status)).toEqual([...good.map(() => '200'), ...bad.map(() => '403')])
  expect(box.host(`curl -si -X OPTIONS -H 'Origin: https://app.example' ${url}/v1/daemon`)).toMatch(
    / 204 [\s\S]*allow-origin: https:\/\/app.example/,
  )
  const open = (origin) =>
    new Promise((resolve) => {
      const socket = new WebSocket(
        `${url}/v1/workspaces/1/terminals/shell/attach`,
        ['pawl-attach.1', `pawl-token.${secret}`],
        { origin },
      )
      socket.on('error', ({ message }) => resolve(message)).on('open', () => resolve(socket.protocol, socket.close()))
    })
  expect([await open('https://app.example'), await open('https://other.example')]).toEqual([
    'pawl-attach.1',
    'Unexpected server response: 403',
  ])
})

test('any address but loopback needs TLS, and serving outlasts a crash of the daemon but not its stop', async () => {
  const box = new Playground()
  expect(box.fails(1, 'serve', '--listen', '0.0.0.0:0')).toContain('needs TLS')
  box.fails(1, 'serve', '--listen', 'nonsense')
  certify(box, 'localhost')
  const { url, token, ended } = await served(
    box,
    '--listen',
    'localhost:0',
    '--cert',
    `${box.root}/cert.pem`,
    '--key',
    `${box.root}/key.pem`,
  )
  expect(url).toMatch(/^https:\/\/localhost:\d+$/)
  const script = `export PAWL_URL=${url} PAWL_TOKEN=${token('--role', 'admin')}; pawl attach $(pawl run -d cat lib/alpha) 2> /dev/null || :`
  expect(box.host(script)).toBe('alpha\n')
  await box.crash(box.json('daemon', 'status').pid)
  await expect.poll(() => box.host(script)).toBe('alpha\n')
  box.ok('daemon', 'stop')
  expect((await ended).status).toBe(0)
  expect(box.json('daemon', 'status').running).toBe(false)
})

test('a token hands out only narrower ones, is stored hashed, and ends at once with them and their connections', async () => {
  const box = new Playground()
  const [mine, other] = ['mine', 'other'].map((name) => box.json('create', name))
  const { url, as } = await served(box)
  const pawl = await as('-w', 'mine', '--ttl', '600')
  for (const wider of [{ role: 'reviewer' }, { workspaces: [other] }, { workspaces: [] }])
    await forbidden(pawl.tokens.create(wider))
  const child = await pawl.tokens.create({ role: 'viewer', ttlSeconds: null })
  expect(child).toMatchObject({ workspaces: [mine.id], expiresAt: box.json('token', 'ls')[0].expiresAt })
  box.host(`! grep -rqF -e '${child.token}' "$PAWL_HOME"/catalog.db*`)

  const ws = await pawl.workspaces.open()
  const [fork] = await ws.fork()
  await shows(await ws.terminals.open('shell', ['sh', '-c', 'echo ready; cat']), /ready/)
  const viewer = await connect({ url, token: child.token })
  expect((await viewer.workspaces.list()).map(({ name }) => name)).toEqual(['mine'])
  const seen = await viewer.workspaces.open()
  const typing = await seen.terminals.get('shell').attach()
  await typing.write('typed\r')
  expect(await gather(typing).ended).toMatchObject({ code: 'forbidden' })
  expect(await seen.files.read('lib/alpha')).toBe('alpha\n')
  await sh(ws, 'ln -s ~/.gitconfig link; echo >> link')
  await forbidden(seen.diff({ paths: ['../.gitconfig'] }))
  await expect(connect({ home: box.env.PAWL_HOME, token: child.token })).rejects.toThrow('needs a url')
  for (const path of ['link', '../.gitconfig']) await forbidden(seen.files.read(path))

  const events = gather(viewer.events())
  await expect.poll(() => events.seen).toHaveLength(1)
  await sh(fork, ':')
  const running = ws.exec(['sleep', '600']).catch((error) => error)
  await expect
    .poll(() => events.seen.map(({ type, workspace }) => `${type} ${workspace?.name}`))
    .toEqual(['ready undefined', 'step-started mine'])
  const watching = gather(await seen.terminals.get('shell').attach())
  await ws.triggers.add(['true'], { cron: '* * * * * *' })
  box.ok('token', 'revoke', '1')
  expect(await Promise.all([events.ended, running, watching.ended])).toMatchObject([
    { code: 'unavailable' },
    { code: 'unavailable' },
    { code: 'unauthorized' },
  ])
  await expect.poll(() => box.json('trigger', 'ls', '-w', 'mine')[0].problem).toContain('has ended')
  expect((await connect({ url, token: child.token }).catch((error) => error)).code).toBe('unauthorized')
})

test('a connection ends when its token expires', async () => {
  const box = new Playground()
  const pawl = await (await served(box)).as('--ttl', '3')
  expect(await gather(pawl.events()).ended).toMatchObject({ code: 'unavailable' })
})

test('a token below admin names no path of the host, and runs nothing there', async () => {
  const mint = 'secrets: { KEY: { command: "echo value$SLIPPED > ~/minted; echo v", hosts: [a.example] } }'
  const box = new Playground(`${REPOSITORY}; mkdir ~/private; echo '${mint}' > pawl.yaml`)
  box.ok('trust')
  box.inside('echo x > ~/outside')
  const pawl = await (await served(box)).as('--role', 'reviewer')
  const ws = await pawl.workspaces.open({ project: box.project })
  const project = `${box.home}/private`
  const calls = [
    () => pawl.workspaces.create({ project }),
    () => pawl.workspaces.create({ project: box.project }),
    () => pawl.workspaces.open({ project }),
    () => pawl.workspaces.list({ project }),
    () => pawl.rules.list({ project }),
    () => pawl.rules.trust({ project: box.project }),
    () => pawl.rules.set({ path: project, rule: 'share' }, { project: box.project }),
    () => pawl.workspaces.create({ policy: { files: { [project]: 'share' } } }),
    () => pawl.workspaces.create({ policy: { questions: { notify: 'touch ~/x' } } }),
    () => ws.fork({ policy: { network: { default: 'allow' } } }),
    () => ws.apply({ paths: [`${box.home}/outside`] }),
    () => ws.remove({ force: true }),
    () => ws.update({ ttlSeconds: 1 }),
  ]
  for (const call of calls) await forbidden(call())
  expect(await sh(ws, 'echo $SLIPPED', { env: { SLIPPED: 'in' } })).toBe('in\n')
  expect(box.host('cat ~/minted')).toBe('value\n')
})

test("a workspace with no project has an empty home, and none of the serving user's files or environment", async () => {
  const box = new Playground(
    `${REPOSITORY}; mkdir -p ~/.config/pawl; echo 'env: { pass: [PLAIN] }' > ~/.config/pawl/pawl.yaml`,
    () => ({ PLAIN: 'canary' }),
  )
  const { as } = await served(box)
  const [pawl, neighbour] = [await as('--own'), await as('--own')]
  const ws = await pawl.workspaces.create({ env: { GIVEN: 'yes' }, policy: { files: { locked: 'read-only' } } })
  expect(ws).toMatchObject({ project: null, directory: '/home/user' })
  expect(await sh(ws, 'pwd; ls -A ~ /tmp /home; echo $GIVEN')).toBe(
    '/home/user\n/home:\nuser\n\n/home/user:\n\n/tmp:\nyes\n',
  )
  expect(await sh(ws, 'env; cat /proc/[0-9]*/environ /run/pawl/about.json 2> /dev/null || :')).not.toMatch(
    new RegExp(`canary|${box.root}`),
  )
  expect(
    await sh(
      ws,
      `for path in /root '${box.root}' /var/lib /opt; do test ! -e $path; done; cat /etc/shadow 2> /dev/null || :`,
    ),
  ).toBe('')
  await sh(ws, 'mkdir locked; echo home > file; echo tmp > /tmp/file; pawl checkpoint made')
  expect((await ws.exec(['touch', 'locked/x', '/usr/x'])).stderr.match(/Read-only/g)).toHaveLength(2)

  const copy = await pawl.workspaces.create({ from: { workspace: ws, checkpoint: 'made' }, labels: { kind: 'copy' } })
  await sh(copy, 'echo more >> /tmp/file')
  await ws.merge(copy)
  await ws.stop()
  box.ok('gc')
  expect(await sh(ws, 'cat file /tmp/file')).toBe('home\ntmp\nmore\n')
  await ws.restore(0)
  expect(await sh(ws, 'find ~ /tmp -mindepth 1')).toBe('')
  await expect(ws.sync()).rejects.toThrow('has no project')
  expect(await pawl.workspaces.list({ labels: { kind: 'copy' } })).toMatchObject([{ id: copy.id }])
  expect(await neighbour.workspaces.list()).toEqual([])
  await forbidden(neighbour.workspaces.get(ws.id))
  expect(box.json('ls', '--no-project')).toHaveLength(2)
  await copy.remove({ force: true })
  expect(box.json('fsck').problems).toEqual([])
})

test('what is past a limit is refused before it is sent', async () => {
  const box = new Playground()
  box.ok('status')
  const { url, token, as } = await served(box)
  const claim = (method, path, bytes) =>
    box.host(
      `curl -s -m 20 -X ${method} -H 'Authorization: Bearer ${token()}' -H 'Content-Length: ${bytes}' -d x '${url}/v1/workspaces/1/${path}'`,
    )
  expect(claim('POST', 'log', 2 ** 24)).toContain('"too-large"')
  expect(claim('PUT', 'files/content?path=x', 2 ** 40)).toContain('can have 16 GiB')
  const ws = await (await as()).workspaces.get(1)
  await expect(ws.files.write('a/'.repeat(300), '')).rejects.toMatchObject({ code: 'limit' })
  await ws.files.write(`${'a/'.repeat(200)}deep`, 'x')
  for (let n = 0; n < 128; n++) await ws.terminals.open(`t${n}`, ['cat'])
  await expect(ws.terminals.open('one-more', ['cat'])).rejects.toMatchObject({ code: 'limit' })
})

test('a request that offers HTTP/2 keeps its body', async () => {
  const box = new Playground()
  box.inside('echo x > x')
  const { url, token } = await served(box)
  const curl = `curl -sf --http2 -H 'Authorization: Bearer ${token('--role', 'reviewer')}' ${url}/v1/workspaces/1`
  box.host(`${curl}/apply -d '{"dryRun":true}'; test ! -e x; ${curl}/files/content?path=y -X PUT -d sent`)
  expect(box.host(`${curl}/files/content?path=y`)).toBe('sent')
})
