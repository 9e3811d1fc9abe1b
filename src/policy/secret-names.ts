// Whether a variable or a setting is a secret, going by its name and its value together.
import { isStandIn } from '../model/tokens.ts'

/**
 * How strongly a name suggests a secret. With `sure`, any value but a switch or a path is a secret. With `maybe`, only
 * a value that looks generated is.
 */
type Suspicion = 'sure' | 'maybe' | 'none'

/** Patterns for names, which are first converted to UPPER_SNAKE_CASE. The first match decides. */
const NAMES: [RegExp, Suspicion][] = [
  // Names that say where a secret is kept or how it is used, and do not hold the secret itself.
  [/_(FILES?|PATH|DIR|SOCK|HELPER|COMMAND|CMD|PROVIDERS?|STORE|BACKEND|TYPE|METHOD|MODE|NAME|USER)$/, 'none'],
  [
    /_(TIMEOUT|TTL|LENGTH|LIMIT|REQUIRED?|PROMPT|HOST|DOMAIN|ENV|VAR)$|^PASSWORD_STORE_|(SECRETS?|MANAGER)_PROJECT$|^(OLD)?PWD$/,
    'none',
  ],
  [/_(PREFIX|SUFFIX|REGION|BUCKET|ARN|ALG(ORITHM)?|HASHER|ISSUER|AUDIENCE|SCOPES?|VERSION|FORMAT|PORT)$/, 'none'],
  [/_(EXPIRY|EXPIRES_IN|EXPIRATION|LIFETIME|MAX_AGE)$/, 'none'],
  // A key's id, and the variables that a web framework builds into public pages.
  [/(KMS|SIGNING|GPG)_KEY_ID$|^(NEXT|NUXT|EXPO)_PUBLIC_/, 'none'],
  // make's `--jobserver-auth` option, which only tells child processes where their pipe is.
  [/^JOBSERVER_AUTH$/, 'none'],
  [
    /(^|_)(PUBLIC|PUBLISHABLE|SORT|CACHE|PARTITION|IDEMPOTENCY)_KEY|^(GPG_KEY|USER_SIGNING_KEY|GIT_CONFIG_KEY_\d+)$/,
    'none',
  ],
  [/WEBHOOK_UR[LI]$/, 'maybe'],
  [/_(UR[LI]|ENDPOINT)$/, 'none'],
  [/(PASS(WORD|WD|PHRASE|CODE)|SECRETS?)(_|$)|(^|_)(SSH|SMTP|DB|PG|STORE|KEY)?PASS$|_PWD$/, 'sure'],
  [/(TOKEN|(^|_)(CREDENTIALS?|CREDS|PAT|COOKIE|AUTHORIZATION))(_\d+)?$/, 'sure'],
  [/(API|ACCESS|PRIVATE|ACCOUNT|MASTER|ENCRYPTION|LICENSE|AUTH)_?KEY$|(^|_)_AUTH$|AUTH_IDENT$|CLI_AUTH$/, 'sure'],
  // The sessions of Bitwarden, 1Password and fastlane.
  [/^(BW_SESSION|OP_SESSION(_\w+)?|FASTLANE_SESSION)$/, 'sure'],
  [/OTLP_\w*HEADERS$/, 'sure'],
  [/(^|_)(KEY|AUTH|TOKENS?|PASS|PWD|PAT|CREDENTIALS?|COOKIE|WEBHOOK|SALT|SIGNATURE|JWT|APIKEY)(_|$)/, 'maybe'],
]
/** Bundler names a login after its host, as in `BUNDLE_GEMS__EXAMPLE__COM`. */
const BUNDLER_LOGIN = /^BUNDLE_(?!(BUILD|LOCAL|MIRROR)__|GEM__(?!.*__)).*__/

const SWITCH = /^(true|false|yes|no|on|off|none|null|nil|auto|always|never|(en|dis)abled|required|optional|-?\d)$/i
const PATH = /^(~|\.\.?|\/[a-z.]{3}[a-z\d._-]*)\/[\w.@/ \x80-\uffff-]*$|^[\w./-]+\.(json|pem|key|txt|ya?ml|p12)$/
/** Values that only name a key, as in `S3_KEY=data/2024/sales.csv` and `SSH_KEY=id_ed25519`. */
const FILE_NAME = /^[\w-]+(\/[\w=-]+)+\.[a-z]{2,7}(\.gz)?$|^id_(rsa|ecdsa|ed25519)(_[a-z]+)?$/
const KEYSTROKE = /^(ctrl|alt|shift|cmd|meta|super|mod)[+-]/i
const LONGEST_NAME = 256
const MOST_NAMES = 10_000

/** Caches the result for each name, because every step has the same names and the patterns are slow. */
const judged = new Map<string, Suspicion>()

export function suspicionOf(name: string): Suspicion {
  let suspicion = judged.get(name)
  if (suspicion) return suspicion
  const words = name
    .slice(-LONGEST_NAME)
    .replace(/([a-z\d])([A-Z])/g, '$1_$2')
    .toUpperCase()
    .replace(/^-+/, '')
    .replace(/\W/g, '_')
  suspicion = BUNDLER_LOGIN.test(name) ? 'sure' : (NAMES.find(([pattern]) => pattern.test(words))?.[1] ?? 'none')
  if (judged.size > MOST_NAMES) judged.clear()
  judged.set(name, suspicion)
  return suspicion
}

/** Whether the whole value is a secret. If not, it may still contain one, as a URL can contain a password. */
export function isSecret(name: string, value: string): boolean {
  const suspicion = suspicionOf(name)
  if (suspicion === 'none' || /^\W{0,3}$/.test(value) || SWITCH.test(value) || PATH.test(value)) return false
  if (isStandIn(value.replace(/^(bearer|basic|token) /i, '')) && !value.startsWith('{"')) return false
  // A short number is a PIN where a password is meant, and otherwise a count, as in `MAX_TOKEN=4096`.
  if (suspicion === 'sure') return !/^\d{1,6}$/.test(value) || /pass|pwd/i.test(name)
  if (/^\w+:\/\//.test(value)) return /webhook/i.test(name) && /\/[\w-]{16}/.test(value.replace(/^\w+:\/\/[^/]*/, ''))
  if (/[\s<>]/.test(value) || KEYSTROKE.test(value) || FILE_NAME.test(value)) return false
  const isMixed = /\d/.test(value) && /[a-z]/i.test(value)
  return isMixed ? value.length >= 8 : value.length >= 20 && !/^[a-z]{1,12}([_.,-][a-z]{1,12})+$/i.test(value)
}
