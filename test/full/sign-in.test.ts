// Signing in through a real OpenID Connect provider, in a real browser.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { pinnedNode, pinnedTool } from '../../scripts/pinned-tools.js'
import { visit } from '../support/page.ts'
import { CHECKOUT, Playground } from '../support/playground.ts'
import { served } from '../support/sdk.ts'

async function freePort() {
  const server = createServer()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

test('people and programs get in through the provider, as what their claims map to, until they sign out or expire', async () => {
  const box = new Playground()
  const address = `127.0.0.1:${await freePort()}`
  const program = [join(CHECKOUT, 'test/support/oidc-provider.js'), pinnedTool('oidc-provider'), `http://${address}/`]
  const provider = box.start(join(pinnedNode(24), 'node'), program)
  let printed = ''
  provider.child.stdout.on('data', (data) => (printed += data))
  await provider.until(' .\n')
  const issuer = /issuer (\S+)/.exec(printed)[1]
  writeFileSync(join(box.root, 'secret'), 'hush\n')
  box.ok('tenant', 'create', 'acme')
  const flags = ['--listen', address, '--oidc-issuer', issuer, '--oidc-client-secret-file', join(box.root, 'secret')]
  expect(box.pawl('serve', ...flags).stderr).toContain('needs --oidc-map')
  const server = await served(box, ...flags, '--oidc-map', '{org}:{role}')
  const call = async (path, token, body) => {
    const request = { method: body ? 'POST' : 'GET', headers: { authorization: `Bearer ${token}` } }
    const answer = await fetch(`${server.url}/v1${path}`, { ...request, body: JSON.stringify(body) })
    return { status: answer.status, ...(await answer.json()) }
  }

  const jwt = async (more) => {
    const form = { grant_type: 'client_credentials', resource: 'urn:pawl', org: 'acme', seconds: 600, ...more }
    const headers = { authorization: `Basic ${btoa('ci:hush')}` }
    const answer = await fetch(`${issuer}/token`, { method: 'POST', headers, body: new URLSearchParams(form) })
    return (await answer.json()).access_token
  }
  const [good, operators] = [await jwt(), await jwt({ org: 'local' })]
  const breakRoute = (path = '') => fetch(`${issuer}/break?${path}`)
  await breakRoute('/jwks')
  expect(await call('/identity', good)).toMatchObject({ status: 503, error: { code: 'unavailable' } })
  await breakRoute()
  expect(await call('/identity', good)).toMatchObject({ tenant: 'acme', role: 'agent' })
  const brief = await jwt({ seconds: 5 })
  expect(await call('/identity', brief)).toMatchObject({ tenant: 'acme', role: 'agent' })
  const pawl = await connect({ url: server.url, token: good })
  const workspace = await pawl.workspaces.create({ name: 'site' })
  const step = await workspace.exec('echo hi > page')
  expect(step.actor).toMatch(/^oidc:ci#\d+$/)
  const [head, , signature] = good.split('.')
  for (const token of [await jwt({ resource: 'urn:other' }), [head, brief.split('.')[1], signature].join('.')])
    expect(await call('/identity', token)).toMatchObject({ status: 401 })
  for (const token of [operators, await jwt({ org: 'unknown' })])
    expect(await call('/identity', token)).toMatchObject({ status: 403 })

  const page = await visit(box, server.url, { elsewhere: [issuer] })
  const signIn = async (name) => {
    await page.button('Sign in with localhost').click()
    await page.locator('[name=login]').fill(name)
    await page.keys('Enter')
  }
  const held = () => page.evaluate(() => sessionStorage.getItem('pawl token'))
  const finishing = page.waitForRequest('**/sign-in/finish')
  await signIn('ada')
  await page.shows(/ada@acme.example#\d+ · reviewer/)
  expect(page.url()).not.toContain('code=')
  const adas = await held()
  await call(`/workspaces/${workspace.id}/undo`, adas, { step: '1' })
  expect((await workspace.log()).at(-1).actor).toMatch(/^ada@acme.example#\d+$/)
  await pawl.close()

  const { query } = (await finishing).postDataJSON()
  const { attempt } = await call('/sign-in', '', { redirectUri: `${server.url}/` })
  expect((await call('/sign-in/finish', '', { attempt, query })).error.message).toContain('state')

  await breakRoute('/token')
  const started = await call('/sign-in', '', { redirectUri: `${server.url}/` })
  const answer = new URLSearchParams({
    code: 'any',
    iss: issuer,
    state: new URL(started.url).searchParams.get('state'),
  })
  expect(await call('/sign-in/finish', '', { attempt: started.attempt, query: `?${answer}` })).toMatchObject({
    status: 503,
  })
  await breakRoute()

  await page.button('Sign out').click()
  await page.button('Sign in with localhost').waitFor()
  expect(await call('/identity', adas)).toMatchObject({ status: 401 })
  await page.context().clearCookies()
  await signIn('eve')
  await page.shows('eve@acme.example has no access to this server')
  expect(await held()).toBeNull()
  expect(box.json('audit').filter(({ action, actor }) => action === 'POST /sign-in/finish' && actor)).toMatchObject([
    { tenant: 'acme', actor: expect.stringMatching(/^ada@acme.example#\d+$/), outcome: 'ok' },
    { tenant: null, actor: 'eve@acme.example', outcome: 'forbidden' },
  ])
  await expect.poll(async () => (await call('/identity', brief)).status).toBe(401)

  const revoked = await jwt()
  box.ok('token', 'revoke', (await call('/identity', revoked)).actor.split('#')[1])
  server.child.kill('SIGINT')
  await server.ended
  const mappings = ['--oidc-map', 'email=eve@acme.example:acme:viewer', '--oidc-map', '{org}:{role}']
  await served(box, ...flags, ...mappings, '--oidc-ttl', '2')
  expect(await call('/identity', revoked)).toMatchObject({ status: 401 })
  expect(await call('/identity', good)).toMatchObject({ actor: step.actor })
  await signIn('eve')
  await page.shows('the token is unknown, revoked or expired')
  expect(await call('/identity', await held())).toMatchObject({ status: 401 })
})
