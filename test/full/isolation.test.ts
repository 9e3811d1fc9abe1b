// For every route, one tenant can neither see nor change nor infer another's things. Each request is sent twice: about
// what another tenant has, and about what nobody has. The two answers must be the same.
import { request } from 'node:http'
import { expect, test } from 'vitest'
import { ENDPOINTS } from '../../src/protocol/endpoints/all.ts'
import { CONTROL_ROUTES } from '../../src/server/e2b/control.ts'
import { FILE_ROUTES } from '../../src/server/e2b/files.ts'
import { PROCESS_ROUTES } from '../../src/server/e2b/processes.ts'
import { e2bRows, IN_OWN_WORKSPACE, rows } from '../support/isolation-rows.ts'
import { Playground } from '../support/playground.ts'
import { served } from '../support/sdk.ts'

/** The name of the other tenant, and of each thing that it has. */
const NAME = 'rival'
/** It is in the other tenant's files, commands and labels, and in no request. */
const PRIVATE = 'confidential'
/** How long the answer to a request that never ends is read after its first bytes. */
const STREAM_MS = 100

const INNER_ROUTES = { ...PROCESS_ROUTES, ...FILE_ROUTES }

const inFull = (route) => route.replace('~', '/workspaces/:workspace')

/** Sends a request, and gives its status and body. */
function send(url, method, path, headers, body = '') {
  return new Promise((resolve, reject) => {
    const options = { method, headers: { ...headers, 'content-length': Buffer.byteLength(body) }, agent: false }
    const read = (response) => {
      let text = ''
      const end = () => resolve({ status: response.statusCode, text })
      response.on('data', (data) => {
        text += data
      })
      response.on('close', end).on('error', end)
      if (/event-stream|ndjson/.test(response.headers['content-type'])) setTimeout(() => response.destroy(), STREAM_MS)
    }
    request(url + path, options, read)
      .on('error', reject)
      .end(body)
  })
}

/** Makes a client of pawl's API. It checks each input against the route's schema, so that no row passes by being invalid. */
const clientOf =
  (url, token) =>
  (route, params = {}, input = {}) => {
    const endpoint = ENDPOINTS[inFull(route)]
    endpoint.input?.parse(input)
    const [method, pattern] = inFull(route).split(' ')
    const path = `/v1${pattern.replace(/:(\w+)/g, (_, name) => params[name] ?? expect.unreachable(`${route}: ${name}`))}`
    const headers = { authorization: `Bearer ${token}` }
    return method === 'GET' || endpoint.takesBytes
      ? send(url, method, `${path}?${new URLSearchParams(input)}`, headers)
      : send(url, method, path, headers, JSON.stringify(input))
  }

const e2bClientOf =
  (url, token) =>
  (route, { sandbox, access }, { id = sandbox, query = {}, ...body } = {}) => {
    const [method, pattern] = route.split(' ')
    const headers = !(route in INNER_ROUTES)
      ? { 'x-api-key': token }
      : { 'e2b-sandbox-id': sandbox, 'x-access-token': access }
    const path = `${pattern.replace(/:\w+/g, id)}?${new URLSearchParams(query)}`
    return send(url, method, path, headers, method === 'GET' ? '' : JSON.stringify(body))
  }

function succeeded({ status, text }) {
  expect(status, text).toBeLessThan(300)
  return text
}

const json = async (answer) => JSON.parse(succeeded(await answer))

/** Gives the other tenant one of everything, and returns their names and ids. */
async function furnish(box, { url, token }) {
  box.ok('tenant', 'create', NAME)
  const key = token('--tenant', NAME, '--role', 'admin', '--name', PRIVATE)
  const [call, e2b] = [clientOf(url, key), e2bClientOf(url, key)]
  const env = { ...box.env, PAWL_URL: url, PAWL_TOKEN: key, PAWL_WORKSPACE: NAME }
  const { id: workspace } = await json(call('POST /workspaces', {}, { name: NAME, labels: { PRIVATE } }))
  const at = { workspace, name: NAME }
  box.host(
    `pawl run -- sh -c 'echo ${PRIVATE} | tee file asked'; pawl rule ask /home/user/asked -w ${NAME}; ! pawl run cat asked`,
    { env },
  )
  await json(call('POST ~/checkpoints', at, { name: NAME }))
  await json(call('POST ~/artifacts', at, { path: 'file', name: NAME }))
  await json(call('POST ~/tasks', at, { id: NAME, title: PRIVATE }))
  await json(call('POST ~/previews', at, { port: 3000, public: true }))
  await json(call('PUT /secrets/:name', at, { value: PRIVATE, hosts: [`${PRIVATE}.invalid`] }))
  await json(call('POST /rules', {}, { kind: 'host', subject: `denied.${PRIVATE}.invalid`, rule: 'deny' }))
  const trigger = await json(call('POST ~/triggers', at, { command: ['echo', PRIVATE], webhook: true }))
  const [question] = await json(call('GET /questions'))
  // A token that is tied to workspaces leaves the evidence of those that it removes.
  const tied = await json(call('POST /tokens', {}, { workspaces: [], name: PRIVATE }))
  const removed = await json(clientOf(url, tied.token)('POST /workspaces', {}, { name: PRIVATE }))
  await json(clientOf(url, tied.token)('DELETE ~', { workspace: removed.id }))
  const { sandboxID: sandbox } = await json(
    e2b('POST /v2/sandboxes', {}, { templateID: 'base', metadata: { PRIVATE } }),
  )
  await json(e2b('POST /sandboxes/:id/snapshots', { sandbox }, { name: NAME }))
  await json(call('PUT /templates/:name', at, { workspace }))
  await json(call('POST ~/terminals', at, { name: NAME, command: ['cat'] }))
  // The daemon's own user is a tenant too, and has a project.
  box.inside(`echo ${PRIVATE} > file`, '--new', NAME)
  box.ok('commit', '-w', NAME, '-m', PRIVATE, '--branch', NAME)
  const evidence = box.host(`git log -1 --format='%(trailers:key=Pawl-Evidence,valueonly)' ${NAME}`).trim()
  const things = {
    ...at,
    id: removed.id,
    trigger: trigger.id,
    question: question.id,
    token: tied.id,
    sandbox,
    evidence,
  }
  const views = `GET /overview, GET /removed, GET /tokens, GET /secrets, GET /templates, GET /questions, POST /rules/list,
    POST /artifacts/list, POST ~/log, POST ~/diff, GET ~/terminals, GET ~/previews, GET ~/triggers, GET ~/tasks, GET ~/ledger`
  const state = async () => [
    await Promise.all(views.split(/,\s+/).map(async (route) => succeeded(await call(route, at)))),
    box.ok('log', '-w', NAME, '--json'),
    box.ok('tenant', 'ls', '--json'),
  ]
  return { things: { ...things, project: box.project }, state }
}

/** What nobody has, in the shape of what the other tenant has. */
function absent(things) {
  const numbers = Object.entries(things).flatMap(([key, value]) =>
    typeof value === 'number' ? [[key, value + 1e9]] : [],
  )
  return {
    ...Object.fromEntries(numbers),
    name: 'ghost',
    sandbox: `s${'0'.repeat(24)}`,
    evidence: things.evidence.replace(/[\da-f]/g, '0'),
    project: things.project.replace(/app$/, 'not'),
  }
}

/** Takes out what the request itself named, and what differs between any two answers: times, usage, new ids and secrets. */
function plain({ status, text }, things) {
  const names = Object.values(things).filter((value) => typeof value === 'string')
  const echoless = names.reduce((rest, name) => rest.replaceAll(name, '<name>'), text)
  return `${status} ${echoless.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z|\d{10,}|(?<="id":|id )\d+|(?<=Seconds":)[\d.]+|[\w-]{43,}|s?[\da-f]{16,}|[\da-f-]{36}/g, '*')}`
}

test("no route lets a tenant see, change or infer another's things", async () => {
  const box = new Playground()
  const server = await served(box, '--requests', 'none')
  const { url, token } = server
  const { paths } = await (await fetch(`${url}/v1/openapi.json`)).json()
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path.replace(/\{(\w+)\}/g, ':$1')}`),
  )
  expect(Object.keys(rows({})).map(inFull).sort()).toEqual(routes.sort())
  expect(Object.keys(e2bRows({})).sort()).toEqual(
    [...CONTROL_ROUTES.map(({ at }) => at), ...Object.keys(INNER_ROUTES)].sort(),
  )

  box.ok('tenant', 'create', 'nosy')
  const keys = [token('--tenant', 'nosy', '--role', 'admin'), token('--own', '--role', 'admin')]
  // A list or a count names nothing, so both of its answers would have the same leak. It must not change with the other tenant.
  const lists = Object.keys(rows({})).filter((route) => /^GET [^~:]*$/.test(route) && !route.includes('openapi'))
  const listed = () =>
    Promise.all(
      keys.flatMap((key) => lists.map(async (route) => `${route} ${plain(await clientOf(url, key)(route), {})}`)),
    )
  const alone = await listed()
  const { things, state } = await furnish(box, server)
  expect(await listed()).toEqual(alone)
  const before = await state()
  for (const key of keys) {
    const [call, e2b] = [clientOf(url, key), e2bClientOf(url, key)]
    const own = await json(call('POST /workspaces', {}, { name: 'default' }))
    const { envdAccessToken: access } = await json(e2b('POST /v2/sandboxes', {}, { templateID: 'base' }))
    const compare = async (client, table, route, params) => {
      for (const at of [table(things)[route]].flat().keys()) {
        const answers = []
        for (const each of [things, absent(things)]) {
          const given = { step: 1, port: 3000, tenant: each.name, access, ...each, ...params }
          answers.push(plain(await client(route, given, [table(each)[route]].flat()[at]), each))
        }
        // A call into a sandbox names it by a random id, which is a secret itself. E2B's SDK must hear that it is gone.
        if (route in INNER_ROUTES) expect.soft(answers[0], route).toMatch(/^401 /)
        else expect.soft(answers[0], route).toBe(answers[1])
        expect.soft(answers[0], route).not.toMatch(new RegExp(`${PRIVATE}|${box.root}|"code":"internal"`))
      }
    }
    for (const route of Object.keys(e2bRows({}))) await compare(e2b, e2bRows, route)
    for (const route of IN_OWN_WORKSPACE) await compare(call, rows, route, { workspace: own.id })
    for (const route of Object.keys(rows({}))) await compare(call, rows, route)
  }
  expect(await state()).toEqual(before)
})
