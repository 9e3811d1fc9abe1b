// The JSON that the daemon serves. Paths are relative to the project when inside it, else absolute.
import type { ErrorJson } from '../model/errors.ts'

export type { NoticeCode, Warning } from './notices.ts'
export type {
  Answered,
  AnswerResult,
  Denial,
  Effect,
  EffectOp,
  ExplainedRule,
  Outcome,
  Question,
  RuleInfo,
  RuleList,
  RuleSet,
  Trusted,
  WaitingQuestions,
} from './schemas/access.ts'
export type { Change, ChangeStat, FilePair, GitChange, Notice } from './schemas/changes.ts'
export type {
  Activity,
  DaemonInfo,
  Finding,
  IdentityInfo,
  Initialized,
  Notices,
  RedeemedTicket,
  Relinked,
} from './schemas/daemon.ts'
export type { Applied, Committed, Moved, Named, Restored, Status } from './schemas/history.ts'
export type { Blame, Hunk, HunkChoice, Origin, StepFiles } from './schemas/hunks.ts'
export type { Forward, ProcessInfo } from './schemas/live.ts'
export type { MemoryNeeds, Source, Started, Step, StepDetail, StepKind } from './schemas/steps.ts'
export type {
  Preserved,
  WorkspaceInfo,
  WorkspaceListing,
  WorkspaceOverview,
  WorkspaceState,
} from './schemas/workspaces.ts'

export const API_VERSION = 1
/** Refers to the latest step, wherever a step is expected. No checkpoint can have this name. */
export const LATEST = '@'

export const ENGINES = ['native', 'vm'] as const
export type EngineName = (typeof ENGINES)[number]

/** The line that a daemon prints at startup. `taken`: another daemon already serves this `PAWL_HOME`. */
export type DaemonStartup = { state: 'ready' | 'taken' } | { state: 'failed'; error: ErrorJson }
