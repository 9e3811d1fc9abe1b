// Stands in front of the API for the requests that come from gateways. It counts them, and turns them away once the
// worker may no longer serve.
import { type Exchange, sendJson } from '../../api/index.ts'
import { errorToJson, PawlError } from '../../model/errors.ts'

/** Marks the refusal of a request that was not begun. The gateway may send it to the home's next worker. */
const NOT_SERVED_HEADER = 'pawl-not-served'

export class Entrance {
  private readonly whyClosed: () => string | undefined
  private open = 0
  private usedAt = performance.now()
  /** Whether any request has come. */
  wasUsed = false

  constructor(whyClosed: () => string | undefined) {
    this.whyClosed = whyClosed
  }

  /** How long no request has been open. */
  get idleMs(): number {
    return this.open > 0 ? 0 : performance.now() - this.usedAt
  }

  /** Counts `work` as an open request, so that the home is not idle meanwhile. */
  async asRequest(work: () => Promise<void>): Promise<void> {
    await work().finally(this.begin())
  }

  /** Returns false if it has refused the request. */
  admit({ request, response, upgraded }: Exchange): boolean {
    const reason = this.whyClosed()
    if (reason) {
      const error = new PawlError('unavailable', `${reason}. Nothing was done.`, { hint: 'try again' })
      sendJson(response.setHeader(NOT_SERVED_HEADER, '1').setHeader('connection', 'close'), error.status, {
        error: errorToJson(error),
      })
      request.resume()
      return false
    }
    const lifetime = upgraded ?? response
    if (!lifetime.destroyed) lifetime.once('close', this.begin())
    return true
  }

  /** Counts a request, and returns how to end it. */
  private begin(): () => void {
    this.open++
    this.wasUsed = true
    return () => {
      this.open--
      this.usedAt = performance.now()
    }
  }
}
