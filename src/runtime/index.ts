// A workspace's working copy and its supervisor: starting, capturing changes, updating, pausing and stopping.
export { dropUnstored, eraseUncaptured } from './capture/drop.ts'
export { takeHeadStart } from './capture/head-start.ts'
export { outputSoFar } from './capture/late-output.ts'
export { lookOutside, refreshCopies } from './capture/outside.ts'
export { doubtfulDeletions } from './capture/sources.ts'
export {
  describeUnstored,
  leftBehindNotices,
  listUnstored,
  lossNotices,
  unstoredHint,
  unstoredIn,
  unstoredKeys,
  unstoredNotices,
  whyUnstored,
} from './capture/unstored.ts'
export {
  type Checkpoint,
  markMoment,
  nameCheckpoint,
  openCheckpoint,
  presentCheckpoint,
  unnameCheckpoint,
} from './checkpoints.ts'
export { checkNoSuspects } from './damage/derived.ts'
export { discardCommand, lostFiles } from './damage/lost-files.ts'
export { isWalkable, rescan } from './damage/rescan.ts'
export { strayChanges } from './damage/stray-changes.ts'
export { takeDamageWarnings } from './damage/warnings.ts'
export { isRebuildable, lowerFileFinder, workingDirectories } from './damage/working-files.ts'
export { superviseRun } from './deadline.ts'
export { thaw } from './idle.ts'
export { adoptLayout, adoptLayoutAndCapture, isInZone, movedKeys } from './layout-change.ts'
export { captureChanges, freeze, reconnect, resetWorkingFiles } from './lifecycle.ts'
export { applyLimits, checkRoomForProcess, checkWithinLimits, limitNotices, strainNotices } from './limits.ts'
export { retire } from './retire.ts'
export { closedRoots, enforce, updateClosedFiles } from './rules/enforce.ts'
export { type AgentServer, services } from './rules/supervisor-requests.ts'
export { checkNoneTorn, listed, realPath, selectKeys, within } from './selection.ts'
export { wake } from './start.ts'
export { killProcesses, killSteps, shutDown, stop } from './stop.ts'
export { endServices, forgetInterruption, hasInterruptedServices } from './stop-services.ts'
export { discardWorkingCopy, endSupervisor } from './teardown.ts'
export { endCalls, endSpentCalls, openCallsOf, tellSupervisor } from './tool-calls.ts'
export { commitAndCheckOut, whileHeld } from './view/view.ts'
export { takeNotices } from './vm/notices.ts'
export { restoreVm } from './vm/restore.ts'
export { keepProcesses, memoryBeyondUndo, recalling, type Saved, saveNow, saveVm } from './vm/save.ts'
export type { ResumedStep, VmSnapshotInfo } from './vm/snapshot-info.ts'
