// A workspace's record, its lock and its transactions, and the registry of all workspaces.
export { beforeOwnWork, beforeUncommittedWork } from './applied-work.ts'
export { joinTouches, NOBODY, splitByOwner, touchFinder } from './attribution.ts'
export type { About, Listener } from './event-bus.ts'
export { recordHost, refreshBase } from './host-line.ts'
export { linkedEditNotices, substituteLost, withLinkedEdits } from './linked-files.ts'
export {
  type Calling,
  type Client,
  Machine,
  type MachineServices,
  type Origin,
  type Running,
  type Starter,
  serviceSpec,
} from './machine.ts'
export { migrateLinks } from './migration.ts'
export { type AccessRequest, describe, Questions, type Watcher } from './questions.ts'
export { type ExclusiveRegistry, Registry } from './registry.ts'
export { type Evidence, type Keeping, lastCalled, type RemovedRecord, whyNotUndoable } from './removed.ts'
export { rootsOf } from './roots.ts'
export { evidenceId, lastSummary, saveSummary, summaryIn } from './saved-summaries.ts'
export { scratchIn } from './scratch.ts'
export type { CopiedOut, LeftOutRecord, PrivateFile, SandboxRecord, SessionRecord, Settings } from './settings.ts'
export { type Ancestry, isUnwatched, parentFor, record, Transaction, updateSettings } from './transaction.ts'
export { type Caller, type Locked, type Services, Workspace } from './workspace.ts'
