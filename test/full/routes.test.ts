// Every route against every role. The daemon says which routes there are, so a new one fails here until it has a row.
import { request } from 'node:http'
import { expect, test } from 'vitest'
import { Playground } from '../support/playground.ts'
import { served } from '../support/sdk.ts'

/** In the order of what they may do. The daemon's own user is not among them, as no token stands for that. */
const CALLERS = ['anyone', 'viewer', 'agent', 'reviewer', 'tied admin', 'admin', 'owner']

const LEAST = {
  anyone:
    'GET /openapi.json, POST /hooks/{trigger}, POST /template-hooks/{id}, POST /ticket, GET /sign-in, POST /sign-in, POST /sign-in/finish',
  viewer: `GET /daemon, GET /activity, GET /events, GET /workspaces, POST /workspaces/open, GET ~, GET ~/status,
    POST ~/log, GET ~/graph, GET ~/attempt, POST ~/diff, GET ~/steps/{step}, GET ~/steps/{step}/output, GET ~/steps/{step}/wait,
    GET ~/steps/{step}/attach, GET ~/processes, GET ~/terminals, GET ~/terminals/{name}/screen,
    GET ~/terminals/{name}/attach, GET ~/files, GET ~/files/content, GET ~/files/watch, GET ~/forwards, GET ~/previews,
    GET ~/services/{name},
    GET /previews/authority,
    GET ~/triggers, POST /rules/list, POST /rules/explain, GET /questions, GET /tokens, POST /tokens,
    DELETE /tokens/{token}, GET ~/briefing, GET ~/agents, GET ~/memory, GET ~/checks, GET ~/tasks, GET ~/ledger,
    GET /templates, GET /images, GET /identity, GET /overview, GET ~/standing, GET ~/outline, GET ~/report, GET /reports/{evidence},
    GET ~/steps/{step}/recording, POST /sql, GET /removed, GET /removed/{id}/report, POST /removed/{id}/log,
    GET /removed/{id}/steps/{step}, GET /removed/{id}/steps/{step}/output, GET /removed/{id}/steps/{step}/recording,
    POST ~/hunks, POST ~/blame, POST ~/log/files, POST /artifacts/list, POST /artifacts/content, GET ~/comments, GET ~/preflight, GET ~/git`,
  agent: `PUT /templates/{name}, DELETE /templates/{name},
    POST /workspaces, PATCH ~, DELETE ~, POST ~/forks, PUT ~/policy, POST ~/pause, POST ~/resume, POST ~/stop, POST ~/setup,
    POST ~/checkpoints, POST ~/undo, POST ~/restore, POST ~/discard, POST ~/sync, POST ~/merge, GET ~/run, POST ~/steps,
    GET ~/ssh, POST ~/steps/{step}/kill, POST ~/terminals, POST ~/terminals/{name}/input, POST ~/terminals/{name}/resize,
    DELETE ~/terminals/{name}, PUT ~/files/content, DELETE ~/files, POST ~/files/directories, POST ~/files/move, POST ~/files/batch,
    POST ~/previews, DELETE ~/previews/{port}, POST ~/triggers, DELETE ~/triggers/{trigger}, POST /rules,
    POST ~/notes, POST ~/notes/promote, POST ~/mcp, POST /agent-hook, POST ~/tasks, POST ~/tasks/end, POST ~/tasks/recover,
    POST ~/claims, POST ~/claims/renew, POST ~/ledger/take, POST ~/ledger/report, POST ~/ledger/settle,
    POST ~/artifacts, POST ~/artifacts/get, POST /removed/{id}/undo, DELETE /removed/{id}/files`,
  reviewer: `POST ~/apply, POST ~/commit, DELETE ~/checkpoints/{name}, GET /questions/watch,
    POST /questions/{question}/answer, POST ~/memory/review, POST ~/approvals,
    POST ~/comments, POST ~/comments/resolve, POST ~/comments/reopen, GET ~/conflict, POST ~/conflict/resolve`,
  'tied admin': 'POST ~/resize, POST ~/export, DELETE /removed/{id}',
  admin: `PATCH /git-hosts, POST /daemon/stop, GET /doctor, POST /gc, POST /fsck, POST /backup, GET /audit, POST /relink, POST /trust, POST /init, POST ~/forwards,
    DELETE ~/forwards/{port}, POST /images, PUT /images/{name}, DELETE /images/{name}, DELETE /artifacts,
    GET /limits, GET /usage, PATCH /limits, GET /limits/defaults, PATCH /limits/defaults,
    POST /tenants, GET /tenants, DELETE /tenants/{tenant}, POST ~/export/s3, POST /imports, POST /imports/s3, GET /secrets, PUT /secrets/{name}, DELETE /secrets/{name}`,
  owner: 'POST /daemon/restart, POST /serve',
}
const ROWS = Object.entries(LEAST).flatMap(([least, routes]) =>
  routes.split(/,\s+/).map((route) => ({ least, route: route.replace('~', '/workspaces/{workspace}') })),
)

/** A body that is no JSON is found only after the checks, so a route that lets the caller in changes nothing. */
function knock(url, route, token, workspace = 1) {
  const [method, path] = route
    .replace('{workspace}', workspace)
    .replace(/\{\w+\}/g, '1')
    .split(' ')
  const headers = { ...(token && { authorization: `Bearer ${token}` }), 'content-length': method === 'GET' ? 0 : 1 }
  return new Promise((resolve, reject) =>
    request(`${url}/v1${path}`, { method, headers, agent: false }, (response) => {
      resolve({ 401: 'unauthorized', 403: 'forbidden', 500: 'broken' }[response.statusCode] ?? 'let in')
      response.destroy()
    })
      .on('error', reject)
      .end(method === 'GET' ? '' : '{'),
  )
}

test('each route lets in exactly the roles that its row says, and no missing, revoked, expired or foreign token', async () => {
  const box = new Playground()
  box.ok('run', 'true')
  box.ok('create', 'other')
  const { url, token } = await served(box)
  const document = await (await fetch(`${url}/v1/openapi.json`)).json()
  const routes = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  )
  expect(routes.sort()).toEqual(ROWS.map(({ route }) => route).sort())

  const ended = {
    none: undefined,
    revoked: token('--role', 'admin'),
    expired: token('--role', 'admin', '--ttl', '0.001'),
    unknown: 'pawl_x',
  }
  box.ok('token', 'revoke', '1')
  const tokens = {
    ...Object.fromEntries(['viewer', 'agent', 'reviewer', 'admin'].map((role) => [role, token('--role', role)])),
    'tied admin': token('--role', 'admin', '-w', 'default'),
  }
  for (const { route, least } of ROWS) {
    // A webhook wants its signature, whatever the token.
    const letIn = route.includes('hooks/') ? 'unauthorized' : 'let in'
    for (const [name, given] of Object.entries(ended))
      expect(await knock(url, route, given), `${route}, ${name}`).toBe(least === 'anyone' ? letIn : 'unauthorized')
    for (const [caller, given] of Object.entries(tokens))
      expect(await knock(url, route, given), `${route}, ${caller}`).toBe(
        CALLERS.indexOf(caller) >= CALLERS.indexOf(least) ? letIn : 'forbidden',
      )
    for (const id of route.includes('{workspace}') ? [2, 99] : [])
      expect(await knock(url, route, tokens['tied admin'], id), `${route}, another workspace`).toBe('forbidden')
  }
  expect(box.kinds()).toEqual(['run'])
})

test('the OpenAPI document has the schemas of requests and answers, and no reference that leads nowhere', () => {
  const box = new Playground()
  box.ok('daemon', 'start')
  const text = box.host('curl -s --unix-socket "$PAWL_HOME/run/daemon.sock" http://pawl/v1/openapi.json')
  const { paths, components } = JSON.parse(text)
  const { requestBody, responses } = paths['/workspaces/{workspace}/merge'].post
  expect(requestBody.content['application/json'].schema).toMatchObject({
    required: ['from'],
    additionalProperties: false,
  })
  expect(responses[200].content['application/json'].schema).toEqual({ $ref: '#/components/schemas/Moved' })
  for (const [, name] of text.matchAll(/"\$ref":"([^"]*)"/g))
    expect(components.schemas).toHaveProperty([name.replace('#/components/schemas/', '')])
  const ids = Object.values(paths).flatMap((methods) => Object.values(methods).map(({ operationId }) => operationId))
  expect(new Set(ids).size).toBe(ids.length)
})
