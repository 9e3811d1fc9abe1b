// Ends a workspace's processes, and keeps what they wrote.

import type { DiskRecord } from '../engines/index.ts'
import { toPawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import type { Tag } from '../protocol/supervisor.ts'
import { logged, usingReserve } from '../store/index.ts'
import { type Locked, updateSettings } from '../workspace/index.ts'
import { type CaptureOptions, capture } from './capture/capture.ts'
import { withChildren } from './deadline.ts'
import { captureChanges, freeze, reconnect } from './lifecycle.ts'
import { discardWorkingCopy, endSupervisor } from './teardown.ts'

/** Ends every process and the supervisor. With `force`, writes that cannot be stored are dropped. */
export async function stop(workspace: Locked, force = false): Promise<void> {
  workspace.forwards.remove()
  try {
    await killSteps(workspace, undefined, { full: true })
    await halt(workspace)
  } catch (error) {
    // A hibernated guest that cannot be woken is safe to discard: all its files were stored before it hibernated.
    if (!force && !workspace.workingCopy?.instance.isHibernated) throw error
    await usingReserve(workspace.store.home, () => discardWorkingCopy(workspace))
  } finally {
    await workspace.secrets.endAll()
  }
}

/**
 * Stops a workspace because the daemon is exiting. A virtual machine hibernates instead, and if that fails it is left
 * running for the next daemon.
 */
export async function shutDown(workspace: Locked): Promise<Notice[]> {
  try {
    // What a native workspace cannot store now stays on disk, where its next start finds it.
    await (workspace.engine.hibernates
      ? captureChanges(workspace).then(() => freeze(workspace))
      : stop(workspace).catch(logged('could not store the last writes', workspace)))
    await endSupervisor(workspace)
    return []
  } catch (error) {
    workspace.workingCopy?.channel.close()
    workspace.workingCopy = undefined
    if (!(await workspace.engine.isRunning(workspace))) throw error
    const message = `the virtual machine ${workspace.name} still runs, because it could not hibernate: ${toPawlError(error).message}`
    return [
      worded({
        code: 'still-running',
        message,
        hint: prose`try ${cliIn(workspace.subject)`pause`} again, or end it with ${cliIn(workspace.subject)`stop --force`}`,
      }),
    ]
  } finally {
    await workspace.secrets.endAll()
  }
}

/** Ends the processes of some steps, or of all, and captures what they wrote, which also ends those steps in the log. */
export async function killSteps(workspace: Locked, chosen: Tag[] | undefined, how?: CaptureOptions): Promise<void> {
  await killProcesses(workspace, chosen)
  await captureChanges(workspace, how)
}

/** Ends the processes of some steps, or of all, and waits until their commands are known to have ended. */
export async function killProcesses(workspace: Locked, chosen: Tag[] | undefined): Promise<void> {
  const workingCopy = await reconnect(workspace)
  if (!workingCopy) return
  const tags = chosen && withChildren(workspace, chosen)
  const runs = [...workingCopy.steps.runs].filter(([tag, run]) => !run.ending && (!tags || tags.includes(tag)))
  for (const [, run] of runs) run.noteCutOff('killed')
  await workingCopy.channel.call('kill', { tags })
  for (const [tag, run] of runs) if (!run.ending) run.noteExit(await workingCopy.channel.call('wait', { tag }))
}

/** Stops a supervisor that has no processes. The working files stay for the next start. */
export async function halt(workspace: Locked): Promise<void> {
  const { workingCopy } = workspace
  if (!workingCopy) return
  await capture(workspace, workingCopy, { full: true })
  const { workingState } = workspace
  if (!workingState.disk) return
  await endSupervisor(workspace, true)
  const disk: DiskRecord = { ...workingState.disk, condition: 'stored' }
  if (workspace.engine.isWhole(workspace, disk)) updateSettings(workspace, { workingState: { disk } })
  else await discardWorkingCopy(workspace)
}
