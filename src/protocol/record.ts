// The JSON of evidence and the durable record: approvals, reports, artifacts, exports and queries.

export type { Comment, NewComment } from './schemas/comments.ts'
export type {
  Approval,
  Artifact,
  Attempt,
  CheckEvidence,
  Exported,
  Imported,
  LeftBehind,
  LogHead,
  Provenance,
  QueryResult,
  Report,
  ReviewSummary,
  StepRef,
} from './schemas/record.ts'
export type { Outline, OutlineUpdate } from './schemas/steps.ts'
export type { Removal, RemovedWorkspace } from './schemas/workspaces.ts'

/** The types of event that annotate a step, rather than record its own work. */
export const REMARKS = [
  'named',
  'checked',
  'answered',
  'reviewed',
  'kept',
  'commented',
  'comment-marked',
  'comments-sent',
] as const

export const EVIDENCE_TRAILER = 'Pawl-Evidence'

/** An export begins with this text and its format. Its second line is JSON with the fields of `Exported`. */
export const EXPORT_HEAD = 'pawl export '

/** How the page and a report colour a check. */
export const CHECK_TONES = { fresh: 'good', stale: 'doubt', failed: 'bad' } as const

export const VERDICTS = ['approved', 'rejected'] as const

/** The sides of a diff: the file before the changes, and after them. */
export const SIDES = ['old', 'new'] as const

/** The most characters that a comment can have, and that it quotes of its line. */
export const COMMENT_LENGTH = 4000
export const QUOTE_LENGTH = 500

export const REPORT_FORMATS = ['json', 'markdown', 'html'] as const
export type ReportFormat = (typeof REPORT_FORMATS)[number]
