// How a workspace stood at a commit or at its removal, as its log keeps that.
import { createHash } from 'node:crypto'
import type { Logged, Reported } from '../evidence/index.ts'
import type { ReviewSummary } from '../protocol/record.ts'
import * as shapes from '../protocol/shapes.ts'
import type { Evidence } from './removed.ts'
import { record } from './transaction.ts'
import type { Workspace } from './workspace.ts'

/** It follows from the log's head, so it also shows that the log has not been cut short before that. */
export function evidenceId({ log }: ReviewSummary): string {
  return createHash('sha256').update(`${log.hash} ${log.key}`).digest('hex').slice(0, 32)
}

export function saveSummary(workspace: Workspace, standing: ReviewSummary): void {
  const kept = workspace.store.writeRecord(JSON.stringify(standing))
  record(workspace, standing.step, { type: 'reported', id: evidenceId(standing), standing: kept })
}

/** As it was kept when the workspace was removed. */
export function lastSummary(removedRecord: Evidence): ReviewSummary | undefined {
  const [event] = removedRecord.log.latest('reported', 1)
  return event?.seq === removedRecord.log.lastSeq ? summaryIn(removedRecord, event) : undefined
}

export function summaryIn({ store, log, id, name }: Evidence, event: Logged<Reported>): ReviewSummary {
  const stored: unknown = JSON.parse(store.readRecord(event.standing).toString())
  if ((log.latest('imported', 1)[0]?.seq ?? 0) < event.seq) return stored as ReviewSummary
  // The sender wrote it, so it has no field beyond the known ones, and vouches for nothing.
  const claimed = shapes.standing.parse(stored) as ReviewSummary
  return {
    ...{ ...claimed, workspace: name, imported: log.provenance, sources: [{ id, name, step: claimed.step }] },
    checks: claimed.checks.map((check) => ({ ...check, status: check.status === 'failed' ? 'failed' : 'stale' })),
    approvals: claimed.approvals.map((approval) => ({ ...approval, status: 'void', imported: true })),
    log: { ...claimed.log, events: event.seq },
  }
}
