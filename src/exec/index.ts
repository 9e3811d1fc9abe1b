// Whatever starts a process in a workspace: commands, terminals, setup, services, triggers and file operations.
export { alwaysOnWorkspaces, forgetAlwaysOn, isAlwaysOn } from './always-on.ts'
export {
  artifactStore,
  deleteArtifactsOf,
  keepArtifactsIn,
  moveArtifacts,
  openArtifact,
  putArtifact,
} from './artifacts.ts'
export { writeFiles } from './files/batch.ts'
export { listFiles, makeDirectory, moveFile, readFile, removeFile, tooLargeFile, writeFile } from './files/files.ts'
export { followHead, watchFiles } from './files/watch.ts'
export { followOutput, waitForStep } from './output.ts'
export { pause, resize, resume, stopWorkspace, withWatchdog } from './power.ts'
export { ensureReady, provision, restartingServices, startCommand } from './provision.ts'
export { answerQuestion, askAboutSecretFiles } from './rules/answers.ts'
export { setPolicy } from './rules/set-policy.ts'
export { setRule, trust } from './rules/verbs.ts'
export { bringUpToDate, DETACHED, type Job, type Launcher, type RunHooks, type StartedRun } from './run.ts'
export { s3Place, s3Shelf } from './s3.ts'
export { followSaves } from './saves/follower.ts'
export { findService } from './services.ts'
export { eventForSetup, type FinishedSetup, finishedSetup } from './setup/finished.ts'
export { deleteSetups, pruneSetups, setupTrees } from './setup/results.ts'
export { ensureSetup } from './setup/setup.ts'
export { runRebase } from './sync.ts'
export { closeTerminal, findTerminal, listTerminals, openTerminal, readScreen, useTerminal } from './terminals.ts'
export { type KnownTrigger, Triggers } from './triggers.ts'
