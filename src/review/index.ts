// What a reviewer relies on: whether a check is fresh, and where a note or a task came from.
export { requestForCheck, variablesOfCheck } from './checks/environment.ts'
export { NOT_THE_HOSTS } from './checks/outside.ts'
export { checkRefusal, insistOnChecks, requiredChecks, type Verb } from './checks/required.ts'
export {
  type Check,
  CheckJudge,
  declaredCheck,
  filesReadBy,
  isSameCheck,
  keepResult,
  resultsToPassOn,
} from './checks/results.ts'
export { type MovedRef, movedRefs, withNewObjects } from './new-in-commits.ts'
export { traceBlends } from './notes/blends.ts'
export { unacceptedInCommits } from './notes/committed.ts'
export { findDownloads } from './notes/downloads.ts'
export { eraseProvenance } from './notes/erased.ts'
export { fetchedBy, noteFetch, notePatchRead, recordFetches } from './notes/fetches.ts'
export { givenChecks, inheritRemovals, keepAppliedRemovals, keepGivenCheck, removedTasks } from './notes/given-tasks.ts'
export { doubtImported } from './notes/imported.ts'
export {
  isMemory,
  isQuoted,
  keepProvenance,
  moveProvenance,
  type Provenance,
  type ProvenanceScope,
  provenanceOf,
  QUOTED,
  rootOf,
  textOf,
  titleId,
} from './notes/provenance.ts'
export { afterFetch, provenanceBetween, traceNotes, type Writer, writerOf } from './notes/tracing.ts'
export { acceptIt, awaitingReview, isMisencoded, judgeNote, type Verdict } from './notes/verdicts.ts'
export { hasRejectedChanges, isApprovedSince, leftBy, type Trimming, versionOf } from './rejections.ts'
