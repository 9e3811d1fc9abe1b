// Provisions a workspace before it is used: runs `setup:` and starts `services:`.

import { hostEnvironment, withCallerEnv } from '../access/index.ts'
import { noticeOf } from '../model/errors.ts'
import type { Notice } from '../protocol/api.ts'
import { hasInterruptedServices, thaw } from '../runtime/index.ts'
import type { Caller, Client, Workspace } from '../workspace/index.ts'
import { bringUpToDate, type Job, readyWorkingCopy, type StartedRun, startRun } from './run.ts'
import { startServices } from './services.ts'
import { ensureSetup } from './setup/setup.ts'

/**
 * Starts a command. `setup:` and `services:` come first, unless the job is bare or comes from inside the workspace.
 * A service that the command's sync has stopped is started again.
 */
export async function startCommand(
  workspace: Workspace,
  caller: Caller,
  job: Job,
  client?: Client,
): Promise<StartedRun> {
  // A caller inside the workspace must not wait for provisioning, because it may be `setup:` itself.
  const skips = job.bare || caller.inside?.workspace === workspace.id
  const notices = skips ? [] : await provision(workspace, withCallerEnv(caller, job.env))
  const run = await startRun(workspace, caller, job, client, notices)
  // The sync in `startRun` may have stopped a service.
  void restartServices(workspace, caller).then((problems) => workspace.pendingNotices.push(...problems))
  return run
}

/** Runs a verb that may replace files, and then starts the services that it had to stop, also if it fails. */
export async function restartingServices<T extends { notices: Notice[] }>(
  workspace: Workspace,
  caller: Caller,
  verb: () => Promise<T>,
): Promise<T> {
  const result = await verb().catch(async (error) => {
    workspace.pendingNotices.push(...(await restartServices(workspace, caller)))
    throw error
  })
  return { ...result, notices: [...result.notices, ...(await restartServices(workspace, caller))] }
}

async function restartServices(workspace: Workspace, caller: Caller): Promise<Notice[]> {
  if (!hasInterruptedServices(workspace)) return []
  return provision(workspace, caller).catch((error) => [noticeOf(error, 'the services could not be started again: ')])
}

/** Provisions the workspace, and thaws or starts it. Unless `thorough`, this does nothing if it is ready already. */
export async function ensureReady(workspace: Workspace, caller: Caller, thorough = false): Promise<Notice[]> {
  if (!thorough && workspace.condition === 'running' && workspace.workingCopy?.services.provisioned) return []
  const notices = await provision(workspace, caller)
  return workspace.withLock('none', async (locked) => {
    await thaw(locked)
    if (locked.condition === 'stopped')
      notices.push(...(await bringUpToDate(locked)), ...(await readyWorkingCopy(locked)).notices)
    locked.workingCopy?.services.noteProvisioned()
    return notices
  })
}

/**
 * Runs `setup:` if need be, and starts the services. `again` runs `setup:` even if its result could be reused. This
 * takes the workspace's lock many times, so the caller must not hold it.
 */
export async function provision(workspace: Workspace, caller: Caller, again = false): Promise<Notice[]> {
  workspace.project.rulebook.reloadIfValid()
  const { setup, services } = workspace.policy
  if (setup.length + services.length + (workspace.workingCopy?.services.started.size ?? 0) === 0) return []
  const as = (trigger: string): Caller => ({
    actor: caller.actor,
    role: caller.role,
    trigger,
    host: caller.host ?? hostEnvironment(workspace),
  })
  return workspace.provisioning.run(async () => [
    ...(await workspace.withLock('none', (locked) => bringUpToDate(locked))),
    ...(await ensureSetup(workspace, as('setup'), again)),
    ...(await startServices(workspace, as('service'))),
  ])
}
