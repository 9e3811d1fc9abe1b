// Limits how many changes an account makes in a day. Each has an entry in the audit log that nothing can push out, so
// without a limit one tenant could fill the disk with them.
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { TOKEN_REQUESTS } from '../../model/limits.ts'
import type { Account } from '../../model/request-context.ts'
import { count, DAY_MS } from '../../model/units.ts'

/** A day's changes are as many as the account's requests in this time. */
const SECONDS_OF_REQUESTS = 500

export class ChangeLimit {
  private day = 0
  private readonly made = new Map<string, number>()

  /** Counts a change, or throws if the account has made all of today's. */
  admit({ name, requestsPerSecond }: Account): void {
    if (requestsPerSecond === null) return
    const day = Math.floor(Date.now() / DAY_MS)
    if (day !== this.day) this.made.clear()
    this.day = day
    const most = Math.max(requestsPerSecond, TOKEN_REQUESTS) * SECONDS_OF_REQUESTS
    const made = this.made.get(name) ?? 0
    if (made >= most)
      throw new PawlError(
        'limit',
        `that would go over the limit of ${count(most, 'change')} a day. Nothing was done.`,
        {
          hint: prose`try again after midnight UTC, or ask the operator about ${cli`tenant set --requests`}`,
        },
      )
    this.made.set(name, made + 1)
  }
}
