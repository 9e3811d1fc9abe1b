// How a workspace stood at a commit or at its removal, as its log keeps that.
import { createHash } from 'node:crypto'
import type { Logged, Reported } from '../evidence/events.ts'
import type { Standing } from '../protocol/record.ts'
import * as shapes from '../protocol/shapes.ts'
import type { Evidence } from './removed.ts'
import { record } from './transaction.ts'
import type { Workspace } from './workspace.ts'

/** It follows from the log's head, so it also shows that the log has not been cut short before that. */
export function evidenceId({ log }: Standing): string {
  return createHash('sha256').update(`${log.hash} ${log.key}`).digest('hex').slice(0, 32)
}

export function keepStanding(workspace: Workspace, standing: Standing): void {
  const kept = workspace.store.writeRecord(JSON.stringify(standing))
  record(workspace, standing.step, { type: 'reported', id: evidenceId(standing), standing: kept })
}

/** As it was kept when the workspace was removed. */
export function lastStanding(remains: Evidence): Standing | undefined {
  const [event] = remains.log.latest('reported', 1)
  return event?.seq === remains.log.lastSeq ? standingIn(remains, event) : undefined
}

export function standingIn({ store, log, id, name }: Evidence, event: Logged<Reported>): Standing {
  const stored: unknown = JSON.parse(store.readRecord(event.standing).toString())
  if ((log.latest('imported', 1)[0]?.seq ?? 0) < event.seq) return stored as Standing
  // The sender wrote it, so it has no field beyond the known ones, and vouches for nothing.
  const claimed = shapes.standing.parse(stored) as Standing
  return {
    ...{ ...claimed, workspace: name, imported: log.provenance, sources: [{ id, name, step: claimed.step }] },
    checks: claimed.checks.map((check) => ({ ...check, status: check.status === 'failed' ? 'failed' : 'stale' })),
    approvals: claimed.approvals.map((approval) => ({ ...approval, status: 'void', imported: true })),
    log: { ...claimed.log, events: event.seq },
  }
}
