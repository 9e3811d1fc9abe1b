import { startCommand } from '../exec/provision.ts'
import type { Launcher } from '../exec/run.ts'
import { PawlError } from '../model/errors.ts'
import { catchUp } from '../runtime/lifecycle.ts'
import type { Registry } from '../workspace/registry.ts'
import type { Workspace } from '../workspace/workspace.ts'
import { castingFor } from './agents.ts'
import { startNamedCheck } from './checks.ts'
import type { Desk } from './context.ts'
import { startEffect } from './effects.ts'
import { liveSessions, sessionsOf } from './records.ts'
import { startSession, wrapUp } from './session.ts'
import { tendSessions } from './tending.ts'

/** Starts a job as what it is: a check, a side effect, a session or a plain command. */
export function launcher(desk: Desk): Launcher {
  return async (workspace, caller, job, client) => {
    const kinds = [job.check, job.once, job.agent ?? (job.unattended || undefined)].filter((kind) => kind !== undefined)
    if (kinds.length > 1)
      throw new PawlError('invalid', 'a command is a check, a side effect or a session, and only one of them')
    if (job.command.length === 0 && job.check === undefined && job.agent === undefined)
      throw new PawlError('invalid', 'there is no command')
    await wrapUpEnded(desk, workspace)
    if (job.check !== undefined) return startNamedCheck(workspace, caller, job.check, job, client)
    if (job.once) return startEffect(desk.ledger, workspace, caller, job.once, job, client)
    const casting = castingFor(workspace, job)
    return casting
      ? startSession(desk, workspace, caller, job, casting, client)
      : startCommand(workspace, caller, job, client)
  }
}

/** For sessions whose end nobody waited for, as after a crash. Call in no turn. */
export async function wrapUpEnded(desk: Desk, workspace: Workspace): Promise<void> {
  const isKnownToRun =
    workspace.machine?.channel.isOpen && liveSessions(workspace).length === sessionsOf(workspace).length
  if (sessionsOf(workspace).length === 0 || isKnownToRun) return
  await workspace.inTurn(async () => {
    await catchUp(workspace)
    await wrapUp(desk, workspace)
  })
}

/** Takes up the sessions that an earlier daemon started. */
export function adoptSessions(desk: Desk, registry: Registry): void {
  for (const workspace of registry.all()) adoptSessionsOf(desk, registry, workspace)
}

/** Wraps up the sessions of one workspace that began before this daemon did, or before the workspace was removed. */
export function adoptSessionsOf(desk: Desk, registry: Registry, workspace: Workspace): void {
  const adopted = new Set(sessionsOf(workspace).map(({ step }) => step))
  if (adopted.size === 0) return
  const see = (): void => void wrapUpEnded(desk, workspace).then(() => tendSessions(workspace), console.error)
  const stop = registry.happenings.listen((event, { id }) => {
    if (id === workspace.id && event.type === 'step-ended' && adopted.delete(event.step)) see()
    if (adopted.size === 0) stop()
  })
  see()
}
