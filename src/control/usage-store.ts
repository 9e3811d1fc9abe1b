// The control plane's record of what tenants have used. It is kept by the hour, and outlasts the tenant.
import type { Usage } from '../protocol/live.ts'

export interface UsageEntry
  extends Partial<Pick<Usage, 'awakeSeconds' | 'cpuSeconds' | 'memoryByteSeconds' | 'bytesIn' | 'bytesOut'>> {
  tenant: string
  /** In milliseconds since the epoch. The amounts count in the hour that has this time. */
  at: number
  /** The disk space that the tenant takes on this host from `at` until a later entry says otherwise. */
  diskBytes?: number
}

export interface UsageBatch {
  /** A host numbers its batches from 1. */
  seq: number
  entries: UsageEntry[]
  /** For each workspace that has processes, the reading up to which it is counted. Only the host interprets these. */
  marks: { workspace: number; at: number; isAwake: boolean; counter: string; cpuMs: number; memory: number }[]
}

export interface UsageStore {
  /** Adds a whole batch, unless its `seq` was recorded already. So a host may send it again when in doubt. */
  record(host: string, batch: UsageBatch): Promise<void>
  last(host: string): Promise<Omit<UsageBatch, 'entries'>>
  /**
   * Adds up the usage of one tenant or of all. `since` is a full hour, and `until` a full hour or the present. A tenant
   * that was removed and a later one of the same name each get their own total.
   */
  totals(range: { tenant: string | undefined; since: number; until: number }): Promise<Omit<Usage, 'since' | 'until'>[]>
}
