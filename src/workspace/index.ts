// A workspace's record, its lock and its transactions, and the registry of all workspaces.

export { beforeOwnWork, beforeUncommittedWork } from './applied-work.ts'
export { joinTouches, NOBODY, splitByOwner, touchFinder } from './attribution.ts'
export type { About, Listener } from './event-bus.ts'
export { recordHost, refreshBase } from './host-line.ts'
export { admit, checkLifetime, checkTenantEngine, endOfLife, tenantIsFull } from './limits/admission.ts'
export type { Meter } from './limits/meter.ts'
export { linkedEditNotices, substituteLost, withLinkedEdits } from './linked-files.ts'
export { migrateLinks } from './migration.ts'
export type { Place } from './projects.ts'
export { type AccessRequest, describe, type QuestionRelay, Questions, type Watcher } from './questions.ts'
export { nameIsTaken, projectIsFull, type Registered } from './registrations.ts'
export { type ExclusiveRegistry, Registry } from './registry.ts'
export {
  damagedRemovals,
  type Evidence,
  type KeptOnRemoval,
  lastCalled,
  type RemovedRecord,
  whyNotUndoable,
} from './removed.ts'
export type { Replication } from './replication.ts'
export { rootsOf, rootsOfTemplate } from './roots.ts'
export { evidenceId, lastSummary, saveSummary, summaryIn } from './saved-summaries.ts'
export type { CopiedOut, PrivateFile, SessionRecord } from './settings/agent-state.ts'
export type { Config } from './settings/config.ts'
export type { Ownership, SandboxRecord } from './settings/ownership.ts'
export {
  copySettings,
  damageInSettings,
  decodeSettings,
  encodeSettings,
  type StoredSettings,
} from './settings/settings.ts'
export type { LeftOutRecord, WorkingState } from './settings/working-state.ts'
export type { PreviewRow } from './tables/previews.ts'
export type { TriggerRow } from './tables/triggers.ts'
export { WorkspaceTable } from './tables/workspaces.ts'
export { type TemplateHomes, type TemplateRoots, templatesInStore } from './template-homes.ts'
export { type Ancestry, isUnwatched, parentFor, record, Transaction, updateSettings } from './transaction.ts'
export type { Origin, Starter } from './working-copy/origin.ts'
export { type Client, Running } from './working-copy/running.ts'
export type { Calling } from './working-copy/running-steps.ts'
export { serviceSpec } from './working-copy/started-services.ts'
export { type SupervisorRequests, WorkingCopy } from './working-copy/working-copy.ts'
export {
  type Caller,
  type Captured,
  type CaptureMode,
  type FullyCaptured,
  type Locked,
  type LockedAfter,
  type Services,
  Workspace,
} from './workspace.ts'
