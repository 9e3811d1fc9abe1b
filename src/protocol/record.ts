// The JSON of evidence and the durable record: approvals, reports, artifacts, exports and queries.

export type {
  Approval,
  Artifact,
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
export const REMARKS = ['named', 'checked', 'answered', 'reviewed', 'kept'] as const

export const EVIDENCE_TRAILER = 'Pawl-Evidence'

/** An export begins with this text and its format. Its second line is JSON with the fields of `Exported`. */
export const EXPORT_HEAD = 'pawl export '

/** How the page and a report colour a check. */
export const CHECK_TONES = { fresh: 'good', stale: 'doubt', failed: 'bad' } as const

export const VERDICTS = ['approved', 'rejected'] as const

export const REPORT_FORMATS = ['json', 'markdown', 'html'] as const
export type ReportFormat = (typeof REPORT_FORMATS)[number]
