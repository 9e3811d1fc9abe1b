// The gateway's HTTP server.
import type { Server } from 'node:http'
import { answerProbe, httpServer, servedBy } from '../api/index.ts'
import { answerE2b, proxySandboxPort } from './edge/e2b/entrance.ts'
import { answerPreview } from './edge/previews.ts'
import { GATEWAY_ROUTES } from './routes/all.ts'
import type { GatewayServices } from './services.ts'

export function gatewayServer(services: GatewayServices): Server {
  return httpServer(GATEWAY_ROUTES, {
    tokens: services.tokens,
    isStopping: () => false,
    follow: (exchange, respond) => services.observer.follow(exchange, respond),
    answerForAnyHost: async (request, response) =>
      (await answerPreview(services, request, response)) ||
      (await proxySandboxPort(services, request, response)) ||
      answerProbe(services, request, response),
    answerE2b: (request, response) => answerE2b(services, request, response),
    async serve(route, routed) {
      await services.requestLimits.admit(routed.identity, servedBy(routed.request), routed.gone)
      await route.serve(services, routed)
    },
  })
}
