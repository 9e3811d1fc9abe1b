// Lets people in through their identity provider. Each gets an ordinary token that has their name, so roles, limits,
// revocation and the log treat them like any other caller.
import { PawlError } from '../../model/errors.ts'
import { noteChangeFor, noteRequest } from '../../model/request-context.ts'
import type { OidcSettings } from '../../protocol/endpoints/sign-in.ts'
import type { TokenInfo } from '../../protocol/live.ts'
import type { Accounts } from '../services.ts'
import type { NewToken, Tokens } from '../tokens.ts'
import { type Claims, grantsFor, type Mapping, parseMapping, personIn } from './mapping.ts'
import { type Attempt, Provider } from './provider.ts'

/** How long a person may stay on the provider's pages. */
const ATTEMPT_MS = 15 * 60_000
/** Expiry times are compared as text, so their years must have four digits. */
const LATEST = Date.UTC(9999, 0)

export function isJwt(token: string): boolean {
  return /^[\w-]+\.[\w-]+\.[\w-]+$/.test(token)
}

export class SignIn {
  readonly settings: OidcSettings
  readonly provider: Provider
  private readonly mappings: Mapping[]
  private readonly accounts: Accounts
  private readonly tokens: Tokens

  constructor(settings: OidcSettings, accounts: Accounts, tokens: Tokens) {
    this.provider = new Provider(settings)
    this.mappings = settings.mappings.map(parseMapping)
    this.settings = settings
    this.accounts = accounts
    this.tokens = tokens
  }

  /** Starts a sign-in. The browser's tab keeps `attempt`, which is encrypted, so that only that tab can finish it. */
  async start(redirectUri: string, isForced?: boolean): Promise<{ url: string; attempt: string }> {
    const { url, attempt } = await this.provider.start(redirectUri, isForced)
    const text = JSON.stringify({ ...attempt, until: Date.now() + ATTEMPT_MS })
    return { url, attempt: this.accounts.vault.key.encrypt(text, this.context) }
  }

  async finish(encrypted: string, query: string): Promise<TokenInfo & { token: string }> {
    const text = this.accounts.vault.key.decrypt(encrypted, this.context)
    const attempt = text ? (JSON.parse(text) as Attempt & { until: number }) : undefined
    if (!attempt || attempt.until < Date.now())
      throw new PawlError('unauthorized', 'the sign-in took too long, or was not started in this tab')
    const claims = await this.provider.finish(attempt, query)
    const granted = await this.tokenFor(claims, Date.now() + this.settings.ttlSeconds * 1000)
    noteChangeFor(granted.tenant, { role: granted.role })
    return this.tokens.add(granted)
  }

  /** As `Tokens.chainOf`, for a JWT from the provider. */
  async chainOf(jwt: string): Promise<TokenInfo[]> {
    const claims = await this.provider.verify(jwt)
    const granted = await this.tokenFor(claims, claims.exp * 1000)
    const chain = await this.tokens.chainOfJwt(jwt, granted)
    // The mappings may have changed since its first use.
    return chain[0]?.tenant === granted.tenant && chain[0].role === granted.role ? chain : []
  }

  private get context(): string[] {
    return ['sign-in', this.settings.issuer, this.settings.clientId]
  }

  private async tokenFor(claims: Claims, until: number): Promise<NewToken> {
    const name = personIn(claims)
    noteRequest({ caller: { actor: name } })
    const expiresAt = new Date(Math.min(until, LATEST)).toISOString()
    for (const grant of grantsFor(this.mappings, claims))
      if (await this.accounts.control.tenants.get(grant.tenant))
        return { name, ...grant, workspaces: null, expiresAt, parent: null }
    throw new PawlError('forbidden', `${name} has no access to this server`, { hint: 'ask its operator for access' })
  }
}
