import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { PROFILES } from './profiles/all.ts'
import { providerOf } from './provider.ts'

const [AUTH, CATALOG] = ['.local/share/opencode/auth.json', '.cache/opencode/models.json']
const bedrock = (region) =>
  `bedrock-runtime.${region}.amazonaws.com bedrock.${region}.amazonaws.com bedrock-mantle.${region}.api.aws`
const GOOGLE = 'sts.googleapis.com iamcredentials.googleapis.com'
const catalog = {
  zai: { api: 'https://api.z.ai/api/paas/v4' },
  unused: { api: 'https://unused.example' },
  local: { api: 'http://127.0.0.1:1234/v1' },
  metadata: { api: 'https://169.254.169.254/' },
  wild: { api: 'https://*.example.com/' },
}

test.for([
  ['claude', { AWS_REGION: 'eu-west-1', CLOUD_ML_REGION: 'eu', CLAUDE_CODE_USE_BEDROCK: '0' }, {}, ''],
  ['claude', { CLAUDE_CODE_USE_BEDROCK: '1' }, {}, bedrock('us-east-1')],
  [
    'claude',
    { CLAUDE_CODE_USE_BEDROCK: '1', AWS_DEFAULT_REGION: 'eu-west-1', AWS_PROFILE: 'work' },
    { '.aws/config': '[sso-session corp]\nsso_region = us-west-2\n' },
    `${bedrock('eu-west-1')} sts.eu-west-1.amazonaws.com portal.sso.us-west-2.amazonaws.com oidc.us-west-2.amazonaws.com`,
  ],
  ['claude', { CLAUDE_CODE_USE_BEDROCK: '1', AWS_REGION: 's3' }, {}, ''],
  [
    'claude',
    { CLAUDE_CODE_USE_VERTEX: 'true', CLOUD_ML_REGION: 'global', VERTEX_REGION_CLAUDE_HAIKU_4_5: 'us-east5' },
    {},
    `aiplatform.googleapis.com us-east5-aiplatform.googleapis.com oauth2.googleapis.com ${GOOGLE}`,
  ],
  [
    'claude',
    { CLAUDE_CODE_USE_FOUNDRY: '1', ANTHROPIC_FOUNDRY_RESOURCE: 'Shop' },
    {},
    'shop.services.ai.azure.com login.microsoftonline.com',
  ],
  ['claude', { CLAUDE_CODE_USE_FOUNDRY: '1', ANTHROPIC_FOUNDRY_RESOURCE: '*', ANTHROPIC_FOUNDRY_API_KEY: 'k' }, {}, ''],
  ['gemini', { GOOGLE_CLOUD_LOCATION: 'eu' }, {}, ''],
  [
    'gemini',
    { GOOGLE_CLOUD_LOCATION: 'eu' },
    { settings: { selectedType: 'vertex-ai' } },
    `aiplatform.eu.rep.googleapis.com ${GOOGLE}`,
  ],
  [
    'gemini',
    { GOOGLE_GENAI_USE_VERTEXAI: 'true', GOOGLE_CLOUD_LOCATION: 'us-central1', GOOGLE_APPLICATION_CREDENTIALS: '/key' },
    {},
    `us-central1-aiplatform.googleapis.com ${GOOGLE} www.googleapis.com`,
  ],
  [
    'opencode',
    { GITHUB_TOKEN: 't', AWS_REGION: 'eu-west-1' },
    { [CATALOG]: catalog, [AUTH]: { openai: { type: 'api' } } },
    '',
  ],
  [
    'opencode',
    { GROQ_API_KEY: 'k', AZURE_API_KEY: 'k', AZURE_RESOURCE_NAME: 'shop' },
    {},
    'api.groq.com shop.openai.azure.com',
  ],
  [
    'opencode',
    {},
    {
      [CATALOG]: catalog,
      [AUTH]: { openai: { type: 'oauth' }, 'github-copilot': {}, zai: {}, local: {}, metadata: {}, wild: null },
    },
    'chatgpt.com api.githubcopilot.com api.z.ai',
  ],
  [
    'opencode',
    {},
    {
      settings:
        '// mine\n{"model": "mistral/large", "provider": {"amazon-bedrock": {"options": {"region": "eu-west-3"}}},}',
    },
    `api.mistral.ai ${bedrock('eu-west-3')}`,
  ],
])('%s with %o and %o reaches only the provider that is set up', ([agent, env, files, expected]) => {
  const HOME = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  onTestFinished(() => rmSync(HOME, { recursive: true }))
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(HOME, path)), { recursive: true })
    writeFileSync(join(HOME, path), typeof content === 'string' ? content : JSON.stringify(content))
  }
  const profile = PROFILES[agent]
  const added = (settings) =>
    providerOf(profile, { ...env, HOME }, settings, [], files[AUTH])
      .hosts.map((host) => host.replace(/:443$/, ''))
      .filter((host) => !profile.hosts.includes(host))
  expect(added([join(HOME, 'settings')]).join(' ')).toBe(expected)
  expect(added(undefined)).toEqual([])
})
