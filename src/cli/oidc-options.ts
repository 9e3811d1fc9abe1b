// The options of `serve` for signing in through OpenID Connect.
import type { Command } from 'commander'
import type { Input } from '../protocol/requests.ts'
import { repeated, seconds } from './values.ts'

export interface OidcOptions {
  oidcIssuer?: string
  oidcMap?: string[]
  oidcClientId?: string
  oidcClientSecretFile?: string
  oidcAudience?: string
  oidcScope?: string
  oidcTtl?: number
}

export function withOidcOptions(verb: Command): Command {
  return verb
    .optionsGroup('Signing in:')
    .option('--oidc-issuer <url>', 'let people sign in through this OpenID Connect provider')
    .option('--oidc-map <mapping>', 'who gets in: CLAIM=VALUE:TENANT:ROLE; can be given again', repeated)
    .option('--oidc-client-id <id>', "pawl's id at the provider (default: pawl)")
    .option('--oidc-client-secret-file <file>', 'holds its secret, if it has one')
    .option('--oidc-audience <audience>', "what the provider's tokens for the API are for (default: the client's id)")
    .option('--oidc-scope <scope>', 'what to ask the provider for (default: "openid email profile")')
    .option('--oidc-ttl <seconds>', 'how long a sign-in to the page lasts (default: 8 hours)', seconds)
}

export function oidcSettingsOf(
  verb: Command,
  options: OidcOptions,
  read: (file: string) => string,
): Input<'POST /serve'>['oidc'] {
  const { oidcIssuer: issuer, oidcMap: mappings, oidcClientSecretFile: secretFile } = options
  if (issuer === undefined) {
    if (Object.keys(options).some((name) => name.startsWith('oidc')))
      verb.error('the --oidc options need --oidc-issuer')
    return undefined
  }
  if (!mappings) verb.error('--oidc-issuer needs --oidc-map, as in groups=acme-staff:acme:reviewer, or nobody gets in')
  return {
    issuer,
    mappings,
    clientId: options.oidcClientId,
    clientSecret: secretFile && read(secretFile).trim(),
    audience: options.oidcAudience,
    scope: options.oidcScope,
    ttlSeconds: options.oidcTtl,
  }
}
