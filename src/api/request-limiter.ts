// Limits the rate of one account's requests, with room for short bursts. A request beyond the rate is delayed. It is
// refused if the delay would be too long, or if too many are open.
import { setTimeout } from 'node:timers/promises'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { BURST_SECONDS, OPEN_REQUESTS } from '../model/limits.ts'
import { count } from '../model/units.ts'
import type { TokenInfo } from '../protocol/live.ts'
import { ownsHost } from './identity.ts'

const MOST_WAIT_SECONDS = 5

/** Whose account it is: a tenant's, or within the local tenant that of a token and its descendants. */
export type Holder = { tenant: string; token?: undefined } | { token: number; tenant?: undefined }

/** The account of a token of the local tenant: that of its first ancestor that is not the operator's, if it has one. */
export function accountHolder(chain: TokenInfo[]): Holder | undefined {
  const first = chain.findLast((each) => !ownsHost({ ...each, scope: each.workspaces }))
  return first && { token: first.id }
}

export class RequestLimiter {
  /** How many requests may start now. Below zero, it is how many are waiting. */
  private credit = Number.POSITIVE_INFINITY
  private refilledAt = 0
  private open = 0
  private readonly holder: Holder

  constructor(holder: Holder) {
    this.holder = holder
  }

  /** Resolves when the request may start. It counts as open until `gone` aborts. */
  async admit(perSecond: number, gone: AbortSignal): Promise<void> {
    if (this.open >= OPEN_REQUESTS) throw tooMany(this.holder, `${count(OPEN_REQUESTS, 'request')} open at once`)
    const now = performance.now() / 1000
    this.credit = Math.min(perSecond * BURST_SECONDS, this.credit + (now - this.refilledAt) * perSecond)
    this.refilledAt = now
    const waitSeconds = (1 - this.credit) / perSecond
    if (waitSeconds > MOST_WAIT_SECONDS) throw tooMany(this.holder, `${count(perSecond, 'request')} a second`)
    if (!gone.aborted) {
      this.credit--
      this.open++
      gone.addEventListener('abort', () => this.open--)
      if (waitSeconds > 0) await setTimeout(waitSeconds * 1000)
    }
    if (gone.aborted) throw new PawlError('aborted', 'the client left')
  }
}

function tooMany({ tenant }: Holder, limit: string): PawlError {
  const [who, setting] =
    tenant === undefined ? ['token', cli`serve --requests`] : ['tenant', cli`tenant set --requests`]
  return new PawlError('rate-limited', `the ${who} is at its limit of ${limit}. Nothing was done.`, {
    hint: prose`send fewer at once and try again, or ask the operator about ${setting}`,
  })
}
