// Puts refused requests into the audit log. Anybody can send any number of them, so repeats are counted in one entry.

import type { NewAuditEntry } from '../../control/index.ts'
import { HOUR_MS } from '../../model/units.ts'
import type { AuditLog } from './audit-log.ts'

/** How many different refusals of one tenant get an entry of their own in an hour. */
const MOST_KINDS = 200

export class Refusals {
  private readonly audit: AuditLog
  private hour = 0
  /** This hour's entries, by tenant and then by kind. */
  private readonly entries = new Map<string, Map<string, NewAuditEntry>>()

  constructor(audit: AuditLog) {
    this.audit = audit
  }

  add(refusal: NewAuditEntry): void {
    const hour = Math.floor(Date.now() / HOUR_MS)
    if (hour !== this.hour) this.entries.clear()
    this.hour = hour
    const { at, tenant, actor } = refusal
    // People who signed in and got no tenant are kept apart from strangers, whose flood would hide their names.
    const group = tenant ?? (actor === null ? '(strangers)' : '(people)')
    const kinds = this.entries.get(group) ?? new Map<string, NewAuditEntry>()
    this.entries.set(group, kinds)
    const hasRoom = kinds.size < MOST_KINDS || kinds.has(kindOf(refusal))
    const entry = hasRoom ? refusal : { at, tenant, actor: null, action: 'other refusals', outcome: 'refused' }
    const earlier = kinds.get(kindOf(entry))
    if (earlier) {
      earlier.count = (earlier.count ?? 1) + 1
      this.audit.keepSoon(earlier)
    } else {
      kinds.set(kindOf(entry), entry)
      this.audit.keep(entry)
    }
  }
}

function kindOf({ actor, address, action, workspace, subject, outcome }: NewAuditEntry): string {
  return JSON.stringify([actor, address, action, workspace, subject, outcome])
}
