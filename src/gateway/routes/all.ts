// How a gateway serves each route of the API. A test fails for a route that has no entry here.
import { SHARED_ROUTES } from '../../api/index.ts'
import { ENDPOINTS } from '../../protocol/endpoints/all.ts'
import { removedById, workspaceById } from '../directory.ts'
import { liveRoutes } from '../edge/live-routes.ts'
import { previewRoutes } from '../edge/previews.ts'
import type { GatewayRoute } from '../services.ts'
import { templateRoutes } from '../templates/routes.ts'
import { listRoutes } from './lists.ts'
import { namedRoutes } from './named.ts'
import { refusedRoutes } from './refused.ts'
import { type At, answered, homeOf, passed } from './ways.ts'
import { workspaceRoutes } from './workspaces.ts'

const LISTED: GatewayRoute[] = [
  ...SHARED_ROUTES.map(answered),
  ...liveRoutes,
  ...previewRoutes,
  ...listRoutes,
  ...workspaceRoutes,
  ...namedRoutes,
  ...templateRoutes,
  ...refusedRoutes,
]

/** Any other route that has a workspace's id in its path goes to that workspace's home, as it is. */
function byId(at: At): GatewayRoute[] {
  if (LISTED.some((route) => route.at === at)) return []
  if (at.includes(' /workspaces/:workspace'))
    return [passed(at, 'viewer', async (call) => homeOf(await workspaceById(call, Number(call.param('workspace')))))]
  if (at.includes(' /removed/:id'))
    return [passed(at, 'viewer', async (call) => homeOf(await removedById(call, call.param('id'))))]
  return []
}

export const GATEWAY_ROUTES: GatewayRoute[] = [...LISTED, ...(Object.keys(ENDPOINTS) as At[]).flatMap(byId)]
