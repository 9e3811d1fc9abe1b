// Talks to an OpenID Connect provider: the code flow for the page, and the check of a token for the API.
import type { JWTVerifyGetKey } from 'jose'
import type { Configuration } from 'openid-client'
import { PawlError } from '../../model/errors.ts'
import { canonicalHost, LOCALHOST } from '../../policy/hosts.ts'
import type { OidcSettings } from '../../protocol/endpoints/sign-in.ts'
import type { Claims } from './mapping.ts'

const TIMEOUT_SECONDS = 10

/** What the start of a sign-in must remember for its end. */
export interface Attempt {
  verifier: string
  state: string
  nonce: string
  redirectUri: string
}

interface Discovered {
  configuration: Configuration
  keys: JWTVerifyGetKey
}

export class Provider {
  private readonly settings: OidcSettings
  private discovery: Promise<Discovered> | undefined

  constructor(settings: OidcSettings) {
    const { protocol, hostname = '' } = URL.canParse(settings.issuer) ? new URL(settings.issuer) : {}
    if (protocol !== 'https:' && !(protocol === 'http:' && canonicalHost(hostname) === LOCALHOST))
      throw new PawlError('invalid', `the issuer ${JSON.stringify(settings.issuer)} is no https URL`)
    this.settings = settings
  }

  /** Fetches the provider's metadata. After a failure, the next call tries again. */
  discover(): Promise<Discovered> {
    this.discovery ??= discover(this.settings).catch((cause) => {
      this.discovery = undefined
      throw outageIn(cause) ?? unavailable(this.settings.issuer, cause)
    })
    return this.discovery
  }

  /** Returns the provider's page to send the browser to. With `isForced`, it asks even a person whom it knows. */
  async start(redirectUri: string, isForced = false): Promise<{ url: string; attempt: Attempt }> {
    const [client, { configuration }] = await Promise.all([import('openid-client'), this.discover()])
    const [verifier, state, nonce] = [client.randomPKCECodeVerifier(), client.randomState(), client.randomNonce()]
    const url = client.buildAuthorizationUrl(configuration, {
      redirect_uri: redirectUri,
      scope: this.settings.scope,
      code_challenge: await client.calculatePKCECodeChallenge(verifier),
      code_challenge_method: 'S256',
      state,
      nonce,
      ...(isForced && { prompt: 'login' }),
    })
    return { url: url.href, attempt: { verifier, state, nonce, redirectUri } }
  }

  /** Exchanges the code in the query that the browser came back with, and returns the person's claims. */
  async finish({ verifier, state, nonce, redirectUri }: Attempt, query: string): Promise<Claims> {
    const [client, { configuration }] = await Promise.all([import('openid-client'), this.discover()])
    try {
      const checks = { pkceCodeVerifier: verifier, expectedState: state, expectedNonce: nonce }
      const url = Object.assign(new URL(redirectUri), { search: query })
      const tokens = await client.authorizationCodeGrant(configuration, url, checks)
      const claims = tokens.claims()
      if (!claims) throw new Error('the provider sent no ID token')
      if (!configuration.serverMetadata().userinfo_endpoint) return claims
      // Many providers keep addresses and groups out of the ID token. An address counts only with its own verdict.
      const info = await client.fetchUserInfo(configuration, tokens.access_token, claims.sub)
      const { email, email_verified } = info.email ? info : claims
      return { ...info, ...claims, email, email_verified }
    } catch (cause) {
      throw outageIn(cause) ?? new PawlError('unauthorized', `the sign-in failed: ${reasonOf(cause)}`, { cause })
    }
  }

  /** Checks the signature, issuer, audience and times of a JWT, and returns its claims. */
  async verify(token: string): Promise<Claims & { exp: number }> {
    const [{ jwtVerify }, { configuration, keys }] = await Promise.all([import('jose'), this.discover()])
    try {
      const { issuer } = configuration.serverMetadata()
      const { audience = this.settings.clientId } = this.settings
      const { payload } = await jwtVerify<{ exp: number }>(token, keys, {
        issuer,
        audience,
        requiredClaims: ['exp', 'sub'],
      })
      if ('events' in payload) throw new Error('it reports an event, such as a logout')
      return payload
    } catch (cause) {
      throw (
        outageIn(cause) ??
        new PawlError('unauthorized', `the provider's token is not valid: ${reasonOf(cause)}`, { cause })
      )
    }
  }
}

async function discover({ issuer, clientId, clientSecret }: OidcSettings): Promise<Discovered> {
  const [client, { createRemoteJWKSet, errors }] = await Promise.all([import('openid-client'), import('jose')])
  const url = new URL(issuer)
  const authentication = clientSecret ? client.ClientSecretBasic(clientSecret) : client.None()
  const configuration = await client.discovery(url, clientId, undefined, authentication, {
    timeout: TIMEOUT_SECONDS,
    [client.customFetch]: async (address, options) => {
      try {
        const response = await fetch(address, options as RequestInit)
        if (response.status < 500 && response.status !== 429) return response
        await response.body?.cancel()
        throw new Error(`it answered with the status ${response.status}`)
      } catch (cause) {
        throw unavailable(issuer, cause)
      }
    },
    execute: [client.enableNonRepudiationChecks, ...(url.protocol === 'http:' ? [client.allowInsecureRequests] : [])],
  })
  const keysAt = new URL(configuration.serverMetadata().jwks_uri ?? '')
  if (keysAt.protocol !== 'https:' && url.protocol === 'https:') throw new Error('its keys are not served over HTTPS')
  const remote = createRemoteJWKSet(keysAt)
  // These say that the token names no usable key. Any other failure is one to get the keys, and no fault of the token.
  const verdicts = [errors.JWKSNoMatchingKey, errors.JWKSMultipleMatchingKeys, errors.JOSENotSupported]
  const keys: JWTVerifyGetKey = (header, token) =>
    remote(header, token).catch((cause) => {
      throw verdicts.some((verdict) => cause instanceof verdict) ? cause : unavailable(issuer, cause)
    })
  return { configuration, keys }
}

function unavailable(issuer: string, cause: unknown): PawlError {
  return new PawlError('unavailable', `cannot use the provider ${issuer}: ${reasonOf(cause)}`, { cause })
}

/** Finds an error of `unavailable`, which the libraries may have wrapped in their own. */
function outageIn(failure: unknown): PawlError | undefined {
  if (failure instanceof PawlError) return failure
  return failure instanceof Error ? outageIn(failure.cause) : undefined
}

/** The libraries put the telling part of an error into the provider's own words, or into its cause. */
function reasonOf(failure: unknown): string {
  const { error, error_description, message, cause } = failure as Error & Record<string, string | undefined>
  return error_description ?? error ?? (cause instanceof Error ? cause.message : message)
}
