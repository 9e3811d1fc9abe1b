// The verbs that move or show work: create, fork, sync, merge, undo, restore, apply, commit and diff.
export { AgentView, isPerson, type Rewriting, rewrite } from './agent-directory.ts'
export { apply } from './apply/apply.ts'
export { approvalsOf, type Conditions, checkSeen, review, stateId, stepsOfRejection } from './approvals.ts'
export { attemptOf } from './attempts/attempt.ts'
export { blame } from './blame/blame.ts'
export { searchSteps } from './blame/changed-files.ts'
export { droppedByStep } from './branches/dropped.ts'
export { checkEngine } from './choose-engine.ts'
export { addComment, listComments, setCommentStatus } from './comments/comments.ts'
export { describeComments } from './comments/locate.ts'
export { isOpen, type StoredComment, storedComments } from './comments/stored.ts'
export { commit } from './commit.ts'
export { checkRoom, createWorkspace, fork, insert, type WorkspaceOptions } from './create.ts'
export { adoptFetchedPolicy } from './delivery/fetched-policy.ts'
export { fetchSource, gitPlace, type HostKey } from './delivery/remote.ts'
export { syncBranch, syncOwnBranch } from './delivery/take-in.ts'
export { acrossWorkspaces, changesIn, filePairs, patch, statsIn } from './diff.ts'
export { follow, followOutside } from './follow.ts'
export { listHunks } from './hunks/list.ts'
export { type Choice, pickHunks, withoutPicked } from './hunks/pick.ts'
export {
  findRunningStep,
  findStep,
  graphOf,
  hostChanges,
  listProcesses,
  listSteps,
  outline,
  showStep,
  status,
  stepOutput,
  stepRecording,
  storedStep,
  storedSteps,
} from './inspect.ts'
export { merge } from './merge.ts'
export { learnFrom, mergeStates } from './merge-states.ts'
export { hostState, readStep } from './merging.ts'
export {
  followUnlessBusy,
  gitOnHost,
  gitRunningInside,
  gitStoppedInside,
  gitStoppedOnHost,
  stepInTheWay,
  waitingFor,
} from './obstacles.ts'
export { evidenceHint, openByName } from './open.ts'
export { resolveConflict, showConflict } from './preflight/conflicts.ts'
export { gitReview } from './preflight/git-review.ts'
export { preflight } from './preflight/preflight.ts'
export { discard, discardHunks, restore } from './restore.ts'
export { type Synced, sync } from './sync.ts'
export { hasChanges, latestTurn, turnAt } from './turns.ts'
export { chosenSteps, stepsBehind, undo } from './undo.ts'
export { unsharedWork } from './unshared.ts'
