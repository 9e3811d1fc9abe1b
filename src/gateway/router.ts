// The gateway's HTTP server.
import type { Server } from 'node:http'
import { answerProbe, httpServer, servedBy } from '../api/index.ts'
import { GATEWAY_ROUTES } from './routes/all.ts'
import type { GatewayServices } from './services.ts'

export function gatewayServer(services: GatewayServices): Server {
  return httpServer(GATEWAY_ROUTES, {
    tokens: services.tokens,
    isStopping: () => false,
    follow: (exchange, respond) => services.observer.follow(exchange, respond),
    answerForAnyHost: (request, response) => answerProbe(services, request, response),
    answerE2b: async () => false,
    async serve(route, routed) {
      await services.requestLimits.admit(routed.identity, servedBy(routed.request), routed.gone)
      await route.serve(services, routed)
    },
  })
}
