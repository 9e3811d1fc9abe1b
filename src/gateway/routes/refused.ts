// The routes that have no meaning in a cluster, with the reason for each.
import { cli, prose } from '../../model/hints.ts'
import type { GatewayRoute } from '../services.ts'
import { type At, refused } from './ways.ts'

const all = (routes: At[], message: string, hint?: Parameters<typeof refused>[2]): GatewayRoute[] =>
  routes.map((at) => refused(at, message, hint))

export const refusedRoutes = [
  ...all(
    ['POST /daemon/stop', 'POST /daemon/restart', 'POST /serve'],
    'a cluster has no single daemon',
    'its gateways and workers are stopped and replaced through the scheduler',
  ),
  ...all(['POST /relink', 'POST /trust', 'POST /init'], 'a cluster has no projects in the directories of a host'),
  refused('POST /backup', 'a cluster has no store on one machine', 'back up PostgreSQL, the bucket and the key file'),
  refused('POST /gc', 'in a cluster, each worker collects the garbage of its own workspaces'),
  refused('POST /fsck', "in a cluster, a workspace's files are checked whenever a machine fetches them"),
  refused('GET /doctor', 'a gateway runs no workspaces', prose`check the cluster with ${cli`doctor --cluster FILE`}`),
  refused('POST /agent-hook', "an agent's hooks are answered only inside its workspace"),
  ...all(['GET /images', 'POST /images', 'PUT /images/:name', 'DELETE /images/:name'], 'a cluster has no named images'),
]
