// Finds secrets that can be recognised by their form alone. Variables, settings, output and everything that pawl stores
// are checked against these patterns. The text may be large and hostile. To keep the search linear, each pattern starts
// with fixed text, and then either consumes all that it reads or reads a bounded stretch.

export type Range = [start: number, end: number]

export interface Token {
  /** The kind of secret, in words for a message, such as "a private key". */
  what: string
  secret: Range
  /** The range to remove so that the URL or header makes an anonymous request. */
  login?: Range | undefined
}

/** Tokens that have a well-known prefix, such as `ghp_`. The whole token is the secret. */
const ISSUED: [issuer: string, prefix: RegExp, rest: RegExp][] = [
  ['GitHub', /gh[pousr]_|github_pat_/, /\w{20,1000}/],
  ['GitLab', /gl(?:pat|dt|rt|ptt|cbt|ft|imt|oas|soat|agent)-/, /[\w-]{20,1000}(?:\.\w{2,20}){0,2}/],
  ['Slack', /xox[abeprs]-|xapp-/, /[\w-]{10,1000}/],
  ['Stripe', /[sr]k_(?:live|test)_|whsec_/, /[\w+/=]{16,1000}/],
  ['AWS', /AKIA|ASIA/, /[A-Z\d]{16}(?![A-Za-z\d])/],
  ['Google', /AIza|GOCSPX-/, /[\w-]{24,1000}/],
  ['Google', /ya29\.|1\/\/0/, /[\w.-]{30,4000}/],
  ['Anthropic', /sk-ant-/, /[\w-]{16,1000}/],
  ['OpenAI', /sk-(?:proj|svcacct|admin|or-v1)-/, /[\w-]{16,1000}/],
  ['OpenAI', /sk-/, /[A-Za-z\d]{20}[\w-]{0,1000}/],
  ['npm', /npm_/, /[A-Za-z\d]{30,1000}/],
  ['PyPI', /pypi-Ag/, /[\w-]{30,4000}/],
  ['Hugging Face', /hf_/, /[A-Za-z\d]{30,1000}/],
  ['RubyGems', /rubygems_/, /[\da-f]{48}/],
  ['Docker', /dckr_[po]at_/, /[\w-]{20,1000}/],
  ['DigitalOcean', /do[opr]_v1_/, /[\da-f]{64}/],
  ['Vault', /hv[sbr]\./, /[\w-]{24,1000}/],
  ['SendGrid', /SG\./, /[\w-]{22}\.[\w-]{43}/],
  ['Shopify', /shp(?:at|ca|pa|ss)_/, /[\da-fA-F]{32}/],
  ['Groq', /gsk_/, /[A-Za-z\d]{40,1000}/],
  ['xAI', /xai-/, /[A-Za-z\d]{40,1000}/],
  ['Linear', /lin_api_/, /[A-Za-z\d]{30,1000}/],
  ['Atlassian', /ATATT3/, /[\w=-]{40,1000}/],
  ['Databricks', /dapi/, /[\da-f]{32}/],
  ['Doppler', /dp\.(?:pt|st|sa|ct)\./, /[\w.-]{40,1000}/],
  ['Grafana', /glsa_|glc_/, /[\w+/=]{32,1000}/],
  ['Sentry', /sntry[su]_/, /[\w+/=]{40,1000}/],
  ['Supabase', /sbp_|sb_secret_/, /[\w-]{30,1000}/],
  ['Tailscale', /tskey-/, /[\w-]{24,1000}/],
  ['1Password', /ops_eyJ/, /[\w+/=-]{40,4000}/],
  ['age', /AGE-SECRET-KEY-1/, /[A-Z\d]{58}/],
  ['JSON Web', /eyJ/, /(?<![_-]eyJ)[\w-]{8,4000}\.eyJ[\w-]*(?:\.[\w-]*)?/],
]

const KEY_BEGINS = /-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----/.source
const IN_KEY = /(?:[^-]|-(?!----))/.source
/**
 * Matches a token that has no known prefix. It requires a digit or a long run of letters, to avoid ordinary words in
 * prose and code. It includes a following `(`, so that `STAND_IN` can tell a function call from a secret.
 */
const OPAQUE = /(?<secret>(?=[\w.~+/=-]{0,63}\d|[A-Za-z+/=]{20})[\w.~+/=-]{8}[\w.~+/=-]*\(?)/.source
const NAME_ENDS = /\\?["']?[ \t]{0,8}[:=][ \t]{0,8}\\?["']?/.source

/** Secrets that are known by the text around them. Each pattern has a group `secret`, and may have a group `login`. */
const IN_CONTEXT: [what: string, pattern: RegExp][] = [
  [
    'a private key',
    RegExp(
      `${KEY_BEGINS}(?:\\r?\\n|\\\\n)?(?=${IN_KEY}{0,300}?[\\w+/-]{20})(?<secret>${IN_KEY}{1,20000}?)(?:\\r?\\n|\\\\n)?-----END`,
    ),
  ],
  // A private key whose END line is missing, as in the output of `head`.
  [
    'a private key',
    RegExp(`${KEY_BEGINS}(?:\\r?\\n|\\\\n)(?<secret>(?:[A-Za-z\\d+/=]{16}[A-Za-z\\d+/=]*(?:\\r?\\n|\\\\n)?)+)`),
  ],
  // Digits after the colon are a port. People leave `@` and `/` in passwords unescaped.
  [
    'a password in a URL',
    /:\/\/(?<login>[^\s/:"'<>[]{0,256}:(?!\d*[/?#,;])(?<secret>[^\s/"'<>]{1,2000}|[^\s@:"'<>]{1,256})@)(?!sha256:)/,
  ],
  ['a token in a URL', /:\/\/(?<=https?:\/\/)(?<login>(?<secret>[\w.%+=~-]{20,2000})(?::(?:x-oauth-basic)?)?@)/],
  ['a token in a URL', /(?<login>\/t\/(?<secret>\w{2}-[\da-f-]{36}))(?=\/)/],
  [
    'a token in a URL',
    /[?&](?:(?:\w{1,20}[_-]){0,2}(?:token|secret|password|signature)|api[_-]?key|sig)=(?<secret>[\w.~%+/=-]{8,8000})/i,
  ],
  [
    'the address of a webhook',
    /(?:hooks\.slack\.com\/(?:services|workflows|triggers)|discord(?:app)?\.com\/api\/webhooks)\/(?<secret>[\w/-]{20,1000})/,
  ],
  [
    'an Authorization header',
    RegExp(`(?<login>authorization${NAME_ENDS}(?:bearer|basic|token) {1,8}(?<secret>[\\w.~+/=:-]{6,8000}))`, 'i'),
  ],
  [
    'a token in a header',
    RegExp(
      `(?<login>(?:authorization|x-api-key|x-goog-api-key|(?:private|auth|vault)-token)${NAME_ENDS}${OPAQUE})`,
      'i',
    ),
  ],
  ['a bearer token', RegExp(`Bearer (?=[\\w.~+/=-]{16})${OPAQUE}`)],
  [
    'a password in a connection string',
    /; ?(?:password|pwd|accountkey|(?:shared)?accesskey|sharedaccesssignature)=\{?(?<secret>(?<=\{)[^}\n]{1,200}|[^\s;"'`\\]{1,2000})/i,
  ],
  [
    'a password on a command line',
    RegExp(`--(?:[a-z]{1,12}-)?(?:password|token|secret|api-?key)(?:=["']?|["', ]{1,4}|",\\s{1,40}")(?!-)${OPAQUE}`),
  ],
  ['a password on a command line', /curl [^\n]{0,200}?(?:-u|--user) ["']?[\w.@-]{1,64}:(?<secret>[^\s"'`\\]{1,1000})/],
  [
    'a secret in a variable',
    RegExp(`(?:TOKEN|SECRET|PASSWORD|SSHPASS|(?:API|SECRET|ACCESS)_?KEY)=["']?(?![.~]?/[a-z.]+/)${OPAQUE}`),
  ],
  ['an AWS key', /aws_(?:secret_access_key|session_token)["']? {0,8}[=:] {0,8}["']?(?<secret>[\w+/=]{40,4000})/i],
  ['an npm token', /_auth(?:Token)? ?= ?"?(?<secret>[\w.+/=-]{16,4000}\(?)/],
]

/** The text that replaces a secret which a command must not have. It grants no access, and never changes. */
export const PLACEHOLDER = 'pawl_placeholder_withheld'
const MARK = '[redacted]'
/**
 * Matches values that only stand for a secret: a reference to a variable, a function call, a blank to fill in, or the
 * mark that replaced a removed secret.
 */
const STAND_IN =
  /^(?:\$[{(]|\$[a-z_]{0,30}(?:pass|pw|token|secret|key)[a-z_]*$|\$[A-Z_][A-Z\d_]*$|%\w+%$|`|\{[\w:./~ {}-]*\}$|[\w.]+\($|\*+$|\[redacted\]|pawl_placeholder_)/
/** A word starts after punctuation, a terminal's colour code, or an escape such as `\n` or `%3D`. */
const WORD_STARTS = String.raw`(?:^|[^A-Za-z\d]|\x1b\[[\d;]{0,20}[A-Za-z]|\\[nrt]|%[\dA-F]{2})`

const ANY_ISSUED = RegExp(
  ISSUED.map(([, { source }, rest]) => `((?:${source})(?<=${WORD_STARTS}(?:${source}))${rest.source})`).join('|'),
  'g',
)
const CONTEXTS = IN_CONTEXT.map(([what, { source, flags }]) => ({ what, pattern: RegExp(source, `${flags}dg`) }))

/** Finds the secrets in `text`, in order of position. Their ranges may overlap. */
export function findTokens(text: string): Token[] {
  const found: Token[] = []
  for (const match of matchesOf(ANY_ISSUED, text)) {
    const [issuer] = ISSUED[match.indexOf(match[0], 1) - 1] ?? []
    found.push({ what: `a token (${issuer})`, secret: [match.index, match.index + match[0].length] })
  }
  for (const { what, pattern } of CONTEXTS) {
    for (const { indices } of matchesOf(pattern, text)) {
      const { secret, login } = indices?.groups ?? {}
      if (secret && !isStandIn(text.slice(...secret))) found.push({ what, secret, login })
    }
  }
  return found.sort((a, b) => a.secret[0] - b.secret[0])
}

export function isStandIn(value: string): boolean {
  return STAND_IN.test(value)
}

/** Redacts a secret for a record. The result has the same length and lines, so offsets and layout still hold. */
export function blanked(secret: string): string {
  return secret.replace(/[^\r\n]+/g, ({ length }) => (length < MARK.length ? '' : MARK).padEnd(length, '*'))
}

export function withoutTokens(text: string): string {
  return edited(
    text,
    findTokens(text).map(({ secret }) => ({ range: secret, put: blanked })),
  )
}

export interface Edit {
  range: Range
  put: string | ((old: string) => string)
}

/** Applies `edits` to `text`. Overlapping edits are joined, and the one that starts first supplies the replacement. */
export function edited(text: string, edits: Edit[]): string {
  const joined: Edit[] = []
  for (const { range, put } of edits.toSorted((a, b) => a.range[0] - b.range[0] || b.range[1] - a.range[1])) {
    const last = joined.at(-1)?.range
    if (last && range[0] < last[1]) last[1] = Math.max(last[1], range[1])
    else joined.push({ range: [...range], put })
  }
  const parts = joined.map(({ range, put }, at) => {
    const before = text.slice(joined[at - 1]?.range[1] ?? 0, range[0])
    return before + (typeof put === 'string' ? put : put(text.slice(...range)))
  })
  return parts.join('') + text.slice(joined.at(-1)?.range[1] ?? 0)
}

/** Like `matchAll`, but without copying the pattern each time, which costs more than searching a short text. */
function matchesOf(pattern: RegExp, text: string): RegExpExecArray[] {
  const matches: RegExpExecArray[] = []
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) matches.push(match)
  return matches
}
