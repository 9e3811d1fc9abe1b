// The report on a workspace as it is, as it was at a commit, or as it was when it was removed.

import { readFileSync } from 'node:fs'
import {
  gather,
  type Source,
  sourceOf,
  sourcesOf,
  storedRecording,
  toHtml,
  toMarkdown,
  workspacesThatReported,
} from '../evidence/index.ts'
import { patch } from '../history/index.ts'
import { packagePath } from '../model/programs.ts'
import { MiB } from '../model/units.ts'
import type { Report, ReportFormat, ReviewSummary, StepRef } from '../protocol/record.ts'
import { withProgress } from '../store/index.ts'
import {
  beforeOwnWork,
  type Caller,
  type Evidence,
  type FullyCaptured,
  lastSummary,
  type Registry,
  type RemovedRecord,
  summaryIn,
} from '../workspace/index.ts'

/** The most bytes of patch and of terminal recordings that an HTML report embeds. */
const MOST = { patch: 2 * MiB, recordings: 16 * MiB }

export interface ReportRequest {
  format: ReportFormat
  prompts?: boolean | undefined
  /** Whether the caller can have projects, which decides the options of the commands that the report suggests. */
  hasProjects: boolean
  /** Opens a workspace's log, if it exists and the caller may see it. */
  open(id: number): Evidence | undefined
}

export async function presentReport(
  workspace: FullyCaptured,
  caller: Caller,
  reportRequest: ReportRequest,
): Promise<string> {
  const standing = await workspace.reviewSummary(caller)
  if (reportRequest.format !== 'html') return render(standing, reportRequest)
  const { bytes } = await patch(workspace, {
    base: beforeOwnWork(workspace),
    brief: true,
    most: MOST.patch,
    audience: 'terminal',
  })
  const text = workspace.redactor.bytes(bytes).toString('utf8', 0, MOST.patch)
  return render(standing, reportRequest, { patch: { text, isCut: bytes.length > MOST.patch } })
}

export function lastReport(removedRecord: RemovedRecord, reportRequest: ReportRequest): Promise<string> {
  const standing = lastSummary(removedRecord) ?? minimalSummary(removedRecord)
  return render(standing, reportRequest, { removedAt: removedRecord.info.removedAt })
}

/**
 * Returns the report for the evidence id in a commit's trailer. The workspace that made the commit is preferred to one
 * that imported it.
 */
export async function committedReport(
  { store }: Registry,
  id: string,
  reportRequest: ReportRequest,
): Promise<string | undefined> {
  for (const workspace of workspacesThatReported(store.catalog, id)) {
    const evidence = reportRequest.open(workspace)
    const event = evidence?.log.ofType('reported').find((each) => each.id === id)
    if (evidence && event) return render(summaryIn(evidence, event), reportRequest)
  }
  return undefined
}

/**
 * Builds a summary from the log alone, for a workspace whose summary could not be saved at its removal, as on a full
 * disk. Nothing vouches for its checks or approvals, so none counts as valid.
 */
function minimalSummary({ id, name, info, log }: RemovedRecord): ReviewSummary {
  return {
    workspace: name,
    project: info.project,
    engine: info.engine,
    at: info.removedAt,
    step: info.step,
    state: '',
    goal: '',
    changes: [],
    git: [],
    outside: [],
    previews: [],
    policy: 'unknown',
    log: log.chain.head,
    checks: [...log.checks().values()].map(({ name, command, redacted, cwd, step, source, passed, external }) => ({
      name,
      command: redacted ?? command,
      cwd,
      external,
      step: source?.step ?? step,
      workspace: source?.name,
      changed: [],
      status: passed ? 'stale' : 'failed',
    })),
    approvals: log
      .ofType('reviewed')
      .map(({ step, verdict, by, at, comment }) => ({ step, verdict, by, at, comment, status: 'void' })),
    sources: [{ id, name, step: info.step }],
  }
}

async function render(
  standing: ReviewSummary,
  { format, prompts, hasProjects, open }: ReportRequest,
  extra: Pick<Report, 'removedAt'> & Pick<Parameters<typeof toHtml>[1], 'patch'> = {},
): Promise<string> {
  const sources = sourcesOf(standing, open)
  const gathered = await withProgress('reading the record', undefined, (advance) =>
    gather(standing, sources, advance, prompts),
  )
  const report = { ...gathered, removedAt: extra.removedAt }
  if (standing.state === '') report.problems.push('its files could not be looked at when it was removed')
  if (format !== 'html') return format === 'json' ? JSON.stringify(report) : toMarkdown(report)
  const asset = (name: string): string => readFileSync(packagePath(`dist/web/${name}`), 'utf8')
  const player = (): string => asset('report.js')
  const assets = { style: asset('report.css'), player, recording: recordingsIn(sources), patch: extra.patch }
  return toHtml(report, assets, hasProjects)
}

function recordingsIn(sources: Source[]): (of: StepRef) => string | undefined {
  let room = MOST.recordings
  return ({ step, workspace }) => {
    const source = sourceOf(sources, workspace)
    const cast = source && room > 0 ? storedRecording(source, step) : undefined
    room -= cast?.length ?? 0
    return cast?.toString()
  }
}
