// The names by which a request finds a home, other than a workspace's id, with what a gateway checks before waking it.
import type { SandboxDetail, Webhook } from '../../api/index.ts'
import type { Route } from '../../control/index.ts'
import type { KnownTrigger } from '../../exec/index.ts'
import type { Workspace } from '../../workspace/index.ts'
import { describeSandbox, isPaused, isSandbox } from '../e2b/sandboxes.ts'
import { snapshotOf } from '../e2b/templates.ts'
import type { DaemonServices } from '../route.ts'

export function routesOf({ registry, triggers }: DaemonServices): Route[] {
  return [
    ...registry.all().flatMap(e2bRoutes),
    ...triggers.all().flatMap(webhookRoutes),
    ...registry.previewTable.all().map(({ host, workspace, body }): Route => {
      const { port, public: isPublic } = JSON.parse(body)
      return { kind: 'preview', key: host, workspace, detail: { port, isPublic } }
    }),
  ]
}

/** A webhook is reached at its own host name, and by its id in the API. */
function webhookRoutes({ id, host, workspace }: KnownTrigger): Route[] {
  if (host === undefined) return []
  const detail: Webhook = { id, host }
  return [
    { kind: 'webhook', key: host, workspace, detail },
    { kind: 'trigger', key: String(id), workspace, detail },
  ]
}

function e2bRoutes(workspace: Workspace): Route[] {
  const named = { key: workspace.name, workspace: workspace.id }
  if (workspace.ownership.snapshot) return [{ kind: 'snapshot', ...named, detail: snapshotOf(workspace) }]
  if (!isSandbox(workspace)) return []
  const { isPrivate, tokens, autoResume = false } = workspace.ownership.sandbox
  const isUsable = !isPaused(workspace) || autoResume
  const detail: SandboxDetail = { description: describeSandbox(workspace), isPrivate, tokens, isUsable }
  const sandbox: Route = { kind: 'sandbox', ...named, detail }
  return isUsable ? [sandbox, { kind: 'signer', ...named, detail: tokens }] : [sandbox]
}
