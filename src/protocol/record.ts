// The JSON of evidence and the durable record: approvals, reports, artifacts, exports and queries.
import type { Answered, Change, EffectOp, EngineName, GitChange, Notice, Step, WorkspaceInfo } from './api.ts'
import type { CheckInfo } from './handoff.ts'
import type { Preview } from './live.ts'

/** The types of event that annotate a step, rather than record its own work. */
export const REMARKS = ['named', 'checked', 'answered', 'reviewed', 'kept'] as const

export const EVIDENCE_TRAILER = 'Pawl-Evidence'

/** An export begins with this text and its format. Its second line is JSON with the fields of `Exported`. */
export const EXPORT_HEAD = 'pawl export '

/** How the page and a report colour a check. */
export const CHECK_TONES = { fresh: 'good', stale: 'doubt', failed: 'bad' } as const

export const VERDICTS = ['approved', 'rejected'] as const

export interface Approval {
  /** The checkpoint that was reviewed. */
  step: number
  verdict: (typeof VERDICTS)[number]
  by: string
  at: string
  comment?: string | undefined
  /** `void`: the files have changed since, or the approval was imported. `replaced`: there is a later verdict. */
  status: 'holds' | 'void' | 'replaced'
  imported?: true | undefined
}

/** The end of a log. The signature is left out, because it would let someone truncate the log back to this point. */
export interface LogHead {
  events: number
  hash: string
  /** The fingerprint of the key that signed it. */
  key: string
}

/** Where an imported workspace came from. Only `key` is verified: the rest is what the export claims. */
export interface Provenance {
  workspace: string
  project: string | null
  exportedAt: string
  key: string
  /** The keys of earlier exports, latest first, if the sender had itself imported the workspace. */
  via?: string[] | undefined
  /** Who imported it, and when. */
  by: string
  at: string
}

/** A workspace's current state, for a reviewer. This is the part of a report that depends on its files. */
export interface ReviewSummary {
  workspace: string
  project: string | null
  engine: EngineName
  at: string
  step: number
  /** Identifies the current files. `approve` and `apply` take it, to act only on what the reviewer saw. */
  state: string
  goal: string
  /** Changes in the project: those that are pending, and those that were applied since the last commit. */
  changes: (Change & { applied?: true })[]
  git: GitChange[]
  outside: Change[]
  checks: CheckInfo[]
  approvals: Approval[]
  previews: Preview[]
  policy: string
  imported?: Provenance | undefined
  /** The logs that record this work, each up to a step: the workspace's own, and those it forked from or merged. */
  sources: { id: number; name: string; step: number }[]
  log: LogHead
  /**
   * Present in a commit's report. `lacks` lists the files that fresh checks read but that are missing or different in
   * the commit. `ignored` counts the changes that the commit leaves out because Git ignores them.
   */
  commit?: { id: string; tree: string; lacks: string[]; ignored?: number | undefined } | undefined
}

/** A reference to a step. `workspace` is absent for the report's own workspace. */
export interface StepRef {
  step: number
  workspace?: string | undefined
}

export interface CheckEvidence extends CheckInfo {
  exitCode?: number | undefined
  endedAt?: string | undefined
  /** The end of the check's output, as plain text. */
  output?: string | undefined
}

export interface Report extends Omit<ReviewSummary, 'checks'> {
  checks: CheckEvidence[]
  denied: { op: EffectOp; subject: string; exe: string; steps: StepRef[] }[]
  hosts: { host: string; steps: StepRef[] }[]
  answers: (Answered & StepRef)[]
  recordings: (StepRef & { command: string[]; terminal?: string | undefined; seconds: number })[]
  artifacts: Artifact[]
  /** The hashes of other policies that the workspace's commands ran under. */
  earlierPolicies: string[]
  /** Problems with the logs that the report is based on. */
  problems: string[]
  /** One of those logs failed the verification of its hash chain. */
  altered?: true | undefined
  removedAt?: string | undefined
}

export const REPORT_FORMATS = ['json', 'markdown', 'html'] as const
export type ReportFormat = (typeof REPORT_FORMATS)[number]

export interface RemovedWorkspace extends WorkspaceInfo {
  removedAt: string
  /** Until when the removal can be undone. Absent if the workspace's files are gone. */
  undoableUntil?: string | undefined
  step: number
}

export interface Removal extends Pick<RemovedWorkspace, 'undoableUntil'> {
  notices: Notice[]
}

/** A step without its changes, for a list of thousands. */
export interface Outline extends Omit<Step, 'changes' | 'git'> {
  /** Absent if the step changed no file. */
  changeCount?: number | undefined
}

export interface Artifact {
  name: string
  /** Counts up separately for each name. */
  version: number
  size: number
  /** In hex. */
  sha256: string
  /** Where the file was in the workspace. */
  path: string
  workspace: string
  /** The step that last wrote the file, or 0 if it was there from the start. */
  step: number
  by: string
  at: string
}

/** What an export leaves out. */
export interface LeftBehind {
  /** Files that a rule closes. */
  closed: string[]
  /** Files whose only copy the host had changed in place. */
  lost: string[]
  /** How many changes there are to the host's files outside the project. */
  outside: number
  /** The files that no checkpoint has, and why, as a phrase such as `big.img (the disk is full)`. */
  unstored?: string | undefined
  /** Why a virtual machine's saved memory was left out, if the workspace has any. */
  memory?: string | undefined
}

export interface Exported {
  workspace: string
  step: number
  /** The number of bytes sent, not counting request headers. */
  sent: number
  /** The checkpoints that hold a virtual machine's memory. */
  memory: number[]
  leftBehind: LeftBehind
  /** For an export to S3, its URL. */
  url?: string | undefined
}

export interface Imported extends WorkspaceInfo {
  step: number
  from: Provenance
  leftBehind: LeftBehind
  notices: Notice[]
}

export interface QueryResult {
  columns: string[]
  rows: (string | number | null)[][]
}
