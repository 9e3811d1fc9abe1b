// Decides who may read a session's prompts. Its arguments, output and screen show them too, and so are as private.

import { type Identity, tokenIn } from '../api/index.ts'
import type { History } from '../evidence/index.ts'
import { showsPrompts } from '../model/agents.ts'
import { PawlError } from '../model/errors.ts'
import type { Outline } from '../protocol/record.ts'

type Logs = History & { id: number }

/** Whether the identity is an agent's. A token that an agent hands on, or that a model uses, must not get it more. */
export function actsForAgent({ role, trigger, isFromAgent }: Identity): boolean {
  return role === 'agent' || trigger === 'mcp' || isFromAgent === true
}

/** A person may read every session's prompts. An agent may read those of its own session, and of those that it started. */
function mayRead({ id, log }: Logs, identity: Identity, step: number): boolean {
  if (!actsForAgent(identity)) return true
  const { inside, session, marks } = identity
  const ancestry = log.ancestry(step)
  if (inside?.workspace === id)
    return ancestry.some((each) => each.step === inside.step || (session !== undefined && each.session === session))
  const root = ancestry.at(-1)
  if (root?.actor !== 'agent') return !inside && marks.includes(`token ${tokenIn(root?.actor)}`)
  // Every command in a workspace and every MCP client is the actor `agent`, so the name does not tell who it was.
  const starter = root.agent ? root.startedBy : root.session
  return identity.actor === 'agent' && starter === session && (inside !== undefined || root.trigger === 'mcp')
}

function isPrivate(logs: Logs, identity: Identity, step: number): boolean {
  return showsPrompts(logs.log.started(step) ?? {}) && !mayRead(logs, identity, step)
}

/** Returns `step`, or throws if it is a session whose output and terminal are closed to the identity. */
export function checkNotPrivate(logs: Logs, identity: Identity, step: number): number {
  if (!isPrivate(logs, identity, step)) return step
  throw new PawlError('forbidden', `step ${step} belongs to another session, and would show that session's prompts`, {
    hint: 'its tool calls are steps of their own, which an agent may read',
  })
}

/**
 * Gives each prompt its text and each session its whole command, with every word cut to `most` characters. Steps are
 * read without them, so no other answer can give one away.
 */
export function withPrompts<T extends Outline>(logs: Logs, identity: Identity, steps: T[], most?: number): T[] {
  return steps.map((step) => {
    const maySee = (step.kind === 'prompt' || step.agent) && mayRead(logs, identity, step.step)
    const words = maySee ? logs.log.prompts.of(step.step)?.map((word) => word.slice(0, most)) : undefined
    return words ? { ...step, ...(step.agent ? { command: words } : { prompt: words[0] }) } : step
  })
}

/** Cuts down the arguments of the processes of each session that is closed to the identity. */
export function withoutPrivateArguments<T extends { step: number; command: string[] }>(
  logs: Logs,
  identity: Identity,
  processes: T[],
): T[] {
  // An agent may run as `node` or under a shell, so a process need not have the agent's name.
  return processes.map((each) =>
    isPrivate(logs, identity, each.step) ? { ...each, command: each.command.slice(0, 1) } : each,
  )
}
