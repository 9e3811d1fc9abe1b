// Stored secrets, placeholders that outlast the daemon, and changing a policy. Every server here is the test's own.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { connected, served, sh } from '../support/sdk.ts'
import { PRIVATE_KEY } from '../support/secrets.ts'
import { certify, serve } from '../support/servers.ts'

const ECHO = `server = https.createServer(tls(), ({ headers, url }, reply) => {
  note(headers.authorization)
  url === '/hold' ? reply.write('held\\n') : reply.end(headers.authorization)
})`
/** A service that loads its certificates once. It sends the variable in its path to the server, and gives the answer. */
const relayTo = (port) => ({
  port: 3000,
  run: [
    'node',
    '-e',
    `require('http').createServer(async ({ url }, reply) => reply.end(await fetch('https://localhost:${port}', {
      headers: { authorization: process.env[url.slice(1)] } }).then((answer) => answer.text(), String))).listen(3000)`,
  ],
})
const lastSeen = (box) => readFileSync(join(box.root, 'seen'), 'utf8').trim().split('\n').at(-1)
const inStore = (box, pattern) => box.host(`grep -rlaE '${pattern}' "$PAWL_HOME" 2> /dev/null || true`)

test('a stored secret reaches only its hosts, follows changes, and outlasts a crash along with the other kinds', async () => {
  const box = new Playground(REPOSITORY, (root) => ({ PAWL_SECRETS_KEY_FILE: join(root, 'key') }))
  certify(box, 'localhost')
  const [named, other] = [await serve(box, ECHO), await serve(box, ECHO)]
  const hosts = [`localhost:${named}`]
  box.host(`echo stored-value-1 | pawl secret set API --host ${hosts}`)
  delete box.env.PAWL_SECRETS_KEY_FILE
  box.env.FROM_ENV = 'caller-value-1'
  const pawl = await connected(box)
  await pawl.secrets.set('deploy-key', PRIVATE_KEY, { hosts })
  expect(JSON.parse(box.ok('secret', 'ls', '--json')).map(Object.keys)).toEqual(
    Array(2).fill(['name', 'hosts', 'updatedAt']),
  )
  const secrets = {
    API: { stored: 'API' },
    KEY: { stored: 'deploy-key' },
    FROM_ENV: { env: 'FROM_ENV', hosts },
    MINTED: { command: 'echo minted-value-$$', revoke: 'echo $MINTED >> ~/revoked', hosts },
  }
  const policy = { network: { allow: ['localhost'] }, secrets, services: { relay: relayTo(named) } }
  const workspace = await pawl.workspaces.create({ project: box.project, name: 'w', policy })
  const sent = (name) => [box.inside(`curl -s localhost:3000/${name}`, '-w', 'w'), lastSeen(box)]
  const [placeholder, value] = sent('API')
  expect([placeholder, value]).toEqual([expect.stringMatching(/^pawl_placeholder_\w{32}$/), 'stored-value-1'])
  await sh(workspace, `curl -s -H "Authorization: $API" https://localhost:${other}`)
  expect(lastSeen(box)).toBe(placeholder)
  expect(sent('KEY')[0]).toContain('cannot send the secret deploy-key: it is not one line')
  box.refuses(`cat ${box.root}/key`, 'Permission denied', '-w', 'w')
  const [, minted] = sent('MINTED')

  await pawl.secrets.set('API', 'stored-value-2', { hosts })
  expect(sent('API')).toEqual([placeholder, 'stored-value-2'])
  delete box.env.FROM_ENV
  await box.crash(box.json('daemon', 'status').pid)
  expect(['API', 'FROM_ENV', 'MINTED'].map((name) => sent(name)[1])).toEqual([
    'stored-value-2',
    'caller-value-1',
    minted,
  ])
  box.inside('echo stored-value-$((1 + 1)) caller-value-$((0 + 1))', '-w', 'w')
  expect(box.ok('show', '-w', 'w', '--output')).not.toMatch(/(stored|caller)-value-\d/)
  expect(inStore(box, '(stored|caller|minted)-value-[0-9]|dummy7secret')).toBe('')
  expect(box.host('ls "$PAWL_HOME"')).not.toContain('secrets.key')

  box.ok('secret', 'rm', 'API')
  expect(sent('API')).toEqual([placeholder, placeholder])
  expect(box.host('cat ~/revoked').split('\n')).not.toContain(minted)
  box.ok('stop', '-w', 'w')
  await expect.poll(() => box.host('cat ~/revoked').split('\n')).toContain(minted)
})

test("a policy changes for running processes, within the caller's rights, and a tenant gets only its own secrets", async () => {
  const box = new Playground()
  certify(box, 'localhost')
  const port = await serve(box, ECHO)
  const { as } = await served(box)
  for (const name of ['acme', 'zeta']) box.ok('tenant', 'create', name)
  const [operator, acme, zeta] = [
    await as('--role', 'admin'),
    await as('--tenant', 'acme', '--role', 'admin'),
    await as('--tenant', 'zeta', '--role', 'admin'),
  ]
  const hosts = [`localhost:${port}`]
  await operator.secrets.set('API', 'operators-value', { hosts })
  await acme.secrets.set('API', 'acmes-value', { hosts })
  await expect(acme.secrets.set('ANY', 'value', { hosts: ['*'] })).rejects.toThrow('cannot be the host')
  expect(await zeta.secrets.list()).toEqual([])
  expect((await (await zeta.workspaces.create({ policy: { secrets: ['API'] } })).exec('true')).notices).toMatchObject([
    { code: 'secret-missing' },
  ])

  const theirs = await acme.workspaces.create({ policy: { secrets: ['API'], network: { default: 'deny' } } })
  await expect(theirs.setPolicy({ network: { allow: hosts } })).rejects.toThrow('allows more')
  await expect(theirs.setPolicy({ Resources: { cpus: 64 } })).rejects.toThrow('`resources` must stay')
  const agent = await as('--tenant', 'acme', '--role', 'agent')
  const own = await agent.workspaces.create()
  for (const key of ['resources', 'Resources', 're_sources']) {
    const policy = { [key]: { cpus: 64 } }
    await expect(agent.workspaces.create({ policy })).rejects.toThrow('only an admin')
    await expect(own.fork({ policy })).rejects.toThrow('only an admin')
  }
  await theirs.setPolicy({ secrets: ['API'] })
  // A secret's hosts open nothing on the server's own network.
  expect((await theirs.exec(`curl -s https://localhost:${port}`)).exitCode).not.toBe(0)

  const [network, services] = [{ allow: hosts }, { relay: relayTo(port) }]
  const workspace = await operator.workspaces.create({ name: 'w', policy: { network, services, push: 'deny' } })
  const tied = await (await as('--role', 'admin', '--no-project', '-w', 'w')).workspaces.open({
    project: null,
    name: 'w',
  })
  await expect(tied.setPolicy({ network, services })).rejects.toThrow('push: ask')
  await expect(tied.setPolicy({ network, push: 'deny', secrets: ['API'] })).rejects.toThrow('stored secret API')
  await expect(tied.fork({ policy: { secrets: ['API'] } })).rejects.toThrow('stored secret API')
  const { step } = await workspace.setPolicy({ network, services, secrets: ['API'] })
  expect(await workspace.show(step)).toMatchObject({ kind: 'policy', actor: expect.stringMatching(/^admin#/) })
  await sh(workspace, 'curl -s localhost:3000/API')
  expect(lastSeen(box)).toBe('operators-value')

  const held = workspace.exec(`curl -sN -H 'Authorization: holding' https://localhost:${port}/hold`)
  await expect.poll(() => lastSeen(box)).toBe('holding')
  await tied.setPolicy({ network: { deny: hosts }, services, secrets: ['API'] })
  expect((await held).exitCode).not.toBe(0)
  expect(await sh(workspace, 'curl -s localhost:3000/API')).toContain('fetch failed')

  const replace = (input) => box.exec(box.bin, ['rule', 'replace', '-', '--no-project', '-w', 'w'], { input })
  const rules = () => box.ok('rule', 'ls', '--no-project', '-w', 'w')
  expect(replace('\n').stderr).toContain('stdin is empty')
  expect(replace('push: deny\nnetwrok: {}').stderr).toContain('policy:2: unknown setting')
  expect(box.exec(box.bin, ['rule', 'replace', '.', '--no-project', '-w', 'w']).stderr).toContain('cannot read .')
  expect(rules()).toMatch(/deny +host localhost/)
  box.host(`printf 'secrets: [API]\\nnetwork:\\n  allow: [${hosts}]\\n' > ../policy.yaml`)
  box.ok('rule', 'replace', '../policy.yaml', '--no-project', '-w', 'w')
  await sh(workspace, `curl -s -H "Authorization: cli $API" https://localhost:${port}`)
  expect(lastSeen(box)).toBe('cli operators-value')
})
