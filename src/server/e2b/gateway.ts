// Serves E2B's protocol on `pawl serve`. Its requests are distinguished from pawl's own by their credentials.

import type { IncomingMessage, ServerResponse } from 'node:http'
import { TrieRouter } from 'hono/router/trie-router'
import {
  type DiskEffect,
  diskEffectOf,
  e2bCaller,
  e2bCallOf,
  forbidden,
  type Identity,
  pathAndQuery,
  reaches,
  readJson,
  refuseControl,
  refuseInner,
  refuseRpc,
  sandboxIsGone,
  sandboxPortOf,
  sendFailure,
  sendJson,
  servedBy,
  unsupported,
  whenGone,
} from '../../api/index.ts'
import { noteChange, noteRequest, noteRoute, noteWorkspace } from '../../model/request-context.ts'
import { isAtLeast } from '../../model/roles.ts'
import { fromE2bKey } from '../../protocol/e2b-key.ts'
import type { DaemonServices } from '../route.ts'
import { addressee } from './access.ts'
import { receiveUpload, UPLOADS } from './builds/routes.ts'
import type { ControlRoute, E2bCall, InnerRoutes } from './call.ts'
import { CONTROL_ROUTES } from './control.ts'
import { FILE_ROUTES } from './files.ts'
import { keepSampling } from './metrics.ts'
import { visit } from './ports.ts'
import { PROCESS_ROUTES } from './processes.ts'
import { ensureRunning, findSandbox, isPaused } from './sandboxes.ts'

/** The user names that the SDK may ask for. Both mean the one user that a workspace has. */
const USERS = ['user', 'root']
const INNER_ROUTES: InnerRoutes = { ...PROCESS_ROUTES, ...FILE_ROUTES }
/** The inner calls that a token may make over its disk limit, by the last part of their paths. */
const SPARED = /\/(Stat|ListDir|WatchDir|Remove|List|Connect|CloseStdin|Update|SendSignal)$|^GET /
/** The inner calls that are left out of the audit log: those that only read, and keystrokes. */
const UNAUDITED = /\/(Stat|ListDir|WatchDir|List|Connect|CloseStdin|Update|SendInput|StreamInput)$|Watcher|^GET /

const controlRouter = new TrieRouter<ControlRoute>()
for (const route of CONTROL_ROUTES) controlRouter.add(...(route.at.split(' ') as [string, string]), route)

type E2bRequest = Omit<E2bCall, 'identity'> & { path: string }

/** Proxies a request for a sandbox's port. Returns false if the request is for something else. */
export async function proxySandboxPort(
  parts: DaemonServices,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<boolean> {
  const served = servedBy(request)
  const destination = served && sandboxPortOf(request, served)
  if (destination) noteRequest({ protocol: 'preview', port: destination.port })
  if (destination)
    await visit(parts, destination, request, response).catch((failure) =>
      sendFailure(request, response, failure, (error) =>
        refuseInner(response, error, { sandboxId: destination.id, port: destination.port }),
      ),
    )
  return destination !== undefined
}

/** Answers a request in E2B's protocol. Returns false if the request is not in that protocol. */
export async function answerE2b(
  parts: DaemonServices,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<boolean> {
  const { url = '' } = request
  const served = servedBy(request)
  if (served && url.startsWith(UPLOADS)) {
    await receiveUpload(parts, request, url).then(
      () => response.end(),
      (failure) => sendFailure(request, response, failure, (error) => refuseControl(response, error)),
    )
    return true
  }
  const kind = e2bCallOf(request)
  if (!served || !kind) return false
  const isInner = kind === 'inner'
  const [path, query] = pathAndQuery(request)
  noteRequest({ protocol: 'e2b' })
  const gone = whenGone(request, response)
  const e2bRequest = { ...parts, served, request, response, path, query: new URLSearchParams(query), gone }
  const refuse = !isInner ? refuseControl : path.includes('.') ? refuseRpc : refuseInner
  await (isInner ? answerInner(e2bRequest) : answerControl(e2bRequest)).catch((failure) =>
    sendFailure(request, response, failure, (error) => refuse(response, error)),
  )
  parts.daemon.afterWork()
  return true
}

async function answerControl(e2bRequest: E2bRequest): Promise<void> {
  const { request, response, path, tokens } = e2bRequest
  const identity = await admit(e2bRequest, await tokens.chainOf(fromE2bKey(String(request.headers['x-api-key']))))
  const [route, params] = controlRouter.match(request.method ?? '', path)[0][0] ?? []
  if (!route) throw unsupported(`E2B's call ${request.method} ${path}`)
  noteRoute(route.at)
  if (!isAtLeast(identity.role, route.needs)) throw forbidden(identity, route.needs)
  const [id, body] = [String(params?.id ?? ''), await readJson(request)]
  const sandbox = findSandbox(e2bRequest.registry, id)
  const workspace = sandbox && reaches(identity, sandbox) ? sandbox : undefined
  noteWorkspace(workspace)
  const [isChange, { replication }] = [request.method !== 'GET', e2bRequest.registry]
  if (isChange) noteChange()
  // Gateways learn of a change with its push. While pushes fail, refuse before anything is done.
  if (isChange && replication.isFailing) await replication.pushed()
  const result = await e2bRequest.tenantRemoval.during(identity.tenant, () =>
    e2bRequest.quotas.spend(identity, { effect: diskEffectOf(route), workspace }, () =>
      route.handle({ ...e2bRequest, identity }, id, body),
    ),
  )
  if (isChange) await replication.pushed()
  if (result === undefined) response.writeHead(204).end()
  else sendJson(response, route.status ?? 200, result)
}

async function answerInner(e2bRequest: E2bRequest): Promise<void> {
  const { request, response, path, query, tokens } = e2bRequest
  const { id, token } = await addressee(e2bRequest)
  const identity = await admit(e2bRequest, await tokens.chain(token))
  const sandbox = findSandbox(e2bRequest.registry, id)
  if (!sandbox || !reaches(identity, sandbox)) throw sandboxIsGone()
  const at = `${request.method} ${path}`
  if (at === 'GET /health') return void response.writeHead(isPaused(sandbox) ? 502 : 204).end()
  const route = INNER_ROUTES[at]
  if (!route) throw unsupported(`E2B's call ${at}`)
  noteRoute(at)
  noteWorkspace(sandbox)
  const basic = Buffer.from(request.headers.authorization?.replace(/^Basic /, '') ?? '', 'base64').toString()
  const user = query.get('username') || basic.split(':')[0]
  if (user && !USERS.includes(user)) throw unsupported(`the user ${JSON.stringify(user)}`, 'a sandbox has one user')
  if (!UNAUDITED.test(at)) noteChange()
  await ensureRunning(e2bRequest, sandbox)
  keepSampling(sandbox)
  const effect: DiskEffect = SPARED.test(at) ? 'frees' : 'adds'
  await e2bRequest.quotas.spend(identity, { effect, workspace: sandbox }, () =>
    route({ ...e2bRequest, identity, sandbox }),
  )
}

/** Turns a token's chain into an identity, has the request cut off if the token ends, and waits for its turn. */
async function admit(
  { served, response, tokens, quotas, gone }: E2bRequest,
  chain: Parameters<typeof e2bCaller>[0],
): Promise<Identity> {
  const identity = e2bCaller(chain, served)
  tokens.holdRequest(identity.token.id, response)
  await quotas.admit(identity, served, () => gone)
  return identity
}
