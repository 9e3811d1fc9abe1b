// Templates that are built from a real Git server, and follow its pushes.
import { createHmac } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { gitOverHttp, ORIGIN, PASSWORD } from '../support/git-servers.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { served, sh } from '../support/sdk.ts'

const SETUP = 'cp lock cache/installed; od -An -N8 -tx8 /dev/urandom > cache/id'

async function setUp() {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}`)
  const push = (version, setup = SETUP) => {
    writeFileSync(`${box.project}/pawl.yaml`, JSON.stringify({ setup: [`mkdir -p cache; ${setup}`] }))
    box.host(`echo ${version} > lock; git add lock pawl.yaml; git commit -qm ${version}; git push -q origin HEAD`)
  }
  push('v1')
  const host = `localhost:${await gitOverHttp(box)}`
  const tenant = async (server, name) => {
    box.ok('tenant', 'create', name)
    box.ok('tenant', 'allow-git', name, host)
    const pawl = await server.as('--tenant', name, '--role', 'admin')
    await pawl.secrets.set('GIT', PASSWORD, { hosts: [host] })
    return pawl
  }
  return {
    box,
    push,
    host,
    tenant,
    url: `http://${host}/app.git`,
    branch: box.host('git branch --show-current').trim(),
  }
}

function deliver(url, { path, secret }, payload, headers = {}) {
  const body = JSON.stringify(payload)
  const signature = `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`
  return fetch(url + path, { method: 'POST', body, headers: { 'x-hub-signature-256': signature, ...headers } })
}

test('a signed push rebuilds a template, a failed build leaves the last good one, and a restart loses no push', async () => {
  const { box, push, tenant, url, branch } = await setUp()
  let server = await served(box)
  let pawl = await tenant(server, 'a')
  await expect(pawl.templates.save('app', { git: { url } })).rejects.toThrow('wants a login')
  expect(await pawl.templates.list()).toEqual([])
  const { webhook } = await pawl.templates.save('app', { git: { url, secret: 'GIT' } })
  const fresh = async (script) => sh(await pawl.workspaces.create({ template: 'app' }), script)
  const state = async () => (await pawl.templates.list())[0]
  const settled = () => expect.poll(state).toMatchObject({ building: false })
  // Every delivery is the same one, about the first commit, as when a sender that got no answer tries again.
  const event = { ref: `refs/heads/${branch}`, after: box.host('git rev-parse HEAD').trim() }
  const pushed = async () =>
    expect(await (await deliver(server.url, webhook, event, { 'x-github-delivery': '1' })).json()).toEqual({
      building: true,
    })
  const old = await pawl.workspaces.create({ template: 'app' })
  const id = await sh(old, 'cat cache/id')
  expect(await fresh('cat cache/id; git status --short')).toBe(id)

  push('v2')
  expect((await deliver(server.url, { ...webhook, secret: 'wrong' }, {})).status).toBe(401)
  expect((await deliver(server.url, { ...webhook, path: '/v1/template-hooks/none' }, {})).status).toBe(401)
  for (const [payload, headers] of [[{ ref: 'refs/heads/other' }], [{ zen: '' }, { 'x-github-event': 'ping' }]])
    expect(await (await deliver(server.url, webhook, payload, headers)).json()).toEqual({ building: false })
  await pushed()
  push('v3')
  await Promise.all([pushed(), pushed()])
  await settled()
  expect(await fresh('cat cache/installed')).toBe('v3\n')
  expect(await sh(old, 'cat cache/id')).toBe(id)
  await old.sync()
  expect(await sh(old, 'cat cache/installed')).toBe('v3\n')

  push('v4', 'echo no such package; exit 7')
  await pushed()
  await settled()
  expect((await state()).problem).toMatch(/exited with 7\s+no such package/)
  expect(await fresh('cat cache/installed lock')).toBe('v3\nv3\n')
  const env = { ...box.env, PAWL_URL: server.url, PAWL_TOKEN: server.token('--tenant', 'a') }
  expect(box.exec(box.bin, ['template', 'ls'], { env }).stderr).toContain('no such package')

  // The daemon stops during a build that would never end, and the branch moves on with no further request.
  push('v5', 'sleep 600')
  await pushed()
  const building = async () => (await pawl.workspaces.list()).filter(({ name }) => name.startsWith('build-'))
  await expect.poll(building).toMatchObject([{ state: 'running' }])
  box.ok('daemon', 'stop')
  push('v6')
  server = await served(box)
  pawl = await server.as('--tenant', 'a')
  await settled()
  expect((await state()).problem).toBeUndefined()
  expect(await fresh('cat cache/installed')).toBe('v6\n')
  await expect.poll(building).toEqual([])

  // The daemon dies during a build, and the delivery comes again while the next daemon is making up for that build.
  push('v7', 'sleep 600')
  await pushed()
  await expect.poll(building).toMatchObject([{ state: 'running' }])
  await box.crash(box.json('daemon', 'status').pid)
  push('v8')
  server = await served(box)
  pawl = await server.as('--tenant', 'a')
  await pushed()
  await settled()
  expect((await state()).problem).toBeUndefined()
  expect(await fresh('cat cache/installed')).toBe('v8\n')
  await expect.poll(building).toEqual([])
})

test("a workspace from a shared template syncs and pushes with its own tenant's secret, and never the operator's", async () => {
  const { box, push, host, tenant, url } = await setUp()
  const server = await served(box)
  const operator = await server.as('--role', 'admin')
  await operator.secrets.set('GIT', PASSWORD, { hosts: [host] })
  const [early, late] = [await tenant(server, 'early'), await tenant(server, 'late')]
  // This tenant's own clone is older than the template, and the other has none.
  await early.workspaces.create({ git: { url, secret: 'GIT' }, start: false })
  // The operator's clone has a commit that the repository has dropped since.
  const dropped = box.host('git commit-tree -m dropped HEAD^{tree}').trim()
  box.host(`git push -q origin ${dropped}:refs/heads/mistake`)
  await sh(await operator.workspaces.create({ git: { url, secret: 'GIT' } }), `git cat-file -e ${dropped}`)
  box.host('git push -q origin :mistake')
  push('v2')
  box.ok('template', 'save', 'app', '--git', url, '--secret', 'GIT', '--shared')
  expect(box.exec(box.bin, ['template', 'save', 'local', '--git', box.project, '--shared']).stderr).toContain(
    'cannot reach',
  )
  box.ok('gc')

  const without = await late.workspaces.create({ template: 'app' })
  const id = await sh(without, 'cat cache/id')
  expect(await sh(without, `git fsck 2>&1; git cat-file -e ${dropped} || echo gone`)).toBe('gone\n')
  await expect(without.sync()).rejects.toThrow('wants a login')
  await expect(late.workspaces.create({ template: 'app', secret: 'NONE' })).rejects.toMatchObject({ code: 'not-found' })
  box.host('echo more > more; git add more; git commit -qm more; git push -q origin HEAD')
  for (const [name, pawl] of Object.entries({ early, late })) {
    const workspace = await pawl.workspaces.create({ template: 'app', secret: 'GIT' })
    await sh(workspace, 'echo fixed > fix')
    await workspace.commit({ message: 'Fix', branch: name, push: true })
    expect(box.host(`git fetch -q; git show origin/${name}:fix origin/${name}:lock`)).toBe('fixed\nv2\n')
    await workspace.sync()
    expect(await sh(workspace, 'cat cache/id more fix')).toBe(`${id}more\nfixed\n`)
  }
  expect((await operator.fsck()).problems).toEqual([])
})
