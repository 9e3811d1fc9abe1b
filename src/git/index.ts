// Runs real Git: on the user's repository for a commit or a transfer of objects, and on scratch repositories.
export { newlyHidden, withHostCheckout } from './checkout/sparse.ts'
export { makeCommit } from './commit.ts'
export { gitEnclosure } from './enclosure.ts'
export {
  type ConfigEntry,
  configEntries,
  type Git,
  gitIn,
  identityOptions,
  linesOf,
  NO_USER,
  PAWL_IDENTITY,
} from './git.ts'
export {
  type Commit,
  type Histories,
  type LoggedCommit,
  type Replay,
  rebaseArguments,
  withHistories,
} from './histories.ts'
export { joinBranch } from './join.ts'
export { endingAs, supplyObjects, transferObjects, withObjectsOf } from './objects.ts'
export { packOf } from './packs.ts'
export { prune } from './prune.ts'
export { blobChanges, changedFiles, isAncestor, mergeBase } from './pushed.ts'
export { type Reversal, type Rewritten, stagedWithout, type TreeEntry, withoutChangesTo } from './rewrite.ts'
