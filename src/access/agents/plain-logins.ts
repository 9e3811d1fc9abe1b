// Lets only plain credentials, such as keys and tokens, reach a login file on the host.
//
// Those files can hold more. opencode loads settings from the URL of a `wellknown` login, Gemini CLI takes an external
// account that names a URL or a program, and other fields say where a token is sent. So each format lists its plain
// fields, and all others stay as the host has them.

import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from 'node:crypto'
import { hostname, userInfo } from 'node:os'
import { isDeepStrictEqual } from 'node:util'
import type { LoginFormat } from '../../model/agents.ts'

type Fields = Record<string, unknown>
/** Returns the value that the host may get, from the one that was written and the host's own. Undefined means none. */
type Filter = (written: unknown, onHost: unknown, name: string) => unknown

/** The server that opencode names when it renews a GitLab login that named none. */
const GITLAB = 'https://gitlab.com'

/** The issuer that Codex records with a ChatGPT login. */
const OPENAI = 'https://auth.openai.com'

const isObject = (value: unknown): value is Fields => value instanceof Object && !Array.isArray(value)
const fieldsOf = (value: unknown): Map<string, unknown> => new Map(Object.entries(isObject(value) ? value : {}))

const plain: Filter = (written, onHost) => ([written].flat().some((each) => each instanceof Object) ? onHost : written)
const fixed: Filter = (_, onHost) => onHost

/** An object whose fields each have the filter that `filterOf` returns. */
function record(filterOf: (name: string) => Filter): Filter {
  return (written, onHost) => {
    if (!isObject(written)) return written === undefined || written === null ? written : onHost
    const [given, own] = [fieldsOf(written), fieldsOf(onHost)]
    const names = [...new Set([...given.keys(), ...own.keys()])]
    const kept = names.map((name) => [name, filterOf(name)(given.get(name), own.get(name), name)])
    return Object.fromEntries(kept.filter(([, value]) => value !== undefined))
  }
}

/** An object with these plain fields, and these fields that have filters of their own. */
function object(names: string, nested: Record<string, Filter> = {}): Filter {
  return record((name) =>
    names.split(' ').includes(name) ? plain : (new Map(Object.entries(nested)).get(name) ?? fixed),
  )
}

/** Takes an entry whole or not at all, because a token without its own server's address would go to another server. */
function whole(filter: Filter): Filter {
  return (written, onHost, name) => (isDeepStrictEqual(filter(written, onHost, name), written) ? written : onHost)
}

/** A login that is left out stays as the host has it, so that a logout in a workspace does not log the user out. */
function lasting(filter: Filter): Filter {
  return (written, onHost, name) => (!written && onHost ? onHost : filter(written, onHost, name))
}

/** An object with a login under each name. */
function logins(filter: Filter): Filter {
  return lasting(record(() => lasting(filter)))
}

/** Puts back what the host has and `kept` lacks, because the login that was to replace it may have been refused. */
function withHostFields(kept: unknown, onHost: unknown): unknown {
  if (!isObject(kept)) return kept
  return { ...kept, ...Object.fromEntries([...fieldsOf(onHost)].filter(([name]) => (kept[name] ?? null) === null)) }
}

const claudeTokens = object(
  'accessToken refreshToken expiresAt refreshTokenExpiresAt scopes subscriptionType subscriptionTypeVerifiedAt rateLimitTier clientId accountUuid organizationUuid',
)
const geminiServer = object('serverName clientId mcpServerUrl updatedAt', {
  token: object('accessToken refreshToken expiresAt tokenType scope'),
})

const geminiServers: Filter = (written, onHost) => {
  if (!Array.isArray(written)) return onHost
  const own: unknown[] = Array.isArray(onHost) ? onHost : []
  const nameOf = (server: unknown): unknown => fieldsOf(server).get('serverName')
  const earlier = (server: unknown): unknown => own.find((each) => nameOf(each) === nameOf(server))
  const leftOut = own.filter((server) => !written.some((each) => nameOf(each) === nameOf(server)))
  return [...written.filter(isObject).map((server) => geminiServer(server, earlier(server), '')), ...leftOut]
}

/** After a logout, no account is active. */
const geminiAccounts: Filter = (written, onHost, name) =>
  !fieldsOf(written).get('active') && fieldsOf(onHost).get('active')
    ? onHost
    : object('active old')(written, onHost, name)

/** The encrypted store has each login as JSON in a string. Its other strings are variables for extensions' programs. */
const geminiSecret: Filter = (written, onHost, name) => {
  const given = parse(written)
  if (!isObject(given)) return onHost
  const kept = geminiServer(given, parse(onHost), name)
  return isDeepStrictEqual(kept, given) ? written : JSON.stringify(kept)
}

const opencodeProvider: Filter = (written, onHost, provider) => {
  const isOtherKind = (login: unknown): boolean =>
    login !== undefined && !['api', 'oauth'].includes(fieldsOf(login).get('type') as string)
  if (isOtherKind(written) || isOtherKind(onHost)) return onHost
  // SAP's key is JSON that names servers. For Azure and Snowflake, the account's id is part of the server's name.
  const key = provider === 'sap-ai-core' ? '' : ' key'
  const account = provider === 'openai' ? ' accountId' : ''
  const kept = object(`type access refresh expires${key}${account}`)(written, onHost, provider)
  // A token must stay with its own server. opencode leaves out fields that it does not know, which is no reason to refuse one.
  const serverOf = (login: unknown): unknown[] => {
    const {
      enterpriseUrl = provider === 'gitlab' ? GITLAB : undefined,
      metadata,
      accountId,
      key,
    } = isObject(login) ? login : {}
    return [enterpriseUrl, metadata, accountId, key]
  }
  return isDeepStrictEqual(serverOf(kept), serverOf(written)) ? kept : onHost
}

const codexFields = object('auth_mode OPENAI_API_KEY personal_access_token last_refresh', {
  tokens: object('id_token access_token refresh_token account_id login_owner_id', {
    oauth_provenance: whole(
      object('client_id', { issuer: (written, onHost) => (written === OPENAI ? written : onHost) }),
    ),
  }),
})

/** Another kind of login, such as Bedrock's, must not switch the host's `auth_mode` to credentials that it does not get. */
const codexLogin: Filter = (written, onHost, name) => {
  const isPlain = ['tokens', 'OPENAI_API_KEY', 'personal_access_token'].some((field) => fieldsOf(written).get(field))
  return isPlain ? codexFields(written, onHost, name) : onHost
}

// The URL of an MCP server counts as plain. An agent only compares it with the one in its settings.
const FILTERS: Record<LoginFormat, Filter> = {
  claude: object('organizationUuid trustedDeviceToken', {
    claudeAiOauth: lasting(claudeTokens),
    designOauth: lasting(claudeTokens),
    chatHistoryOauth: lasting(claudeTokens),
    enterpriseGateway: lasting(whole(object('jwt idpRefreshToken expiresAt'))),
    mcpOAuth: logins(object('serverName serverUrl accessToken refreshToken expiresAt scope clientId clientSecret')),
    mcpOAuthClientConfig: logins(object('clientSecret')),
  }),
  codex: codexLogin,
  'codex-mcp': logins(object('server_name server_url issuer client_id access_token refresh_token expires_at scopes')),
  gemini: object('access_token refresh_token id_token token_type scope expiry_date refresh_token_expires_in'),
  'gemini-accounts': geminiAccounts,
  'gemini-mcp': geminiServers,
  'gemini-encrypted': logins(logins(geminiSecret)),
  opencode: logins(opencodeProvider),
  'opencode-mcp': logins(
    object('serverUrl codeVerifier oauthState', {
      tokens: object('accessToken refreshToken expiresAt scope'),
      clientInfo: object('clientId clientSecret clientIdIssuedAt clientSecretExpiresAt'),
    }),
  ),
}

/**
 * Returns what the host's login file may become: `written` itself if it changes only plain credentials, or undefined if
 * it changes none.
 */
export function plainLogin(format: LoginFormat, written: Buffer, onHost: Buffer | undefined): Buffer | undefined {
  const isEncrypted = format === 'gemini-encrypted'
  const read = (bytes: Buffer | undefined): unknown => parse(isEncrypted ? decrypt(String(bytes)) : bytes?.toString())
  const [given, own] = [read(written), read(onHost)]
  if (!(given instanceof Object)) return undefined
  const filtered = FILTERS[format](given, own, '')
  if (isDeepStrictEqual(filtered, given)) return written
  const kept = withHostFields(filtered, own)
  if (kept === undefined || isDeepStrictEqual(kept, own ?? {})) return undefined
  const text = JSON.stringify(kept, undefined, 2)
  return Buffer.from(isEncrypted ? encrypt(text) : text)
}

function parse(text: unknown): unknown {
  try {
    return typeof text === 'string' ? JSON.parse(text) : undefined
  } catch {
    return undefined
  }
}

/** Gemini CLI derives its store's key from the names of the machine and the user. */
function geminiKey(): Buffer {
  return scryptSync('gemini-cli-oauth', `${hostname()}-${userInfo().username}-gemini-cli`, 32)
}

function decrypt(text: string): string | undefined {
  const [iv, tag, data] = text.split(':').map((part) => Buffer.from(part, 'hex'))
  if (!iv || !tag || !data) return undefined
  try {
    const decipher = createDecipheriv('aes-256-gcm', geminiKey(), iv, { authTagLength: 16 }).setAuthTag(tag)
    return Buffer.concat([decipher.update(data), decipher.final()]).toString()
  } catch {
    return undefined
  }
}

function encrypt(text: string): string {
  const iv = randomBytes(12)
  const cipher = createCipheriv('aes-256-gcm', geminiKey(), iv)
  const data = Buffer.concat([cipher.update(text), cipher.final()])
  return [iv, cipher.getAuthTag(), data].map((part) => part.toString('hex')).join(':')
}
