// Ends a workspace's supervisor, and throws its working copy away.

import { dropUnusedDeltas } from '../engines/index.ts'
import { logged } from '../store/index.ts'
import { type Locked, updateSettings } from '../workspace/index.ts'
import { lossNotices } from './capture/unstored.ts'
import { salvage } from './damage/working-files.ts'

/** Deletes the working files, and ends any processes that use them. The next start rebuilds them from the head. */
export async function discardWorkingCopy(workspace: Locked, { isRebuildable = false } = {}): Promise<void> {
  // On a full disk this discard may be what frees space, so a failure to salvage must not block it.
  if (!isRebuildable) await salvage(workspace).catch(logged('could not salvage the working files', workspace))
  workspace.pendingNotices.push(...lossNotices(workspace))
  await deleteWorkingCopy(workspace)
  if (workspace.workingState.disk) updateSettings(workspace, { workingState: { disk: undefined } })
}

/** As `discardWorkingCopy`, but it needs nothing of the store, which may be full or damaged. */
export async function deleteWorkingCopy(workspace: Locked): Promise<void> {
  await endSupervisor(workspace)
  await workspace.engine.drop(workspace)
  await dropUnusedDeltas(workspace.store)
}

/** Ends the supervisor and its processes. The working files are sure to stay usable only with `keep`. */
export async function endSupervisor(workspace: Locked, keep = false): Promise<void> {
  const { workingCopy, engine } = workspace
  workspace.meter.sample(workspace)
  workspace.workingCopy = undefined
  if (workingCopy?.channel.isOpen) await workingCopy.instance.end(keep)
  await engine.abort(workspace)
  await engine.release(workspace)
  workspace.meter.forget(workspace)
}
