// Decides which of the caller's environment variables a command gets, and replaces the secrets in them.
import { type Edit, edited, findTokens, PLACEHOLDER, type Range, type Token } from '../model/tokens.ts'
import { findAssignments } from './assignments.ts'
import { isSecret } from './secret-names.ts'

/**
 * The variables of Git and package managers, which send whatever login they are given. A server refuses a false login
 * even for public content, so these get no placeholder: a URL loses its login, and any other secret is left empty.
 */
const ANONYMOUS =
  /(REGISTRY|INDEX|INDEX_URL|GOPROXY|MIRROR)$|^(GIT_CONFIG|p?npm_config|YARN|BUN_CONFIG|COREPACK|PIP|UV|POETRY|CONDA|BUNDLE)_/i
/**
 * Proxy variables, which a command does not get. The daemon uses the proxy itself, so that rules see the real
 * destination.
 */
const PROXY = /^((https?|all|no)_proxy|npm_config_(https?_)?proxy)$/i
/** Variables that point to sockets and daemons which a workspace cannot reach. */
const HOST_ONLY = /^(SSH_AUTH_SOCK|SSH_AGENT_PID|PAWL_URL)$/
/** Variables that assign colours to file names. An entry such as `*passwd=38;5;116` only looks like a secret. */
const COLORS = /^(LS|EZA|EXA|ZLS|TREE)_COLORS$/
const PRIVATE_KEY = /PRIVATE KEY-----([^-]+)-----END/g
const MOST_REMEMBERED = 10_000

type Found = Pick<Token, 'secret' | 'login'>

export interface Screened {
  env: Record<string, string>
  /** The names of the variables whose secrets were removed. These variables are still set. */
  dropped: string[]
}

/** Whether `name` is in `names`, where an entry that ends in `*` matches by prefix. */
export function isAmong(name: string, names: string[]): boolean {
  return names.some((each) => each === name || (each.endsWith('*') && name.startsWith(each.slice(0, -1))))
}

export function screenEnvironment(given: Record<string, string>, pass: string[]): Screened {
  const screened: Screened = { env: {}, dropped: [] }
  for (const [name, value] of Object.entries(given)) {
    const passed = isAmong(name, pass)
    if (!passed && (PROXY.test(name) || HOST_ONLY.test(name))) continue
    // Git's `GIT_CONFIG_KEY_0` names the setting whose value is in `GIT_CONFIG_VALUE_0`.
    const setting = name.startsWith('GIT_CONFIG_VALUE_') ? given[name.replace('VALUE', 'KEY')] : undefined
    const found = passed ? [] : secretsOf(setting ?? name, value)
    screened.env[name] = found.length > 0 ? edited(value, editsFor(found, isAnonymous(name))) : value
    if (found.length > 0) screened.dropped.push(name)
  }
  screened.dropped.sort()
  return screened
}

export function isAnonymous(variable: string): boolean {
  return ANONYMOUS.test(variable)
}

function editsFor(found: Found[], anonymous: boolean): Edit[] {
  return found.map(({ secret, login = secret }) =>
    anonymous ? { range: login, put: '' } : { range: secret, put: PLACEHOLDER },
  )
}

/** The secrets in these settings: values that are secrets as a whole, and secrets inside other values. */
export function secretsAmong(settings: Iterable<[name: string, value: string | undefined]>): string[] {
  const secrets = [...settings].flatMap(([name, value = '']) =>
    secretsOf(name, value).map(({ secret }) => value.slice(...secret)),
  )
  return [...new Set(secrets)]
}

/** The secrets in a settings file, such as `.env`, `.netrc` or a login in JSON, and the body of any private key. */
export function secretsInFile(text: string): string[] {
  const ranges = [
    ...(['lines', 'shell'] as const).flatMap((syntax) => findAssignments(text, syntax).map(({ value }) => value)),
    ...findTokens(text).map(({ secret }) => secret),
  ]
  const others = [...text.matchAll(PRIVATE_KEY), ...text.matchAll(/\bpassword[ \t]+(\S{8,})/g)]
  return [...new Set([...ranges.map((range) => text.slice(...range)), ...others.map(([, value = '']) => value)])]
}

/** Caches the result for each name's last value, because every step has nearly the same variables. */
const remembered = new Map<string, { value: string; found: Found[] }>()

function secretsOf(name: string, value: string): Found[] {
  const last = remembered.get(name)
  if (last?.value === value) return last.found
  const found = search(name, value)
  if (remembered.size > MOST_REMEMBERED) remembered.clear()
  remembered.set(name, { value, found })
  return found
}

function search(name: string, value: string): Found[] {
  if (COLORS.test(name)) return []
  const tokens = findTokens(value)
  // An exported shell function is a script, which must still parse after its secrets are replaced.
  const syntax = name.startsWith('BASH_FUNC_') ? 'shell' : 'list'
  const parts = [...tokens, ...findAssignments(value, syntax).map((each) => ({ secret: each.value }))]
  const whole: Range = [0, value.length]
  if (/\.extraheader$/i.test(name) && parts.length > 0) return [...parts, { secret: whole }]
  if (syntax === 'shell' || !isSecret(name, value)) return parts
  // Each vendor names its OpenTelemetry headers differently, so every header's value counts as a secret.
  const headers = name.endsWith('_HEADERS') ? [...value.matchAll(/=([^,]+)/dg)] : []
  if (headers.length > 0) return headers.map(({ indices }) => ({ secret: indices?.[1] ?? whole }))
  // In a webhook's URL, only the path is secret. JSON keeps its structure if the secrets in it can be singled out.
  const origin = /webhook/i.test(name) ? /^https?:\/\/[^/]+\//.exec(value)?.[0] : undefined
  if (origin) return [...parts, { secret: [origin.length, value.length] }]
  return value.startsWith('{') && parts.length > 0 ? parts : [...parts, { secret: whole }]
}
