// Saves a workspace's review summary in its log, at a commit or at its removal, and reads it back.
import { createHash } from 'node:crypto'
import type { Logged, Reported } from '../evidence/index.ts'
import type { ReviewSummary } from '../protocol/record.ts'
import * as shapes from '../protocol/shapes.ts'
import type { Evidence } from './removed.ts'
import { record } from './transaction.ts'
import type { Workspace } from './workspace.ts'

/**
 * Returns the id by which a commit refers to a summary. It is derived from the hash of the log's latest event, so it
 * also shows that the log has not been truncated before that event.
 */
export function evidenceId({ log }: ReviewSummary): string {
  return createHash('sha256').update(`${log.hash} ${log.key}`).digest('hex').slice(0, 32)
}

export function saveSummary(workspace: Workspace, standing: ReviewSummary): void {
  const kept = workspace.store.writeRecord(JSON.stringify(standing))
  record(workspace, standing.step, { type: 'reported', id: evidenceId(standing), standing: kept })
}

/** Returns the summary that was saved when the workspace was removed, if there is one. */
export function lastSummary(removedRecord: Evidence): ReviewSummary | undefined {
  const [event] = removedRecord.log.latest('reported', 1)
  return event?.seq === removedRecord.log.lastSeq ? summaryIn(removedRecord, event) : undefined
}

export function summaryIn({ store, log, id, name }: Evidence, event: Logged<Reported>): ReviewSummary {
  const stored: unknown = JSON.parse(store.readRecord(event.standing).toString())
  if ((log.latest('imported', 1)[0]?.seq ?? 0) < event.seq) return stored as ReviewSummary
  // This summary came with an import, so it is not trusted: keep only the known fields, and count none of its checks or
  // approvals as valid.
  const claimed = shapes.standing.parse(stored) as ReviewSummary
  return {
    ...claimed,
    workspace: name,
    imported: log.provenance,
    sources: [{ id, name, step: claimed.step }],
    checks: claimed.checks.map((check) => ({ ...check, status: check.status === 'failed' ? 'failed' : 'stale' })),
    approvals: claimed.approvals.map((approval) => ({ ...approval, status: 'void', imported: true })),
    log: { ...claimed.log, events: event.seq },
  }
}
