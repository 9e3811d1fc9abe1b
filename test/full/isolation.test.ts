// For every route, one tenant can neither see nor change nor infer another's things. Each request is sent twice: about
// what another tenant has, and about what nobody has. The two answers must be the same.
import { request } from 'node:http'
import { constants } from 'node:os'
import { expect, test } from 'vitest'
import { SYSCALL } from '../../src/linux/syscalls.ts'
import { ENDPOINTS } from '../../src/protocol/endpoints/all.ts'
import { CONTROL_ROUTES } from '../../src/server/e2b/control.ts'
import { FILE_ROUTES } from '../../src/server/e2b/files.ts'
import { PROCESS_ROUTES } from '../../src/server/e2b/processes.ts'
import { e2bRows, IN_OWN_WORKSPACE, rows } from '../support/isolation-rows.ts'
import { Playground } from '../support/playground.ts'
import { served, sh } from '../support/sdk.ts'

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
  (url, token, more = {}) =>
  (route, params = {}, input = {}) => {
    const endpoint = ENDPOINTS[inFull(route)]
    endpoint.input?.parse(input)
    const [method, pattern] = inFull(route).split(' ')
    const path = `/v1${pattern.replace(/:(\w+)/g, (_, name) => params[name] ?? expect.unreachable(`${route}: ${name}`))}`
    const headers = { authorization: `Bearer ${token}`, ...more }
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
  const { sandboxID: closed } = await json(e2b('POST /v2/sandboxes', {}, { network: { allowPublicTraffic: false } }))
  const [{ sandbox: fork }] = await json(e2b('POST /sandboxes/:id/fork', { sandbox: closed }))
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
  return { things: { ...things, project: box.project }, closed: [closed, fork.sandboxID], state }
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
  return `${status} ${echoless.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z|\d{10,}|(?<="id":|id )\d+|(?<=(?:Seconds|bytesIn|bytesOut)":)[\d.]+|[\w-]{43,}|s?[\da-f]{16,}|[\da-f-]{36}/g, '*')}`
}

/** Prints what a command is given: its variables, its mounts and sockets, and the other processes that it can see. */
const LOOK_AROUND = `env; ls -lR /run /dev /home /tmp /var; find /sys; cat /run/pawl/about.json /etc/passwd /etc/hosts
  cd /proc; cat self/mountinfo self/cgroup net/unix net/tcp sysvipc/* [0-9]*/cmdline sys/kernel/hostname 2> /dev/null || :`

/** Checks that a tenant's command finds nothing of the other tenant or the operator, and cannot raise its limits. */
async function lookFromInside(box, workspace) {
  expect(await sh(workspace, LOOK_AROUND)).not.toMatch(new RegExp(`${NAME}|${PRIVATE}|${box.root}`))
  expect(await sh(workspace, 'cat /proc/cmdline /proc/keys /proc/key-users')).toBe('')
  expect(await sh(workspace, 'find /sys -writable ! -type l')).toBe('')
  // A namespace of its own would let it mount a /proc or a /sys with nothing hidden, or its control groups writable.
  const kinds = ['tmpfs', 'proc', 'sysfs', 'cgroup2', 'cgroup -o memory']
  const mounts = kinds.map((kind) => `if mount -n -t ${kind} none /tmp 2> /dev/null; then echo ${kind}; fi`).join('; ')
  expect(await sh(workspace, `unshare -Urmnpf sh -c '${mounts}'`)).toBe('tmpfs\n')
  // The flags ask for a user namespace and a cgroup namespace.
  const calls = [
    `${SYSCALL.unshare}, 0x12000000`,
    `${SYSCALL.clone}, 0x12000000, 0, 0, 0, 0`,
    `${SYSCALL.clone3}, 0, 0`,
  ]
  const { EPERM, ENOSYS } = constants.errno
  expect(await sh(workspace, calls.map((each) => `perl -le 'syscall(${each}); print $! + 0'`).join('; '))).toBe(
    `${EPERM}\n${EPERM}\n${ENOSYS}\n`,
  )
}

/** Leads a port to the socket that `pawl` uses inside a workspace, so that the table's requests come from a command. */
const RELAY = `net.createServer((outer) => stream.pipeline(outer, net.connect('/run/pawl/api.sock'), outer, () => {}))
  .listen(3000)`

test("no route and no command lets a tenant see, change or infer another's things", async () => {
  const box = new Playground(undefined, () => ({ OPERATORS_OWN: PRIVATE }))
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

  for (const name of ['nosy', 'idle']) box.ok('tenant', 'create', name)
  const keys = [token('--tenant', 'nosy', '--role', 'admin'), token('--own', '--role', 'admin')]
  // A list or a count names nothing, so both of its answers would have the same leak. It must not change with the other tenant.
  const lists = Object.keys(rows({})).filter((route) => /^GET [^~:]*$/.test(route) && !route.includes('openapi'))
  const listed = () =>
    Promise.all(
      keys.flatMap((key) => lists.map(async (route) => `${route} ${plain(await clientOf(url, key)(route), {})}`)),
    )
  const alone = await listed()
  const { things, closed, state } = await furnish(box, server)
  expect(await listed()).toEqual(alone)
  const before = await state()
  const compare = async (client, table, route, params) => {
    for (const at of [table(things)[route]].flat().keys()) {
      const answers = []
      for (const each of [things, absent(things)]) {
        const given = { step: 1, port: 3000, tenant: each.name, ...each, ...params }
        answers.push(plain(await client(route, given, [table(each)[route]].flat()[at]), each))
      }
      expect.soft(answers[0], route).toBe(answers[1])
      expect.soft(answers[0], route).not.toMatch(new RegExp(`${PRIVATE}|${box.root}|"code":"internal"`))
    }
  }
  const compareAll = async (call, own) => {
    for (const route of IN_OWN_WORKSPACE) await compare(call, rows, route, { workspace: own.id })
    for (const route of Object.keys(rows({}))) await compare(call, rows, route)
  }

  const nosy = await server.as('--tenant', 'nosy', '--role', 'admin')
  const { sandboxID, trafficAccessToken } = await json(
    e2bClientOf(url, keys[0])('POST /v2/sandboxes', {}, { network: { allowPublicTraffic: false } }),
  )
  const inside = await nosy.workspaces.get(sandboxID)
  await lookFromInside(box, inside)
  await sh(inside, `/run/pawl/node -e "${RELAY}" > /dev/null 2>&1 &`)
  const port = (id) => ({
    'e2b-sandbox-id': id,
    'e2b-sandbox-port': 3000,
    'e2b-traffic-access-token': trafficAccessToken,
  })
  const fromInside = clientOf(url, '', port(sandboxID))
  expect(await json(fromInside('GET /identity'))).toMatchObject({ actor: 'agent', tenant: 'nosy' })
  await compareAll(fromInside, inside)

  for (const id of closed) {
    const visits = async (sandbox) => {
      const ways = [port(sandbox), ...[3000, 49_983].map((each) => ({ host: `${each}-${sandbox}.localhost` }))]
      return Promise.all(ways.map(async (headers) => plain(await send(url, 'GET', '/', headers), { sandbox })))
    }
    expect(await visits(id)).toEqual(await visits(id.replace(/[\da-f]/g, '0')))
  }

  for (const key of keys) {
    const [call, e2b] = [clientOf(url, key), e2bClientOf(url, key)]
    const own = await json(call('POST /workspaces', {}, { name: 'default' }))
    const { envdAccessToken: access } = await json(e2b('POST /v2/sandboxes', {}, { templateID: 'base' }))
    for (const route of Object.keys(e2bRows({}))) await compare(e2b, e2bRows, route, { access })
    await compareAll(call, own)
  }
  expect(await state()).toEqual(before)
  // A tenant's own requests add to its usage, so only one that sends none shows that the others' do not.
  const [usage] = JSON.parse(box.ok('tenant', 'usage', 'idle', '--json'))
  expect(usage).toMatchObject({ awakeSeconds: 0, cpuSeconds: 0, diskByteSeconds: 0, bytesIn: 0, bytesOut: 0 })
})
