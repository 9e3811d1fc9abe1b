// What a gateway's routes work with.
import { type ApiRoute, type ApiServices, type Routed, type RouteMaker, routeMaker } from '../api/index.ts'
import type { ClusterFile, ClusterKeys } from '../cluster/index.ts'
import type { ClusterStore, TemplateHomeStore } from '../control/index.ts'
import type { EdgeServices } from './edge/services.ts'
import type { Health } from './health.ts'
import type { RequestLimits } from './request-limits.ts'
import type { Workers } from './workers.ts'

export interface GatewayServices extends ApiServices, EdgeServices, Pick<ClusterStore, 'homes' | 'directory'> {
  cluster: ClusterFile
  keys: ClusterKeys
  templateHomes: TemplateHomeStore
  workers: Workers
  health: Health
  requestLimits: RequestLimits
}

/** A route as a gateway serves it: by itself, by passing it on to a worker, or by refusing it. */
export interface GatewayRoute extends Pick<ApiRoute, 'at' | 'needs' | 'raw'> {
  serve(services: GatewayServices, routed: Routed): Promise<void>
}

/** Defines a route that the gateway answers itself. */
export const route: RouteMaker<GatewayServices> = routeMaker()
