// The ways into a workspace from outside: forwards, previews, schedules and webhooks.

import type { z } from 'zod'
import { rememberEnvironment } from '../../access/index.ts'
import { actsForTenant, forbidden, ownsHost, triggerSecret } from '../../api/index.ts'
import type { KnownTrigger } from '../../exec/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, prose } from '../../model/hints.ts'
import { isAtLeast } from '../../model/roles.ts'
import type { Notice } from '../../protocol/api.ts'
import type { naming } from '../../protocol/endpoints/exposure.ts'
import type { Trigger } from '../../protocol/live.ts'
import { type Call, type DaemonServices, route, withLock } from '../route.ts'
import { deriverOf } from '../signing.ts'
import { deliver } from '../webhooks.ts'

const LINK_SECONDS = 3600

export const exposureRoutes = [
  route({
    at: 'GET /workspaces/:workspace/forwards',
    summary: 'Its forwarded ports',
    needs: 'viewer',
    handle: ({ workspace }) => workspace.forwards.list(),
  }),
  route({
    at: 'POST /workspaces/:workspace/forwards',
    summary: "Make a port of the host's loopback lead to one of its own",
    needs: 'host',
    handle: withLock('none', ({ forwards }, _, input) => forwards.add(input.port, input.hostPort ?? input.port)),
  }),
  route({
    at: 'DELETE /workspaces/:workspace/forwards/:port',
    summary: 'Close a forward',
    needs: 'host',
    handle: ({ workspace, param }) => workspace.forwards.remove((forward) => forward.port === Number(param('port'))),
  }),
  route({
    at: 'GET /workspaces/:workspace/previews',
    summary: 'Its previews, without their links',
    needs: 'viewer',
    handle: ({ previews, workspace }) => previews.list(workspace),
  }),
  route({
    at: 'POST /workspaces/:workspace/previews',
    summary: 'Give a port an HTTPS name, and sign a link to it. A public one of a project needs a reviewer',
    needs: 'agent',
    notInside: true,
    async handle(call) {
      const { previews, workspace, identity, input } = call
      // A project's workspace has files of the host, so a person must choose to publish it.
      if (input.public && workspace.project.source.hostAccess && !isAtLeast(identity.role, 'reviewer'))
        throw forbidden(identity, 'reviewer')
      const { domain, notices } = await prepareDomain(call)
      const wanted = Math.ceil(Date.now() + (input.ttlSeconds ?? LINK_SECONDS) * 1000)
      const pass = {
        expires: Math.min(wanted, Date.parse(identity.token?.expiresAt ?? '') || wanted),
        token: identity.token?.id,
      }
      return { ...(await previews.add(workspace, input.port, domain, input.public ? 'public' : pass)), notices }
    },
  }),
  route({
    at: 'DELETE /workspaces/:workspace/previews/:port',
    summary: "Close a port's previews",
    needs: 'agent',
    notInside: true,
    handle: ({ previews, workspace, param }) => previews.remove(workspace, Number(param('port'))),
  }),
  route({
    at: 'GET /previews/authority',
    summary: 'The certificate to trust for previews below `localhost`',
    needs: 'viewer',
    handle: ({ previews }) => ({ certificate: previews.domains.localCertificate }),
  }),
  route({
    at: 'GET /workspaces/:workspace/triggers',
    summary: 'Its schedules and webhooks',
    needs: 'viewer',
    handle: (call) => Promise.all(call.triggers.of(call.workspace).map((trigger) => describe(call, trigger))),
  }),
  route({
    at: 'POST /workspaces/:workspace/triggers',
    summary: 'Run a command on a schedule, or on each signed request',
    needs: 'agent',
    notInside: true,
    status: 201,
    async handle(call) {
      const { registry, previews, triggers, workspace, identity, input } = call
      const { actor, role, token, host: env = input.ambient } = identity
      const { domain, notices = [] } = input.webhook ? await prepareDomain(call) : {}
      if (env) await workspace.withLock('none', (locked) => rememberEnvironment(locked, env))
      const id = await registry.triggerTable.clusterId?.()
      const trigger = triggers.add(
        workspace,
        {
          command: input.command,
          cron: input.cron,
          cwd: input.cwd,
          timeoutSeconds: input.timeoutSeconds,

          kind: domain ? 'webhook' : 'cron',
          host: domain && previews.freeHost(workspace, domain, 'hook'),
          actor,
          role,
          // A tenant's triggers go on when it replaces its keys.
          token: actsForTenant(identity) ? undefined : token?.id,
        },
        id,
      )
      return {
        ...(await describe(call, trigger)),
        secret: domain && triggerSecret(deriverOf(registry.store.catalog), trigger),
        notices,
      }
    },
  }),
  route({
    at: 'DELETE /workspaces/:workspace/triggers/:trigger',
    summary: 'Remove a trigger',
    needs: 'agent',
    notInside: true,
    handle({ triggers, workspace, param }) {
      const trigger = triggers.of(workspace).find(({ id }) => String(id) === param('trigger'))
      if (!trigger)
        throw new PawlError('not-found', `the workspace has no trigger ${param('trigger')}`, {
          hint: prose`list them with ${cliIn(workspace.subject)`trigger ls`}`,
        })
      triggers.remove(trigger.id)
    },
  }),
  route({
    at: 'POST /hooks/:trigger',
    summary:
      "Deliver a webhook, as at its own URL. Its signature stands in for a token, and the body is the command's input",
    needs: 'nothing',
    status: 202,
    handle: ({ registry, triggers, request, param }) =>
      deliver(registry, triggers, triggers.find(Number(param('trigger')) || 0), request),
  }),
]

/**
 * Prepares the requested domain. Only an admin of the host can add or configure one. Others may use an existing one.
 */
async function prepareDomain({
  previews,
  identity,
  input,
  request,
}: Call<z.output<typeof naming>>): Promise<{ domain: string; notices: Notice[] }> {
  const { domain = previews.usualDomain, cert, key, listen } = input
  const isNew = domain !== previews.usualDomain && !Object.hasOwn(previews.domains.all, domain)
  if ((isNew || (cert ?? key ?? listen) !== undefined) && !ownsHost(identity)) throw forbidden(identity, 'host')
  return { domain, notices: await previews.prepare(domain, { cert, key, listen }, request) }
}

async function describe({ previews, triggers }: DaemonServices, trigger: KnownTrigger): Promise<Trigger> {
  const { id, kind, cron, host, lastStep, problem } = trigger
  return {
    id,
    kind,
    command: trigger.command,
    cron,
    nextAt: triggers.nextAt(id),
    url: host && (await previews.urlOf(host)),
    lastStep,
    problem,
  }
}
