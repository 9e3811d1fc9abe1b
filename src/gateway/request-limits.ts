// Limits the rate of each account's requests at this gateway, before they can wake a home.
import { accountHolder, type Holder, type Identity, RequestLimiter, type Served, type Tokens } from '../api/index.ts'
import type { TenantLimits } from '../control/index.ts'
import { LOCAL_TENANT } from '../model/names.ts'
import { noteRequest } from '../model/request-context.ts'

export class RequestLimits {
  private readonly limits: TenantLimits
  private readonly tokens: Tokens
  private readonly limiters = new Map<string, RequestLimiter>()

  constructor(limits: TenantLimits, tokens: Tokens) {
    this.limits = limits
    this.tokens = tokens
  }

  /** Waits for a request's turn, or refuses it. */
  async admit({ tenant, token, role }: Identity, served: Served | undefined, gone: () => AbortSignal): Promise<void> {
    if (!token) return
    const isLocal = tenant === LOCAL_TENANT
    const holder: Holder | undefined = isLocal ? accountHolder(await this.tokens.chain(token.id)) : { tenant }
    if (!holder) return
    const requestsPerSecond = isLocal ? (served?.limits.requests ?? null) : (await this.limits.of(tenant)).requests
    const name = JSON.stringify(holder)
    // Admins count apart, so that they can still revoke a token that has used up the day's changes.
    noteRequest({ account: { name: `${name}${role === 'admin' ? ' (admins)' : ''}`, requestsPerSecond } })
    if (requestsPerSecond === null) return
    const limiter = this.limiters.get(name) ?? new RequestLimiter(holder)
    this.limiters.set(name, limiter)
    await limiter.admit(requestsPerSecond, gone())
  }
}
