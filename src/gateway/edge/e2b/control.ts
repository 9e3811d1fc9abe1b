// E2B's control calls. Lists come from the homes' directories. A call on one sandbox goes to its home.
import { TrieRouter } from 'hono/router/trie-router'
import {
  checkMayMakeSandboxes,
  checkOwns,
  describedFor,
  forbidden,
  isSnapshotCalled,
  listSnapshots,
  noSuchSandbox,
  noSuchSnapshot,
  pageOf,
  parseJson,
  readBody,
  type SandboxDetail,
  type SnapshotSummary,
  sandboxFilter,
  sendJson,
  unsupported,
  wantedMetadata,
} from '../../../api/index.ts'
import { JSON_BODY_BYTES } from '../../../model/limits.ts'
import { noteRoute } from '../../../model/request-context.ts'
import { isAtLeast, type Role } from '../../../model/roles.ts'
import { fromE2bKey } from '../../../protocol/e2b-key.ts'
import { reachOf } from '../../directory.ts'
import { homeFromTemplate } from '../../templates/homes.ts'
import { admit, type E2bCall, type E2bRequest, type Entry, reachedSandbox, subjectIn } from './call.ts'

type ControlRoute = [at: string, needs: Role, serve: (call: E2bCall, id: string) => Promise<void>]

const ROUTES: ControlRoute[] = [
  ['POST /sandboxes', 'agent', create],
  ['POST /v2/sandboxes', 'agent', create],
  ['GET /v2/sandboxes', 'viewer', list],
  ['GET /sandboxes/:id', 'viewer', describe],
  ['GET /sandboxes/:id/metrics', 'viewer', passToSandbox],
  ['DELETE /sandboxes/:id', 'agent', passToSandbox],
  ['POST /sandboxes/:id/connect', 'agent', passToSandbox],
  ['POST /v2/sandboxes/:id/connect', 'agent', passToSandbox],
  ['POST /sandboxes/:id/timeout', 'agent', passToSandbox],
  ['POST /sandboxes/:id/pause', 'agent', passToSandbox],
  ['PUT /sandboxes/:id/network', 'agent', passToSandbox],
  ['POST /sandboxes/:id/fork', 'agent', passToSandbox],
  ['POST /sandboxes/:id/snapshots', 'agent', passToSandbox],
  ['GET /snapshots', 'viewer', listReachedSnapshots],
  ['DELETE /templates/:id', 'agent', removeSnapshots],
]

const router = new TrieRouter<ControlRoute>()
for (const route of ROUTES) router.add(...(route[0].split(' ') as [string, string]), route)

export async function answerControl(asked: E2bRequest): Promise<void> {
  const { request, path, tokens } = asked
  const call = await admit(asked, await tokens.chainOf(fromE2bKey(String(request.headers['x-api-key']))))
  const [route, params] = router.match(request.method ?? '', path)[0][0] ?? []
  if (!route && /^(\/v\d)?\/templates\b/.test(path))
    throw unsupported('building templates in a cluster', 'set a sandbox up, and start others from its snapshot')
  if (!route) throw unsupported(`E2B's call ${request.method} ${path}`)
  const [at, needs, serve] = route
  noteRoute(at)
  if (!isAtLeast(call.identity.role, needs)) throw forbidden(call.identity, needs)
  await serve(call, String(params?.id ?? ''))
}

async function create(call: E2bCall): Promise<void> {
  const { identity, request, workers } = call
  const body = await readBody(request, JSON_BODY_BYTES)
  const { templateID } = Object(parseJson(body))
  checkMayMakeSandboxes(identity)
  const source =
    typeof templateID === 'string' && templateID !== 'base'
      ? ((await homeToForkIn(call, templateID)) ?? (await homeFromTemplate(call, templateID.replace(/:default$/, ''))))
      : undefined
  await call.passOn(source ?? (await workers.newHome(identity.tenant)), { body })
}

/** A sandbox from a snapshot or from `WORKSPACE:CHECKPOINT` is a fork, and so joins the home of its source. */
async function homeToForkIn(call: E2bCall, template: string): Promise<string | undefined> {
  const { directory, identity } = call
  const snapshot = (await snapshotsCalled(call, template)).at(-1)
  if (snapshot || !template.includes(':')) return snapshot?.home
  const named = await directory.workspaces({ ...reachOf(identity), name: template.split(':')[0] })
  return named.find(({ tenant }) => tenant === identity.tenant)?.home
}

async function list(call: E2bCall): Promise<void> {
  const { directory, identity, query, request, response } = call
  const among = { ...reachOf(identity), labels: wantedMetadata(query) }
  const isWanted = sandboxFilter(query)
  const found = ((await directory.routes('sandbox', among)) as Entry<SandboxDetail>[])
    .map(({ workspace, detail }) => ({ id: workspace, description: detail.description }))
    .filter(({ description }) => isWanted(description))
  const page = pageOf(call, found).map(({ description }) => describedFor(request, description))
  sendJson(response, 200, page)
}

/** The directory of a home that is awake can be a moment behind, so its worker answers. */
async function describe(call: E2bCall, id: string): Promise<void> {
  const { isAwake, home, detail } = await openSandbox(call, id)
  if (isAwake) await call.passOn(home)
  else sendJson(call.response, 200, describedFor(call.request, detail.description))
}

async function passToSandbox(call: E2bCall, id: string): Promise<void> {
  await call.passOn((await openSandbox(call, id)).home)
}

async function openSandbox(call: E2bCall, id: string): Promise<Entry<SandboxDetail>> {
  const found = await reachedSandbox(call, id)
  if (!found) throw noSuchSandbox(id)
  return found
}

async function listReachedSnapshots(call: E2bCall): Promise<void> {
  const reached = (await snapshots(call)).map(({ detail }) => detail)
  sendJson(call.response, 200, listSnapshots(call, reached))
}

/** Snapshots in several homes can have one name. Each home removes its own, and the first failure is the answer. */
async function removeSnapshots(call: E2bCall, idOrName: string): Promise<void> {
  const doomed = await snapshotsCalled(call, idOrName)
  if (doomed.length === 0) throw noSuchSnapshot(idOrName)
  for (const each of doomed) checkOwns(call.identity, subjectIn(each))
  for (const home of new Set(doomed.map((each) => each.home))) {
    await call.passOn(home, { body: Buffer.alloc(0), keepsSuccess: true })
    if (call.response.headersSent) return
  }
  call.response.writeHead(204).end()
}

/** The snapshots that the caller reaches, oldest first. */
async function snapshots({ directory, identity }: E2bCall): Promise<Entry<SnapshotSummary>[]> {
  return (await directory.routes('snapshot', reachOf(identity))) as Entry<SnapshotSummary>[]
}

async function snapshotsCalled(call: E2bCall, idOrName: string): Promise<Entry<SnapshotSummary>[]> {
  return (await snapshots(call)).filter(({ detail }) => isSnapshotCalled(call.identity, detail, idOrName))
}
