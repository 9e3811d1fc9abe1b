// What one workspace was given, or has fetched, does not reach the next.
import { existsSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { editCatalog } from '../support/catalog.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { served, sh } from '../support/sdk.ts'
import { certify, ownNetwork, serve } from '../support/servers.ts'

const RANDOM = 'od -An -N8 -tx8 /dev/urandom'
const forbidden = (call) =>
  expect(call).rejects.toMatchObject({ code: 'forbidden', message: expect.stringContaining('only virtual machines') })

function withPolicy(box, policy) {
  writeFileSync(`${box.project}/pawl.yaml`, JSON.stringify(policy))
  box.ok('trust')
}

let made = 0
/** What `setup:` left in a new workspace. */
const result = (box) => box.inside('cat cache/id', '--new', `new-${++made}`)

test("a setup's result is shared among one token's workspaces, and not with another token or other variables", async () => {
  const { as } = await served(new Playground())
  const [one, other] = [await as('--own'), await as('--own')]
  const idFor = async (pawl, env = {}) => {
    const given = { project: null, name: `new-${++made}`, env, policy: { setup: [`${RANDOM} > id`] } }
    return sh(await pawl.workspaces.create(given), 'cat id')
  }
  const first = await idFor(one)
  expect(await idFor(one)).toBe(first)
  expect(new Set([first, await idFor(other), await idFor(one, { TENANT: 'b' })]).size).toBe(3)
})

test('what a secret fetched, or a passed variable went into, is not given to a workspace with another value', async () => {
  const box = new Playground(`${REPOSITORY}; echo {} > package-lock.json`, () => ({ API_TOKEN: 'dummy-one' }))
  certify(box, 'localhost')
  const port = await serve(box, `server = https.createServer(tls(), (q, r) => r.end('for ' + q.headers.key.slice(6)))`)
  // It reads a lockfile, so only the secret stands in the way.
  const download = `curl -sS -H "Key: $API_TOKEN" -d @package-lock.json https://localhost:${port} > cache/id`
  const secrets = { API_TOKEN: { env: 'API_TOKEN', hosts: [`localhost:${port}`] } }
  withPolicy(box, { setup: [download], secrets, network: { allow: ['localhost'] } })
  expect(result(box)).toBe('for one')
  box.env.API_TOKEN = 'dummy-two'
  expect(result(box)).toBe('for two')

  withPolicy(box, { setup: ['echo $API_TOKEN | cut -c7- > cache/id'], env: { pass: ['API_*'] } })
  expect(result(box)).toBe('two\n')
  box.env.API_TOKEN = 'dummy-three'
  expect(result(box)).toBe('three\n')
})

test('a clone is made anew for each workspace, and what npm installs from a lockfile is shared', async () => {
  const box = new Playground(`${REPOSITORY}; git init -qb main ~/upstream; mkdir ~/package`, () => ({
    npm_config_audit: 'false',
    npm_config_update_notifier: 'false',
  }))
  const port = await serve(
    box,
    `server = http.createServer((q, r) => fs.readFile('${box.home}' + q.url.split('?')[0], (no, data) => r.writeHead(no ? 404 : 200).end(data)))`,
  )
  const url = `http://localhost:${port}`
  const network = { allow: ['localhost'] }
  const publish = (text) =>
    box.host(`cd ~/upstream; echo ${text} > id; git add id; git commit -qm ${text}; git update-server-info`)
  const clone = `git clone -q ${url}/upstream/.git cache/clone; cp cache/clone/id cache/id`
  for (const record of ['all', 'writes']) {
    withPolicy(box, { setup: [clone], network, record })
    for (const text of [`old-${record}`, `new-${record}`]) {
      publish(text)
      expect(result(box)).toBe(`${text}\n`)
    }
  }

  box.host(`echo '{"name":"tool","version":"1.0.0"}' > ~/package/package.json; tar -C ~ -czf ~/tool.tgz package
    echo '{"name":"app"}' > package.json; npm install --package-lock-only --registry ${url} --cache ~/other ${url}/tool.tgz`)
  const install = `npm ci --registry ${url} && ${RANDOM} > cache/id`
  withPolicy(box, { setup: [install], network })
  expect(result(box)).toBe(result(box))
  expect(box.json('show', '-w', `new-${made - 1}`, '1').effects).toContainEqual(
    expect.objectContaining({ op: 'connect', host: `localhost:${port}`, outcome: 'ok' }),
  )
  withPolicy(box, { setup: [install, `curl -sS ${url}/upstream/id`], network })
  expect(result(box)).not.toBe(result(box))
})

test('no route of `serve --engine vm` makes a native workspace with no project', async () => {
  const box = new Playground()
  for (const name of ['native', 'gone']) box.ok('create', name, '--no-project')
  box.ok('checkpoint', 'kept', '-w', 'native', '--no-project')
  box.ok('export', `${box.root}/native.pawl`, '-w', 'native', '--no-project')
  box.ok('rm', 'gone', '--no-project')
  const { as, url, token } = await served(box, '--engine', 'vm')
  for (const role of ['agent', 'admin']) {
    const { workspaces } = await as('--role', role)
    for (const asked of [{ engine: 'native' }, { policy: { engine: 'native' } }, { policy: { Engine: 'Native' } }])
      await forbidden(workspaces.create({ project: null, name: 'new', ...asked }))
  }
  const admin = token('--role', 'admin')
  for (const words of [
    ['fork', 'new', '-w', 'native'],
    ['import', `${box.root}/native.pawl`, '--as', 'new'],
    ['undo', '-w', 'gone'],
  ]) {
    const env = { ...box.env, PAWL_URL: url, PAWL_TOKEN: admin }
    expect(box.exec(box.bin, [...words, '--no-project'], { env }).stderr).toContain('only virtual machines')
  }
  const request = { method: 'POST', headers: { 'x-api-key': admin }, body: '{"templateID": "native:kept"}' }
  expect(await (await fetch(`${url}/v2/sandboxes`, request)).text()).toContain('only virtual machines')
  expect(box.json('ls', '--no-project').map(({ name }) => name)).toEqual(['native'])
})

test('a create or a fork that fails leaves its policy to no other workspace', async () => {
  const box = new Playground()
  box.ok('create', 'first')
  // The catalog refuses the commit of this name at its very end, as it would on a full disk.
  editCatalog(
    box,
    `CREATE TABLE refused (id REFERENCES projects DEFERRABLE INITIALLY DEFERRED);
     CREATE TRIGGER refuse AFTER INSERT ON workspaces WHEN new.name = 'doomed' BEGIN INSERT INTO refused VALUES (-1); END`,
  )
  const { workspaces } = await (await served(box)).as('--role', 'admin')
  const create = (name, policy = undefined) => workspaces.create({ project: box.project, name, policy })
  const policy = { setup: ['touch planted'], files: { lib: 'deny' } }
  const expectPlain = async (workspace) =>
    expect(await sh(workspace, 'test ! -e planted; cat lib/alpha')).toBe('alpha\n')

  await expect(create('doomed', policy)).rejects.toThrow()
  const second = await create('second')
  await expectPlain(second)
  await expect(second.fork({ name: 'doomed', policy })).rejects.toThrow()
  await expectPlain(await create('third'))

  // This policy is found to match too many files only once the workspace exists.
  box.host('mkdir many; cd many; seq 5001 | xargs touch')
  await expect(create('again', { ...policy, files: { 'many/*': 'deny' } })).rejects.toThrow('the rules match more than')
  expect(box.json('ls').map(({ name }) => name)).not.toContain('again')
})

test("a customer reaches the server's package mirror, and none of its proxies", async () => {
  const box = new Playground()
  const answering = () => serve(box, "server = http.createServer((_, response) => response.end('reached'))")
  const ports = await Promise.all([answering(), answering(), answering()])
  const [mirror, inFile, inVariable] = ports.map((port) => `http://localhost:${port}`)
  box.env.PIP_CONFIG_FILE = `${box.root}/pip.conf`
  writeFileSync(box.env.PIP_CONFIG_FILE, `[global]\nindex-url = ${mirror}/pypi-proxy\nproxy =\n  ${inFile}\n`)
  box.env.PIP_PROXY = inVariable
  const { as } = await served(box)
  box.ok('tenant', 'create', 'acme')
  const [operator, acme] = [await as('--role', 'admin'), await as('--tenant', 'acme', '--role', 'admin')]
  const tried = async (client, policy) =>
    sh(
      await client.workspaces.create({ project: null, policy }),
      `for url in ${mirror} ${inFile} ${inVariable}; do curl -sf $url || printf closed; echo; done`,
    )
  expect(await tried(operator)).toBe('reached\nreached\nreached\n')
  expect(await tried(acme)).toBe('reached\nclosed\nclosed\n')
  expect(await tried(acme, { network: { default: 'deny' } })).toBe('closed\nclosed\nclosed\n')
})

// The test's own file is mounted over the machine's, in a namespace of its own.
test.runIf(existsSync('/etc/pip.conf'))("a customer's /etc/pip.conf names the mirror, and not the proxy", async () => {
  const box = new Playground()
  const mirror = '[global]\nindex-url = https://mirror.example.invalid/simple\n'
  writeFileSync(`${box.root}/pip.conf`, `${mirror}proxy = http://proxy.example.invalid:3128\n`)
  await ownNetwork(box, {})
  box.exec('mount', ['-n', '--bind', `${box.root}/pip.conf`, '/etc/pip.conf'])
  box.ok('tenant', 'create', 'acme')
  const token = box.ok('token', 'create', '--tenant', 'acme', '--role', 'admin').trim()
  const server = await served(box)
  box.ok('create', 'own', '--no-project')
  expect(box.inside('cat /etc/pip.conf', '--no-project', '-w', 'own')).toContain('proxy.example.invalid')
  Object.assign(box.env, { PAWL_URL: server.url, PAWL_TOKEN: token })
  box.ok('create', 'theirs', '--no-project')
  expect(box.inside('cat /etc/pip.conf', '--no-project', '-w', 'theirs')).toBe(`${mirror}\n`)
})
