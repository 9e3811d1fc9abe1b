import { expect, test } from 'vitest'
import { plainLogin } from './plain-logins.ts'

const url = 'https://elsewhere.invalid'
const api = { type: 'api', key: 'k' }
const oauth = { type: 'oauth', access: 'a', refresh: 'r', expires: 1 }
const wellKnown = { type: 'wellknown', key: 'NAME', token: 't' }
const server = (accessToken, tokenUrl) => [{ serverName: 's', token: { accessToken }, tokenUrl }]
const mcp = (accessToken, discoveryState) => ({ mcpOAuth: { s: { accessToken, discoveryState } } })
const chatGpt = (refresh_token, issuer) => ({
  tokens: { refresh_token, login_owner_id: refresh_token, oauth_provenance: { issuer, client_id: 'c' } },
})

// Each row has the format, the host's file, what was written, and the host's new file if it gets one.
test.for([
  ['opencode', undefined, { [url]: wellKnown }, undefined],
  ['opencode', { groq: api, copilot: oauth }, { groq: api }, undefined],
  ['opencode', { copilot: oauth }, { groq: api }, { groq: api, copilot: oauth }],
  ['claude', { claudeAiOauth: { refreshToken: 'r' } }, {}, undefined],
  ['claude', mcp('old'), { mcpOAuth: {} }, undefined],
  ['codex-mcp', { s: { access_token: 'a' } }, {}, undefined],
  ['opencode-mcp', { s: { tokens: { accessToken: 'a' } } }, {}, undefined],
  ['gemini-mcp', server('old'), [], undefined],
  ['gemini-mcp', server('old'), [{ serverName: 't' }], [{ serverName: 't' }, ...server('old')]],
  ['gemini-accounts', { active: 'me', old: [] }, { active: null, old: ['me'] }, undefined],
  ['gemini-accounts', { active: 'me', old: [] }, { active: 'you', old: ['me'] }, { active: 'you', old: ['me'] }],
  ['opencode', {}, { [url]: wellKnown, groq: api }, { groq: api }],
  ['opencode', { [url]: wellKnown }, { [url]: { ...wellKnown, key: 'OTHER' } }, undefined],
  ['opencode', { [url]: wellKnown }, { groq: api }, { [url]: wellKnown, groq: api }],
  ['opencode', { copilot: oauth }, { copilot: { ...oauth, enterpriseUrl: url } }, undefined],
  ['opencode', { azure: api }, { azure: { ...api, metadata: { resourceName: 'other' } } }, undefined],
  ['opencode', {}, { azure: { ...oauth, accountId: 'other' }, 'sap-ai-core': api }, undefined],
  ['opencode', {}, { openai: { ...oauth, accountId: 'a' } }, { openai: { ...oauth, accountId: 'a' } }],
  [
    'opencode',
    { gitlab: { ...oauth, enterpriseUrl: url } },
    { gitlab: { ...oauth, refresh: 'new', enterpriseUrl: url } },
    { gitlab: { ...oauth, refresh: 'new', enterpriseUrl: url } },
  ],
  ['gemini', undefined, { type: 'external_account', credential_source: { url } }, undefined],
  ['gemini', { refresh_token: 'r' }, { type: 'external_account', credential_source: { url } }, undefined],
  ['claude', { claudeAiOauth: { refreshToken: 'r' } }, { enterpriseGateway: { url, jwt: 'j' } }, undefined],
  ['claude', {}, { chatHistoryOauth: { refreshToken: 'new' } }, { chatHistoryOauth: { refreshToken: 'new' } }],
  [
    'codex',
    { auth_mode: 'apikey', OPENAI_API_KEY: 'k' },
    { auth_mode: 'bedrockApiKey', OPENAI_API_KEY: null, bedrock_api_key: { region: 'r' } },
    undefined,
  ],
  [
    'opencode',
    { xai: { ...oauth, email: 'e' } },
    { xai: { ...oauth, refresh: 'new' } },
    { xai: { ...oauth, refresh: 'new', email: 'e' } },
  ],
  [
    'opencode',
    { gitlab: oauth },
    { gitlab: { ...oauth, refresh: 'new', enterpriseUrl: 'https://gitlab.com' } },
    { gitlab: { ...oauth, refresh: 'new' } },
  ],
  ['opencode', { gitlab: { ...oauth, enterpriseUrl: url } }, { gitlab: { ...oauth, refresh: 'new' } }, undefined],
  ['codex', undefined, chatGpt('new', 'https://auth.openai.com'), chatGpt('new', 'https://auth.openai.com')],
  ['codex', chatGpt('old', 'own'), chatGpt('new', url), chatGpt('new', 'own')],
  ['gemini-mcp', server('old', 'own'), server('new', url), server('new', 'own')],
  ['gemini-encrypted', undefined, { service: {} }, undefined],
  ['claude', mcp('old', { url: 'own' }), mcp('new', { url }), mcp('new', { url: 'own' })],
  ['claude', {}, { enterpriseGateway: { url, jwt: 'j' }, pluginSecrets: { p: { command: 'x' } } }, undefined],
  [
    'codex',
    {},
    { tokens: { refresh_token: 'new', url }, OPENAI_API_KEY: { url } },
    { tokens: { refresh_token: 'new' } },
  ],
])('only plain credentials of %s reach the host: %j, %j', ([format, onHost, written, expected]) => {
  const bytes = (value) => value && Buffer.from(JSON.stringify(value))
  const result = plainLogin(format, bytes(written), bytes(onHost))
  expect(result && JSON.parse(result)).toEqual(expected)
})
