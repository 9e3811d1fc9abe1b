// The JSON of evidence and the durable record: approvals, reports, artifacts, exports and queries.
import type { Answered, Change, EffectOp, EngineName, GitChange, Notice, Step, WorkspaceInfo } from './api.ts'
import type { CheckInfo } from './handoff.ts'
import type { Preview } from './live.ts'

/** What can be added to a step's record apart from its own work. */
export const REMARKS = ['named', 'checked', 'answered', 'reviewed', 'kept'] as const

export const EVIDENCE_TRAILER = 'Pawl-Evidence'

/** An export begins with this and its format, and its second line is JSON with the fields of `Exported`. */
export const EXPORT_HEAD = 'pawl export '

/** How the page and a report colour a check. */
export const CHECK_TONES = { fresh: 'good', stale: 'doubt', failed: 'bad' } as const

export const VERDICTS = ['approved', 'rejected'] as const

export interface Approval {
  /** The checkpoint. */
  step: number
  verdict: (typeof VERDICTS)[number]
  by: string
  at: string
  comment?: string | undefined
  /** `void`: the files have changed since, or it was imported. `replaced`: a later verdict stands in its place. */
  status: 'holds' | 'void' | 'replaced'
  imported?: true | undefined
}

/** Without its signature, with which the log could later be cut back to here. */
export interface LogHead {
  events: number
  hash: string
  /** The fingerprint of the key that signed it. */
  key: string
}

/** Where an imported workspace came from. All but `key` is the export's own word. */
export interface Provenance {
  workspace: string
  project: string | null
  exportedAt: string
  key: string
  /** The keys of earlier exports, latest first, where the sender had imported it in turn. */
  via?: string[] | undefined
  /** Who imported it, and when. */
  by: string
  at: string
}

/** How a workspace stands: the part of a report that its files decide. */
export interface ReviewSummary {
  workspace: string
  project: string | null
  engine: EngineName
  at: string
  step: number
  /** Stands for its files. `approve` and `apply` take it, to act on just what was seen. */
  state: string
  goal: string
  /** In the project: what is pending, and what was applied since the last commit. */
  changes: (Change & { applied?: true })[]
  git: GitChange[]
  outside: Change[]
  checks: CheckInfo[]
  approvals: Approval[]
  previews: Preview[]
  policy: string
  imported?: Provenance | undefined
  /** The logs that its work is in, each up to a step: its own, and those of what it forked from or merged. */
  sources: { id: number; name: string; step: number }[]
  log: LogHead
  /**
   * For a commit's report. `lacks` are the files that its fresh checks read, and that it lacks or has otherwise.
   * `ignored` counts the changes that it leaves out because Git ignores them.
   */
  commit?: { id: string; tree: string; lacks: string[]; ignored?: number | undefined } | undefined
}

/** A step, with its workspace where that is not the report's own. */
export interface StepRef {
  step: number
  workspace?: string | undefined
}

export interface CheckEvidence extends CheckInfo {
  exitCode?: number | undefined
  endedAt?: string | undefined
  /** The end of it, as plain text. */
  output?: string | undefined
}

export interface Report extends Omit<ReviewSummary, 'checks'> {
  checks: CheckEvidence[]
  denied: { op: EffectOp; subject: string; exe: string; steps: StepRef[] }[]
  hosts: { host: string; steps: StepRef[] }[]
  answers: (Answered & StepRef)[]
  recordings: (StepRef & { command: string[]; terminal?: string | undefined; seconds: number })[]
  artifacts: Artifact[]
  /** The hashes of other policies that its commands ran under. */
  earlierPolicies: string[]
  /** What is wrong with the logs that it rests on. */
  problems: string[]
  /** One of them does not fit its chain. */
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
  /** Absent if it changed no file. */
  changeCount?: number | undefined
}

export interface Artifact {
  name: string
  /** Counts up for each name. */
  version: number
  size: number
  /** In hex. */
  sha256: string
  /** Where it was in the workspace. */
  path: string
  workspace: string
  /** The step that last wrote it. 0: it was there from the start. */
  step: number
  by: string
  at: string
}

/** What an export does not carry. */
export interface LeftBehind {
  /** Files that a rule closes. */
  closed: string[]
  /** Files whose only copy the host had changed in place. */
  lost: string[]
  /** How many changes there are to the host's files outside the project. */
  outside: number
  /** The files that no checkpoint has, and why, as a phrase such as `big.img (the disk is full)`. */
  unstored?: string | undefined
  /** Why memory is left out, where there is some. */
  memory?: string | undefined
}

export interface Exported {
  workspace: string
  step: number
  /** Bytes, apart from the headers of requests. */
  sent: number
  /** The checkpoints that hold memory. */
  memory: number[]
  leftBehind: LeftBehind
  /** For S3, where it is. */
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
