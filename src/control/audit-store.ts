// Where the audit log is stored. Only their age deletes entries, so no caller can push any out.
import { DAY_MS } from '../model/units.ts'
import type { AuditEntry } from '../protocol/schemas/operations.ts'

export const AUDIT_KEPT_MS = 90 * DAY_MS
/** Each flush deletes at most this many old entries, so that it stays short. */
export const AUDIT_EXPIRED_AT_ONCE = 1000

export type NewAuditEntry = Omit<AuditEntry, 'id'>

export interface AuditQuery {
  tenant?: string | undefined
  after?: number | undefined
  limit?: number | undefined
}

export interface AuditStore {
  /**
   * Stores entries. An object that was given before replaces its earlier state, also if that call failed. A flush makes
   * everything so far durable, and deletes old entries.
   */
  write(entries: NewAuditEntry[], isFlush: boolean): Promise<void>
  /** Lists entries, oldest first: those that follow `after`, or else the latest. None appears later with a lower id. */
  list(query: AuditQuery & { limit: number }): Promise<AuditEntry[]>
}
