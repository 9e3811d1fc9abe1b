import { type Launcher, startCommand } from '../exec/index.ts'
import { PawlError } from '../model/errors.ts'
import { outsideRequest } from '../model/request-context.ts'
import { logged } from '../store/index.ts'
import type { Registry, Workspace } from '../workspace/index.ts'
import { agentLaunchFor } from './agents.ts'
import { startNamedCheck } from './checks.ts'
import type { SessionContext } from './context.ts'
import { startEffect } from './effects.ts'
import { watchSessionFiles } from './file-watch.ts'
import { liveSessions, sessionsOf } from './records.ts'
import { startSession, wrapUp } from './session.ts'

/** Starts a job as what it is: a check, a side effect, a session or a plain command. */
export function launcher(sessionContext: SessionContext): Launcher {
  return async (workspace, caller, job, client) => {
    const kinds = [job.check, job.once, job.agent ?? (job.unattended || undefined)].filter((kind) => kind !== undefined)
    if (kinds.length > 1)
      throw new PawlError('invalid', 'a command is a check, a side effect or a session, and only one of them')
    if (job.command.length === 0 && job.check === undefined && job.agent === undefined)
      throw new PawlError('invalid', 'there is no command')
    await wrapUpEnded(sessionContext, workspace)
    if (job.check !== undefined) return startNamedCheck(workspace, caller, job.check, job, client)
    if (job.once) return startEffect(sessionContext.ledger, workspace, caller, job.once, job, client)
    const agentLaunch = agentLaunchFor(workspace, job)
    return agentLaunch
      ? startSession(sessionContext, workspace, caller, job, agentLaunch, client)
      : startCommand(workspace, caller, job, client)
  }
}

/** Wraps up the sessions whose end nobody waited for, as after a crash. Takes the workspace's lock itself. */
export async function wrapUpEnded(sessionContext: SessionContext, workspace: Workspace): Promise<void> {
  const isKnownToRun =
    workspace.workingCopy?.channel.isOpen && liveSessions(workspace).length === sessionsOf(workspace).length
  if (sessionsOf(workspace).length === 0 || isKnownToRun) return
  await workspace.withLock('changes', (locked) => wrapUp(sessionContext, locked))
}

/** Takes over the sessions that an earlier daemon started. */
export function adoptSessions(sessionContext: SessionContext, registry: Registry): void {
  for (const workspace of registry.unfinished()) adoptSessionsOf(sessionContext, registry, workspace)
}

/** Wraps up the sessions of one workspace that began before this daemon did, or before the workspace was removed. */
export function adoptSessionsOf(sessionContext: SessionContext, registry: Registry, workspace: Workspace): void {
  const adopted = new Set(sessionsOf(workspace).map(({ step }) => step))
  if (adopted.size === 0) return
  const see = (): void =>
    void outsideRequest(
      () =>
        wrapUpEnded(sessionContext, workspace).then(
          () => watchSessionFiles(workspace),
          logged('could not wrap up a session'),
        ),
      workspace,
    )
  const stop = registry.eventBus.listen((event, { id }) => {
    if (id === workspace.id && event.type === 'step-ended' && adopted.delete(event.step)) see()
    if (adopted.size === 0) stop()
  })
  see()
}
