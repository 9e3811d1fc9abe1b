// Works out the hosts and key variables of an agent's model provider, from its environment and settings.
import { endpointsIn } from '../egress/index.ts'
import type { Env } from '../model/programs.ts'
import { formatEndpoint } from '../policy/hosts.ts'
import { PROFILES } from './profiles/all.ts'
import { type Logins, type Profile, readSettings } from './profiles/profile.ts'

const ADDRESS_VARIABLE =
  /^(ANTHROPIC|OPENAI|GOOGLE_(GEMINI|VERTEX)|OPENROUTER|AZURE_OPENAI)_\w*(BASE_URL|API_BASE|ENDPOINT)$|^(AWS_ENDPOINT_URL_BEDROCK\w*|CODE_ASSIST_ENDPOINT)$/
const ADDRESS_SETTING = /^(?![ \t]*(?:#|\/\/)).*base_?url["']?\s*[:=]\s*["']?http.*/gim
const KEY_SETTING = /(?<=^[ \t]*env_key\s*=\s*["'])\w+|(?<="apiKey"\s*:\s*"\{env:)\w+/gm

/** The base URLs that variables and settings name, as host patterns. */
export function addressesIn(env: Env, settings: string): string[] {
  const urls = [
    ...Object.entries(env).flatMap(([name, value]) => (ADDRESS_VARIABLE.test(name) && value) || []),
    ...(settings.match(ADDRESS_SETTING) ?? []).flatMap(
      (line) => line.match(/(?<=base_?url["']?\s*[:=]\s*["']?)http[^"'\s]+/gi) ?? [],
    ),
  ]
  return urls.flatMap(endpointsIn).map(formatEndpoint)
}

/**
 * The provider's hosts, custom base URLs and key variables. `settings` are the paths of the user's files on the host,
 * and are undefined if the host's owner did not start the session.
 * With no profile, the hosts of every known provider are included.
 */
export function providerOf(
  profile: Profile | undefined,
  env: Env,
  settings: string[] | undefined,
  command: string[] = [],
  logins: Logins = {},
): { hosts: string[]; addresses: string[]; keys: string[] } {
  const flags = command.filter((_, at) => /^(-c|--config|--settings)$/.test(command[at - 1] ?? ''))
  const texts = settings?.map(readSettings)
  const text = [...(texts ?? []), env.OPENCODE_CONFIG_CONTENT ?? '', ...flags].join('\n')
  const addresses = addressesIn(env, text)
  const usual = (profile ? [profile] : Object.values(PROFILES)).flatMap(({ hosts }) => hosts)
  const chosen = (texts && profile?.chosenHosts?.({ env, settings: texts, command, logins })) ?? []
  return {
    hosts: [...new Set([...[...usual, ...chosen].map((host) => `${host}:443`), ...addresses])],
    addresses,
    keys: profile ? [...profile.keys(env), ...(text.match(KEY_SETTING) ?? [])] : [],
  }
}
