// Decides which of an agent's variables get placeholders, and to which hosts their real values may go.

import { createHash } from 'node:crypto'
import type { GivenSecret } from '../egress/index.ts'
import type { Env } from '../model/programs.ts'
import { isAmong, screenEnvironment, secretsAmong } from '../policy/environment.ts'
import type { Policy } from '../policy/policy.ts'
import type { Notice } from '../protocol/api.ts'
import { bedrockHosts, vertexHosts } from './profiles/clouds.ts'

/** Where each provider's key goes, besides the base URLs that the user has set. */
const HOSTS: [RegExp, string[]][] = [
  [/^(ANTHROPIC_FOUNDRY|AZURE)_/, ['*.openai.azure.com', '*.services.ai.azure.com', '*.cognitiveservices.azure.com']],
  [/^(AWS|ANTHROPIC_AWS)_/, []],
  [/^(ANTHROPIC|CLAUDE)_/, ['api.anthropic.com', 'mcp-proxy.anthropic.com']],
  [/^(OPENAI|CODEX)_/, ['api.openai.com', '*.api.openai.com']],
  [/^(GEMINI|GOOGLE)_/, ['generativelanguage', 'aiplatform', 'cloudcode-pa'].map((name) => `${name}.googleapis.com`)],
  [/^OPENROUTER_/, ['openrouter.ai']],
  [/^OPENCODE_/, ['opencode.ai']],
  [/^GROQ_/, ['api.groq.com']],
  [/^MISTRAL_/, ['api.mistral.ai']],
  [/^DEEPSEEK_/, ['api.deepseek.com']],
  [/^XAI_/, ['api.x.ai']],
]
/** Secrets that cannot be placeholders: the agent reads them itself, signs with them, or sends them in a body. */
const NEVER_SENT_AS_IS =
  /^(CODEX_ACCESS_TOKEN|AWS_(?!BEARER)\w+|\w+_(REFRESH_TOKEN|PASSWORD|PASSPHRASE|CONTENT|CLIENT_KEY))$/
/**
 * The secrets that can get a placeholder: one line of ASCII, as in a header. A short value such as `ollama` is
 * excluded, because it would be scrubbed from the model's answers too.
 */
const FITS = /^[ -~]{16,}$/
/** With this variable set, no placeholders are used: the daemon cannot present the agent's client certificate. */
const CLIENT_CERTIFICATE = 'CLAUDE_CODE_CLIENT_CERT'

/**
 * Returns the placeholder for a secret. The placeholder depends on the name and not on the value, so an agent that
 * remembers a key recognises it in a later session.
 */
export type Protect = (name: string, value: string, hosts?: string[]) => string

export class Keys {
  readonly given: GivenSecret[] = []
  /** The secret variables whose real values the agent gets. */
  readonly plain = new Set<string>()
  private readonly env: Env
  private readonly names: string[]
  private readonly addresses: string[]
  private readonly policy: Policy

  /** `names` are the variables of the agent's provider, and `addresses` the base URLs that the user has set. */
  constructor(env: Env, names: string[], addresses: string[], policy: Policy) {
    this.env = env
    this.names = names
    this.addresses = addresses
    this.policy = policy
  }

  readonly protect: Protect = (name, value, hosts = this.hostsOf(name)) => {
    const known = this.given.find((secret) => secret.name === name && secret.value === value)
    const rivals = this.given.filter((secret) => secret.name === name).length
    const digest = createHash('sha256').update(`${name} ${rivals}`).digest('hex')
    const placeholder = known?.placeholder ?? `pawl_placeholder_${digest.slice(0, 32)}`
    if (!known) this.given.push({ name, value, placeholder, hosts, upgrades: true })
    return placeholder
  }

  /** The provider's variables among these, with placeholders for secrets. Skips names that pawl.yaml handles itself. */
  forProvider(variables: Env): Record<string, string> {
    const { pass, secrets } = this.policy
    const own = Object.entries(variables).filter(
      ([name]) => isAmong(name, this.names) && !isAmong(name, pass) && !secrets.some((secret) => secret.name === name),
    )
    return Object.fromEntries(own.map(([name, value = '']) => [name, this.standInFor(name, value)]))
  }

  /**
   * Screens the variables that the agent's settings define. The provider's keys get placeholders, and other secrets are
   * withheld, as the caller's are.
   */
  screen(variables: Record<string, string>): Record<string, string> {
    return { ...screenEnvironment(variables, this.policy.pass).env, ...this.forProvider(variables) }
  }

  has(name: string): boolean {
    return Boolean(this.env[name])
  }

  notices(agent: string): Notice[] {
    const message = `${agent} cannot use a placeholder for ${[...this.plain].join(', ')}, so its tool calls can read the real value`
    return this.plain.size > 0 ? [{ code: 'secret-exposed', message }] : []
  }

  private standInFor(name: string, value: string): string {
    const found = secretsAmong([[name, value]]).sort((a, b) => b.length - a.length)
    // A variable that the settings name as the API key is a secret, whatever it is called.
    const isNamed = this.names.includes(name) && !HOSTS.some(([pattern]) => pattern.test(name))
    const secrets = found.length === 0 && isNamed && value ? [value] : found
    if (secrets.length === 0) return value
    const fits = secrets.every((secret) => FITS.test(secret.trim())) && this.hostsOf(name).length > 0
    if (fits && !NEVER_SENT_AS_IS.test(name) && !this.env[CLIENT_CERTIFICATE])
      return secrets.reduce(
        (text, secret) => (text.includes(secret) ? text.replaceAll(secret, this.protect(name, secret.trim())) : text),
        value,
      )
    this.plain.add(name)
    return value
  }

  private hostsOf(name: string): string[] {
    const { AWS_REGION, ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION, GOOGLE_CLOUD_LOCATION } = this.env
    const regional = [
      name.includes('BEDROCK') && AWS_REGION ? bedrockHosts([AWS_REGION, ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION]) : [],
      name.startsWith('GOOGLE_') ? vertexHosts([GOOGLE_CLOUD_LOCATION]) : [],
    ].flat()
    // Without its region, the host of such a key is not known.
    if (name.includes('AWS') && regional.length === 0) return []
    const usual = HOSTS.find(([pattern]) => pattern.test(name))?.[1] ?? []
    return [...[...usual, ...regional].map((host) => `${host}:443`), ...this.addresses]
  }
}
