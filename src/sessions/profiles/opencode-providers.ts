// Finds the hosts of the providers that the user has set opencode up for.
import { isIP } from 'node:net'
import { parse } from 'jsonc-parser'
import type { Env } from '../../model/programs.ts'
import { awsLoginHosts, awsRegionOf, azureHosts, bedrockHosts, googleLoginHosts, vertexHosts } from './clouds.ts'
import { type Configuration, parseObject, readSettings } from './profile.ts'

/** Providers whose host is written in opencode's code, or that must work before it has fetched its catalog. */
const HOSTS: Record<string, string> = {
  groq: 'api.groq.com',
  mistral: 'api.mistral.ai',
  deepseek: 'api.deepseek.com',
  xai: 'api.x.ai',
  cerebras: 'api.cerebras.ai',
  cohere: 'api.cohere.com',
  deepinfra: 'api.deepinfra.com',
  perplexity: 'api.perplexity.ai',
  togetherai: 'api.together.xyz',
  venice: 'api.venice.ai',
  vercel: 'ai-gateway.vercel.sh',
  'github-copilot': 'api.githubcopilot.com',
}
/** The variables that switch a provider on, among those that pawl gives to opencode. */
const VARIABLES: Record<string, string> = {
  GROQ_API_KEY: 'groq',
  MISTRAL_API_KEY: 'mistral',
  DEEPSEEK_API_KEY: 'deepseek',
  XAI_API_KEY: 'xai',
  AZURE_API_KEY: 'azure',
}
/** What a subscription's login needs, and a key does not. */
const WITH_OAUTH: Record<string, string> = { openai: 'chatgpt.com', xai: 'auth.x.ai' }

/** A provider's options from the settings, with the fields of its login. */
type Options = Record<string, unknown>

interface Settings {
  model?: unknown
  small_model?: unknown
  provider?: Record<string, { options?: Options } | null>
}

export function opencodeHosts(configuration: Configuration, catalogPath: string): string[] {
  let catalog: Record<string, unknown> | undefined
  const listedHost = (id: string): string[] => {
    catalog ??= parseObject(readSettings(catalogPath)) ?? {}
    const { api } = (catalog[id] ?? {}) as { api?: unknown }
    const host = /^https:\/\/([a-z\d-]+(\.[a-z\d-]+)+)(\/|$)/.exec(String(api))?.[1]
    return host && !isIP(host) ? [host] : []
  }
  return [...providersIn(configuration)].flatMap(([id, options]) => [
    ...(cloudHosts(id, options, configuration.env) ?? (Object.hasOwn(HOSTS, id) ? [HOSTS[id] ?? ''] : listedHost(id))),
    ...(options.type === 'oauth' && Object.hasOwn(WITH_OAUTH, id) ? [WITH_OAUTH[id] ?? ''] : []),
  ])
}

/** The providers that have a key, a login or settings, or whose model is chosen. */
function providersIn({ env, settings, command, logins }: Configuration): Map<string, Options> {
  const providers = new Map<string, Options>()
  const add = (id: string, options?: unknown): void =>
    void providers.set(id, { ...providers.get(id), ...Object(options) })
  const parsed = [...settings, env.OPENCODE_CONFIG_CONTENT ?? ''].map((text): Settings => parse(text) ?? {})
  const flagged = command.join('\0').match(/(?<=\0(-m\0|--model[\0=]))[^\0]+/g) ?? []
  for (const model of [...flagged, ...parsed.flatMap((each) => [each.model, each.small_model])])
    if (typeof model === 'string') add(model.replace(/\/.*/s, ''))
  for (const [variable, id] of Object.entries(VARIABLES)) if (env[variable]) add(id)
  for (const [id, login] of Object.entries(logins)) add(id, { ...Object(login), ...Object(login).metadata })
  for (const [id, provider] of parsed.flatMap((each) => Object.entries(each.provider ?? {}))) add(id, provider?.options)
  return providers
}

/** The hosts of a provider that has the user's region or resource in its name. Undefined for any other. */
function cloudHosts(id: string, options: Options, env: Env): string[] | undefined {
  const option = (name: string): string | undefined => (typeof options[name] === 'string' ? options[name] : undefined)
  const enterprise = /^(?:https:\/\/)?([a-z\d-]+\.ghe\.com)\/?$/.exec(option('enterpriseUrl') ?? '')?.[1]
  if (id.startsWith('github-copilot') && enterprise) return [`copilot-api.${enterprise}`]
  if (id === 'azure') return azureHosts('openai.azure.com', [option('resourceName'), env.AZURE_RESOURCE_NAME])
  if (id === 'azure-cognitive-services')
    return azureHosts('cognitiveservices.azure.com', [env.AZURE_COGNITIVE_SERVICES_RESOURCE_NAME])
  if (id === 'amazon-bedrock') {
    const own = {
      ...env,
      AWS_REGION: option('region') ?? awsRegionOf(env),
      AWS_PROFILE: option('profile') ?? env.AWS_PROFILE,
    }
    return [...bedrockHosts([own.AWS_REGION]), ...awsLoginHosts(own)]
  }
  if (!id.startsWith('google-vertex')) return undefined
  const locations = [option('location'), env.GOOGLE_VERTEX_LOCATION, env.GOOGLE_CLOUD_LOCATION, env.VERTEX_LOCATION]
  return [...vertexHosts(locations.some(Boolean) ? locations : ['us-central1', 'global']), ...googleLoginHosts(env)]
}
