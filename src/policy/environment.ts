// Which of the caller's variables a command gets.
import { withoutPasswords } from './settings-files.ts'

const SECRET_NAME =
  /(^|_)(\w*TOKEN|\w*SECRETS?|\w*PASS(WORD|WD|PHRASE)|PASS|\w+_PWD|CREDENTIALS?|(API|ACCESS|PRIVATE)KEY|\w+_KEY|PAT|AUTH|DSN|COOKIE|WEBHOOK|OTLP_\w*HEADERS)(_|$)/
/** Names of where a secret is, or of something else altogether. */
const HARMLESS_NAME =
  /_(FILE|PATH|DIR|SOCK|HELPER|TYPE|TIMEOUT|REQUIRE)$|(PUBLIC|PUBLISHABLE)_KEY|^(GIT_CONFIG_KEY_\d+|GPG_KEY|PASSWORD_STORE_\w+)$/
const SECRET_VALUE =
  /^(gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abprs]-|npm_|hf_|AKIA|AIza)[\w-]{16,}$|^eyJ[\w-]+\.eyJ|PRIVATE KEY-----|^authorization:/i
const MIRROR = /(REGISTRY|INDEX|INDEX_URL|GOPROXY|MIRROR)$/i
/** The daemon dials through the proxy, so that rules see the real destination. */
const PROXY = /^((https?|all|no)_proxy|npm_config_(https?_)?proxy)$/i
/** They lead to sockets and daemons that are out of reach. */
const HOST_ONLY = /^(SSH_AUTH_SOCK|SSH_AGENT_PID|PAWL_URL)$/
const IN_URL = /:\/\/(?:([^\s/@:]{20,})|[^\s/@:]*:([^\s/@]+))@/g
const SETTING = /\b([\w.-]{1,100})["']?[ \t]*[=:][ \t]*(?:"([^"]*)"|'([^']*)'|([^\s"'{[]\S*))/g
const PRIVATE_KEY = /PRIVATE KEY-----([^-]+)-----END/g
const MOST_NAMES = 10_000

export interface Screened {
  env: Record<string, string>
  /** The names of those that were left out, or lost a password, because they look like secrets. */
  dropped: string[]
}

/** One of `names` may end in `*`. */
function isAmong(name: string, names: string[]): boolean {
  return names.some((each) => each === name || (each.endsWith('*') && name.startsWith(each.slice(0, -1))))
}

export function screenEnvironment(given: Record<string, string>, pass: string[]): Screened {
  const screened: Screened = { env: {}, dropped: [] }
  for (const [name, value] of Object.entries(given)) {
    const passed = isAmong(name, pass)
    if (!passed && (PROXY.test(name) || HOST_ONLY.test(name))) continue
    const secret = value !== '' && (isSecretName(name) || SECRET_VALUE.test(value))
    const bare = value.includes('@') ? withoutPasswords(value) : value
    if (passed || (!secret && bare === value)) {
      screened.env[name] = value
      continue
    }
    screened.dropped.push(name)
    if (!secret && MIRROR.test(name)) screened.env[name] = bare
  }
  screened.dropped.sort()
  return screened
}

/** The values that are secrets, or hold one, going by their names and their looks. */
export function secretsAmong(settings: Iterable<[name: string, value: string | undefined]>): string[] {
  return [...settings].flatMap(([name, value = '']) => {
    const isSecret = value !== '' && (isSecretName(name) || SECRET_VALUE.test(value))
    return isSecret ? [value, ...passwordsIn(value)] : passwordsIn(value)
  })
}

/** In URLs. A long name with no password is a token. */
function passwordsIn(text: string): string[] {
  return text.includes('@') ? Array.from(text.matchAll(IN_URL), ([, token, password = '']) => token ?? password) : []
}

/** Those in a file of settings, such as `.env`, `.netrc` or a login in JSON, and the body of a private key. */
export function secretsInFile(text: string): string[] {
  const settings = Array.from(text.matchAll(SETTING), ([, name = '', ...values]): [string, string] => [
    name,
    values.find((value) => value !== undefined) ?? '',
  ])
  const others = [...text.matchAll(PRIVATE_KEY), ...text.matchAll(/\bpassword[ \t]+(\S{8,})/g)]
  return [...secretsAmong(settings), ...passwordsIn(text), ...others.map(([, value = '']) => value)]
}

/** Every step brings the same names, and the patterns are slow. */
const judged = new Map<string, boolean>()

function isSecretName(name: string): boolean {
  if (judged.size > MOST_NAMES) judged.clear()
  if (!judged.has(name)) {
    const upper = name.toUpperCase().replace(/\W/g, '_')
    judged.set(name, SECRET_NAME.test(upper) && !HARMLESS_NAME.test(upper))
  }
  return judged.get(name) === true
}
