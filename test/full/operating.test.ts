// What a server's operator relies on: health, metrics, the access and audit logs, upgrades and always-on services.
import { createHmac } from 'node:crypto'
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { DatabaseSync } from '@photostructure/sqlite'
import { Sandbox } from 'e2b'
import { expect, test } from 'vitest'

import { servingE2b } from '../support/e2b.ts'
import { CHECKOUT, isAlive, Playground, REPOSITORY } from '../support/playground.ts'
import { COUNTER, served } from '../support/sdk.ts'

const ALWAYS_ON = { idleTimeoutSeconds: null, services: { web: { run: 'node counter.cjs', port: 3000 } } }

function withService() {
  const box = new Playground(REPOSITORY)
  writeFileSync(join(box.project, 'counter.cjs'), COUNTER)
  writeFileSync(join(box.project, 'pawl.yaml'), JSON.stringify(ALWAYS_ON))
  box.ok('trust')
  return box
}

function curl(box, url, flags = '') {
  return box.host(`curl -s --cacert "$PAWL_HOME/previews-ca.pem" -w ' %{http_code}' ${flags} '${url}' || echo failed`)
}

test('/healthz answers a load balancer, and tells when the store cannot be written or the daemon is stopping', async () => {
  const box = new Playground()
  const { url } = await served(box)
  const health = () => box.host(`curl -s -w '%{http_code}' -H 'Host: 10.1.2.3:80' ${url}/healthz`)
  expect(health()).toBe('ok\n200')
  expect(box.host(`curl -s -o /dev/null -w '%{http_code}' -H 'Host: 10.1.2.3' ${url}/v1/openapi.json`)).toBe('403')

  const scratch = join(box.env.PAWL_HOME, 'tmp')
  renameSync(scratch, `${scratch}.aside`)
  await expect.poll(health).toBe('the store cannot be written\n503')
  renameSync(`${scratch}.aside`, scratch)
  await expect.poll(health).toBe('ok\n200')

  // A supervisor that does not answer holds the stop up.
  box.ok('run', '-d', 'sleep', '600')
  const [supervisor] = box.supervisors()
  process.kill(supervisor, 'SIGSTOP')
  const stopping = box.start(box.bin, ['daemon', 'stop'])
  await expect.poll(health).toBe('the daemon is stopping\n503')
  process.kill(supervisor, 'SIGCONT')
  await stopping.ended
})

test('the logs and the metrics tell of every kind of request, and hold nothing that is secret', async () => {
  const box = withService()
  const { url, token, env } = await servingE2b(box)
  for (const name of ['acme', 'zeta']) box.ok('tenant', 'create', name)
  const [operator, acme, zeta] = [['admin'], ['admin', '--tenant', 'acme'], ['viewer', '--tenant', 'zeta']].map(
    (flags) => token('--name', 'ci', '--role', ...flags),
  )
  const call = (key, method, path, body) =>
    fetch(url + path, { method, headers: { authorization: `Bearer ${key}` }, body: body && JSON.stringify(body) })
  const as = (key, ...args) =>
    box.exec(box.bin, args, { env: { ...box.env, PAWL_URL: url, PAWL_TOKEN: key }, input: 'hush-value' })

  expect(as(acme, 'create', 'job').status).toBe(0)
  const [{ id }] = JSON.parse(as(acme, 'ls', '--json').stdout)
  expect(as(acme, 'run', '-w', 'job', '--', 'echo', 'hush-argument').status).toBe(0)
  expect(as(acme, 'secret', 'set', 'KEY', '--host', 'api.example.invalid').status).toBe(0)
  expect((await call(acme, 'PUT', `/v1/workspaces/${id}/files/content?path=hush-name`, 'hush-content')).ok).toBe(true)
  expect((await call(acme, 'DELETE', `/v1/tokens/${zeta}`)).status).toBe(404)
  expect((await call(zeta, 'GET', `/v1/workspaces/${id}/status`)).status).toBe(404)
  expect((await call(zeta, 'POST', '/v1/workspaces', {})).status).toBe(403)
  expect((await call('hush-token', 'GET', '/v1/%0A{"actor":"hush-forged"}')).status).toBe(401)
  const sandbox = await Sandbox.create()
  await sandbox.files.write('a', 'hush-e2b')
  const link = box.ok('preview', '3000').trim()
  expect([curl(box, link), curl(box, `${link}x`).slice(-3)]).toEqual(['hit 1 200', '401'])
  const hook = box.json('trigger', 'add', '--webhook', '--', 'true')
  const signature = createHmac('sha256', hook.secret).update('hush-body').digest('hex')
  const deliver = (given) => curl(box, hook.url, `-d hush-body -H 'x-hub-signature-256: sha256=${given}'`).slice(-3)
  expect([deliver(signature), deliver('00')]).toEqual(['202', '401'])

  expect((await call(zeta, 'POST', '/v1/workspaces', {})).status).toBe(403)
  for (const path of ['/v1/sign-in', '/v1/ticket', '/v1/hooks/1']) await call('', 'POST', path, { code: 'hush' })
  for (const path of ['/metrics', '/v1/audit'])
    expect([(await fetch(url + path)).status, (await call(acme, 'GET', path)).status]).toEqual([401, 403])
  const metrics = await (await call(operator, 'GET', '/metrics')).text()
  for (const line of metrics.split('\n').filter(Boolean)) expect(line).toMatch(/^(# (HELP|TYPE) )?pawl_/)
  expect(metrics).toContain('pawl_http_requests_total{protocol="api",route="POST /workspaces",status="4xx"} 2\n')
  expect(metrics).toContain('pawl_workspaces{state="running"} 3\n')
  expect(metrics).toContain('pawl_workspaces_created_total 3\n')
  expect(metrics).not.toMatch(/acme|zeta|job/)

  const access = readFileSync(join(box.env.PAWL_HOME, 'run/access.log'), 'utf8')
  const lines = access.trim().split('\n').map(JSON.parse)
  for (const wanted of [
    { protocol: 'api', route: '/workspaces/:workspace/run', status: 101, tenant: 'acme', workspace: id },
    { protocol: 'api', status: 401, error: 'unauthorized', address: '127.0.0.1' },
    { protocol: 'e2b', method: 'POST', route: '/files', status: 200 },
    { protocol: 'preview', port: 3000, status: 200, tenant: 'local' },
    { protocol: 'preview', port: 3000, status: 401 },
    { protocol: 'webhook', status: 202, tenant: 'local' },
    { protocol: 'probe', route: '/metrics', status: 200 },
  ])
    expect(lines).toContainEqual(expect.objectContaining(wanted))

  // Reading the log writes the counts of repeated refusals.
  box.ok('audit')
  await box.crash(box.json('daemon', 'status').pid)
  const told = (...flags) =>
    box
      .json('audit', ...flags)
      .map(
        ({ actor, action, outcome }) => `${actor?.replace(/^[^#]*$/, 'me').replace(/#\d+$/, '')} ${action} ${outcome}`,
      )
  expect(told('--tenant', 'acme')).toEqual([
    'me POST /tenants ok',
    'me POST /tokens ok',
    'ci POST /workspaces ok',
    'ci GET /workspaces/:workspace/run ok',
    'ci PUT /secrets/:name ok',
    'ci PUT /workspaces/:workspace/files/content ok',
    'ci DELETE /tokens/:token not-found',
    'ci GET /metrics forbidden',
    'ci GET /audit forbidden',
  ])
  expect(told('--tenant', 'zeta', '--limit', '2')).toEqual([
    'ci GET /workspaces/:workspace/status not-found',
    'ci POST /workspaces forbidden',
  ])
  expect(told()).toEqual(
    expect.arrayContaining([
      'agent POST /files ok',
      'undefined GET (preview) unauthorized',
      'undefined POST (webhook) ok',
      'undefined POST (webhook) unauthorized',
    ]),
  )
  expect(box.json('audit').find(({ action }) => action === 'GET (preview)')).toMatchObject({
    tenant: null,
    workspace: expect.any(Number),
  })
  expect(box.ok('audit', '--tenant', 'zeta')).toMatch(/POST \/workspaces +forbidden \(2 times\)/)
  // A stranger gets no entry of a change, since nothing would limit those.
  const strangers = box.json('audit').filter(({ tenant, actor }) => tenant === null && actor === null)
  expect(new Set(strangers.map(({ outcome }) => outcome))).toEqual(new Set(['unauthorized']))
  expect(box.json('audit', '--after', '2', '--limit', '2').map((entry) => entry.id)).toEqual([3, 4])
  expect(box.ok('audit')).toMatch(/acme +ci#\d+ +PUT \/secrets\/:name +name=KEY +ok/)
  const hosts = [link, hook.url].map((each) => new URL(each).hostname)
  const secrets = ['hush', operator, acme, zeta, env.E2B_API_KEY, hook.secret, signature, link.split('=')[1], ...hosts]
  const written = access + metrics + box.ok('audit', '--json')
  for (const secret of secrets) expect(written).not.toContain(secret)
})

test("a tenant's traffic has its files and its commands' output, also on a connection that it shares", async () => {
  const box = new Playground()
  const { url, token, as } = await served(box)
  for (const name of ['acme', 'zeta']) box.ok('tenant', 'create', name)
  const [acme, zeta] = ['acme', 'zeta'].map((name) => token('--tenant', name))
  const traffic = () =>
    JSON.parse(box.ok('tenant', 'usage', '--json')).map(({ bytesIn, bytesOut }) =>
      [bytesIn, bytesOut].map((bytes) => Math.floor(bytes / 1e5)),
    )
  const workspace = await (await as('--tenant', 'acme')).workspaces.create()
  await workspace.files.write('data', Buffer.alloc(1e6, 'x'))
  expect(traffic()[0]).toEqual([10, 0])
  await workspace.exec('head -c 300000 data')
  const get = (key, path) =>
    `-sf -o /dev/null -w '%{num_connects}' -H 'authorization: Bearer ${key}' '${url}/v1${path}'`
  const download = get(acme, `/workspaces/${workspace.id}/files/content?path=data`)
  expect(box.host(`curl ${download} --next ${get(zeta, '/identity')} --next ${download}`)).toBe('100')
  await Sandbox.create({ apiUrl: url, sandboxUrl: url, apiKey: zeta }).then(({ files }) =>
    files.write('a', 'x'.repeat(5e5)),
  )
  expect(traffic()).toEqual([
    [10, 23],
    [5, 0],
  ])
})

test('an upgrade keeps a command, a terminal, a service and `pawl serve` going, unless the protocol differs', async () => {
  const box = withService()
  const installed = join(box.root, 'installed')
  /** As npm does, this puts new files in the place of the old ones. The code cache belongs to the unchanged build. */
  const install = (version, change = '') => {
    rmSync(installed, { recursive: true, force: true })
    box.host(`mkdir '${installed}'; cd '${installed}'; ln -s '${CHECKOUT}/node_modules' .
      for part in bin dist inside package.json; do cp -r '${CHECKOUT}'/$part .; done; rm dist/server.cache
      sed -i 's/"${JSON.parse(readFileSync(join(CHECKOUT, 'package.json'))).version}"/"${version}"/; ${change}' dist/cli.cjs dist/server.cjs`)
  }
  box.ok('daemon', 'stop')
  install('8.0.0')
  box.bin = join(installed, 'bin/pawl.cjs')
  const unit = readFileSync(box.json('daemon', 'install').file, 'utf8')
  const lineOf = (name) => new RegExp(`^${name}=(.*)`, 'm').exec(unit)[1]
  const daemon = box.start('sh', ['-c', `exec ${lineOf('ExecStart')}`])
  await daemon.until('ready')
  const { url, as } = await served(box)
  const client = await as('--role', 'admin')
  const link = box.ok('preview', '3000').trim()
  expect(curl(box, link)).toBe('hit 1 200')
  box.ok('term', 'open', 'shell', '--', 'sh')
  box.ok('term', 'send', 'shell', 'kept=42')
  const { step } = box.json(
    'run',
    '-d',
    '--',
    'sh',
    '-c',
    'until [ -e go ]; do sleep 0.05; done; echo done > result; exit 7',
  )
  const attached = await box.pausedStep(':', 'echo finished')
  const supervisors = box.supervisors()

  install('9.0.0', 's/SUPERVISOR_PROTOCOL = [0-9]*/SUPERVISOR_PROTOCOL = 99/')
  expect(box.fails(1, 'daemon', 'restart')).toMatch(/cannot take over 1 workspace.*version 99.*Nothing was stopped/)
  expect(box.json('daemon', 'status').version).toBe('8.0.0')

  install('8.1.0')
  const reload = box.start('sh', ['-c', `PAWL_HOME= ${lineOf('ExecReload')}`])
  await expect.poll(() => box.json('audit').at(-1)).toMatchObject({ action: 'POST /daemon/restart', outcome: null })
  expect(await attached.finish()).toBe('finished\n')
  expect((await reload.ended).status).toBe(0)
  expect(box.json('daemon', 'status')).toMatchObject({ pid: daemon.child.pid, version: '8.1.0' })
  expect(box.json('audit').findLast(({ action }) => action === 'POST /daemon/restart').outcome).toBe('ok')
  expect(box.supervisors()).toEqual(supervisors)
  await expect.poll(() => curl(box, `${url}/healthz`)).toBe('ok\n 200')
  expect((await client.workspaces.list())[0].state).toBe('running')
  expect(curl(box, link)).toBe('hit 2 200')

  // A command whose client is still there after the wait goes on without it.
  const left = box.start(box.bin, [
    'run',
    '--',
    'sh',
    '-c',
    'echo on; until [ -e go ]; do sleep 0.05; done; echo late > left',
  ])
  await left.until('on\n')
  box.ok('daemon', 'restart', '--wait', '0')
  box.ok('term', 'send', 'shell', 'echo "is $kept in $(pawl status --json | grep -c default)"; touch go')
  await expect.poll(() => box.ok('term', 'screen', 'shell')).toMatch(/is 42 in [1-9]/)
  expect(box.pawl('wait', String(step)).status).toBe(7)
  await expect.poll(() => box.pawl('run', 'cat', 'result', 'left').stdout).toBe('done\nlate\n')
  box.ok('stop')
  await expect.poll(() => existsSync(`/proc/${supervisors[0]}`)).toBe(false)
})

test('always-on services come back with the daemon, also after a reboot, unless they were put to rest', async () => {
  const box = withService()
  for (const name of ['on', 'stopped', 'paused', 'removed']) box.ok('create', name)
  box.ok('stop', '-w', 'stopped')
  box.ok('pause', '-w', 'paused')
  box.ok('rm', 'removed', '--force')
  const comesBack = async () => {
    expect(box.supervisors()).toEqual([])
    box.ok('daemon', 'start')
    await expect
      .poll(() => box.json('ps', '-w', 'on').map(({ command }) => command.join(' ')))
      .toContain('node counter.cjs')
    expect(box.supervisors()).toHaveLength(1)
  }
  box.ok('daemon', 'stop')
  await comesBack()

  const pids = [box.json('daemon', 'status').pid, ...box.supervisors()]
  for (const pid of pids) if (isAlive(pid)) await box.crash(pid)
  const catalog = new DatabaseSync(join(box.env.PAWL_HOME, 'catalog.db'))
  catalog.exec("UPDATE workspaces SET settings = json_replace(settings, '$.disk.boot', 'an earlier boot')")
  catalog.close()
  await comesBack()
})
