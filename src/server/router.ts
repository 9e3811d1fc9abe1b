// The daemon's HTTP server. It holds each request to its caller's limits, and finds the workspace in its path.
import type { Server } from 'node:http'
import {
  answerProbe,
  checkPermitted,
  diskEffectOf,
  type Exchange,
  httpServer,
  inputOf,
  type Routed,
  type Serving,
  sendAnswer,
  servedBy,
  subjectOf,
} from '../api/index.ts'
import { noteWorkspace } from '../model/request-context.ts'
import { answerE2b, proxySandboxPort } from './e2b/gateway.ts'
import type { Call, DaemonServices, Route } from './route.ts'
import { workspaceById } from './scope.ts'

interface ServerOptions {
  maxHeaderSize?: number
  /** Sees each request first. Returns false if it has answered it. */
  admits?: ((exchange: Exchange) => boolean) | undefined
}

export function apiServer(routes: Route[], parts: DaemonServices, { maxHeaderSize, admits }: ServerOptions): Server {
  const serving: Serving<Route> = {
    tokens: parts.tokens,
    isStopping: parts.daemon.isStopping,
    follow: async (exchange, respond) =>
      admits?.(exchange) === false ? undefined : parts.observer.follow(exchange, respond),
    answerForAnyHost: async (request, response) =>
      (await parts.previews.answerPassedOn(request, response)) ||
      (await proxySandboxPort(parts, request, response)) ||
      answerProbe(parts, request, response),
    answerE2b: (request, response) => answerE2b(parts, request, response),
    serve: (route, routed) => parts.tenantRemoval.during(routed.identity.tenant, () => serve(route, parts, routed)),
  }
  return httpServer(routes, serving, maxHeaderSize)
}

async function serve(route: Route, parts: DaemonServices, routed: Routed): Promise<void> {
  const { identity, request, param, gone } = routed
  const { registry, quotas, daemon } = parts
  await quotas.admit(identity, servedBy(request), gone)
  checkPermitted(route, identity, request)
  const asker = { registry, identity }
  const workspace = route.at.includes('/:workspace') ? workspaceById(asker, Number(param('workspace'))) : undefined
  noteWorkspace(workspace)
  const input = await inputOf(route, request)
  const call: Call<unknown> = {
    ...parts,
    ...routed,
    input,
    get workspace() {
      return workspace ?? workspaceById(asker, 0)
    },
    get gone() {
      return gone()
    },
  }
  await sendAnswer(route, routed, subjectOf(identity, workspace, input), () =>
    quotas.spend(identity, { effect: diskEffectOf(route), workspace }, () => route.handle(call)),
  )
  if (request.method !== 'GET') daemon.afterWork()
}
