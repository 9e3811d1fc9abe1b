// Who is behind a request. An agent is known by the stream that it came through, never by what it claims.
import type { IncomingMessage } from 'node:http'
import { userInfo } from 'node:os'
import type { Duplex } from 'node:stream'
import type { HttpBindings } from '@hono/node-server'
import type { Context } from 'hono'
import { PawlError } from '../model/errors.ts'
import type { Caller, Workspace } from '../workspace/workspace.ts'

export interface Agent {
  workspace: Workspace
  step: number
}

export const agents = new WeakMap<Duplex, Agent>()

/** All that an agent may ask for. `ID` is its own workspace. */
const FOR_AGENTS = [
  /^GET \/(daemon|workspaces|questions|workspaces\/ID\/(status|processes|forwards|steps\/[^/]+(\/output)?))$/,
  /^POST \/(workspaces\/open|rules(\/(list|explain))?)$/,
  /^POST \/workspaces\/ID\/(log|diff|checkpoints|undo|restore|discard|sync|steps\/[^/]+\/kill)$/,
]

/** Only the daemon's own user can open its socket. */
const actor = ownName()

function ownName(): string {
  try {
    return userInfo().username
  } catch {
    // A container may run as a user who has no entry in /etc/passwd.
    return `uid ${process.getuid?.()}`
  }
}

export function requestOf(c: Context): IncomingMessage {
  return (c.env as HttpBindings).incoming
}

export function agentOf(c: Context): Agent | undefined {
  return agents.get(requestOf(c).socket)
}

export function callerOf({ headers, socket }: IncomingMessage): Caller {
  const [client, agent] = [headers['pawl-client'], agents.get(socket)]
  const trigger = client === 'cli' || client === 'sdk' ? client : 'api'
  return agent ? { actor: 'agent', trigger, inside: agent.step } : { actor, trigger }
}

export function checkPermitted(c: Context): void {
  const agent = agentOf(c)
  if (!agent) return
  const path = c.req.path
    .replace(/^\/v1/, '')
    .replace(/^\/workspaces\/([^/]+)\//, (whole, id) =>
      id === String(agent.workspace.id) ? '/workspaces/ID/' : whole.replace(id, '?'),
    )
  if (!FOR_AGENTS.some((route) => route.test(`${c.req.method} ${path}`))) throw notForAgents()
}

export function notForAgents(): PawlError {
  return new PawlError(
    'forbidden',
    'inside a workspace, pawl can look, run, checkpoint, undo and tighten rules, and only there',
    {
      hint: 'ask the user to run this, outside the workspace',
    },
  )
}
