// Identifies an agent inside a workspace by the stream that its request came through, never by what it claims.

import type { IncomingMessage } from 'node:http'
import type { ConnectionOrigin, Identity } from '../api/index.ts'
import { PawlError } from '../model/errors.ts'
import { fetchedBy } from '../review/index.ts'
import type { Workspace } from '../workspace/index.ts'

export function originInside(workspace: Workspace, step: number, service: 'api' | 'hooks'): ConnectionOrigin {
  const inside = (request: IncomingMessage, trigger: string): Identity => {
    const { id, tenant, agentState, ownership, workingCopy, log } = workspace
    // A web page in a browser inside the workspace can reach the hooks' address too, so refuse any `Origin`.
    if (service === 'hooks' && (!/^\/v1\/agent-hook(\?|$)/.test(request.url ?? '') || request.headers.origin))
      throw new PawlError('forbidden', "this address is for an agent's hooks")
    const { session, unattended } = log.started(step) ?? {}
    const marks = [`workspace ${id}`, ...(ownership.owners ?? [])]
    const { env: host = {}, starter } = workingCopy?.steps.origins.get(step) ?? {}
    return {
      actor: 'agent',
      tenant,
      trigger,
      role: 'agent',
      isScoped: true,
      scope: [id],
      marks,
      inside: { workspace: id, step },
      session,
      unattended,
      fetched: fetchedBy(workspace, step),
      host,
      starter,
      profile: agentState.sessions?.[session ?? '']?.profile,
    }
  }
  return { inside }
}
