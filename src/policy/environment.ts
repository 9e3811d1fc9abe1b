// Which of the caller's variables a command gets, and with what in the place of their secrets.
import { type Edit, edited, findTokens, PLACEHOLDER, type Range, type Token } from '../model/tokens.ts'
import { findAssignments } from './assignments.ts'
import { isSecret } from './secret-names.ts'

/**
 * Git and package managers send whatever login these give them, and a server refuses a false one even for what is
 * public. So these get no placeholder: a URL loses its login, and any other secret is left empty.
 */
const ANONYMOUS =
  /(REGISTRY|INDEX|INDEX_URL|GOPROXY|MIRROR)$|^(GIT_CONFIG|p?npm_config|YARN|BUN_CONFIG|COREPACK|PIP|UV|POETRY|CONDA|BUNDLE)_/i
/** The daemon dials through the proxy, so that rules see the real destination. */
const PROXY = /^((https?|all|no)_proxy|npm_config_(https?_)?proxy)$/i
/** They lead to sockets and daemons that are out of reach. */
const HOST_ONLY = /^(SSH_AUTH_SOCK|SSH_AGENT_PID|PAWL_URL)$/
/** They give colours to file names, as in `*passwd=38;5;116`. */
const COLORS = /^(LS|EZA|EXA|ZLS|TREE)_COLORS$/
const PRIVATE_KEY = /PRIVATE KEY-----([^-]+)-----END/g
const MOST_REMEMBERED = 10_000

type Found = Pick<Token, 'secret' | 'login'>

export interface Screened {
  env: Record<string, string>
  /** The names of those whose secrets were taken out. They are still set. */
  dropped: string[]
}

/** One of `names` may end in `*`. */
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

/** The values that are secrets, and the secrets that other values hold. */
export function secretsAmong(settings: Iterable<[name: string, value: string | undefined]>): string[] {
  const secrets = [...settings].flatMap(([name, value = '']) =>
    secretsOf(name, value).map(({ secret }) => value.slice(...secret)),
  )
  return [...new Set(secrets)]
}

/** Those in a file of settings, such as `.env`, `.netrc` or a login in JSON, and the body of a private key. */
export function secretsInFile(text: string): string[] {
  const ranges = [
    ...(['lines', 'shell'] as const).flatMap((syntax) => findAssignments(text, syntax).map(({ value }) => value)),
    ...findTokens(text).map(({ secret }) => secret),
  ]
  const others = [...text.matchAll(PRIVATE_KEY), ...text.matchAll(/\bpassword[ \t]+(\S{8,})/g)]
  return [...new Set([...ranges.map((range) => text.slice(...range)), ...others.map(([, value = '']) => value)])]
}

/** Every step brings much the same variables, so each name's last value is remembered. */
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
  // A shell's exported function is a script, which must still parse.
  const syntax = name.startsWith('BASH_FUNC_') ? 'shell' : 'list'
  const parts = [...tokens, ...findAssignments(value, syntax).map((each) => ({ secret: each.value }))]
  const whole: Range = [0, value.length]
  if (/\.extraheader$/i.test(name) && parts.length > 0) return [...parts, { secret: whole }]
  if (syntax === 'shell' || !isSecret(name, value)) return parts
  // OpenTelemetry's headers are named as each vendor likes.
  const headers = name.endsWith('_HEADERS') ? [...value.matchAll(/=([^,]+)/dg)] : []
  if (headers.length > 0) return headers.map(({ indices }) => ({ secret: indices?.[1] ?? whole }))
  // Of a webhook's address, the path is the secret. JSON keeps its form if its secrets can be told from the rest.
  const origin = /webhook/i.test(name) ? /^https?:\/\/[^/]+\//.exec(value)?.[0] : undefined
  if (origin) return [...parts, { secret: [origin.length, value.length] }]
  return value.startsWith('{') && parts.length > 0 ? parts : [...parts, { secret: whole }]
}
