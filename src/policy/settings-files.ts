// Removes the credentials from a user's settings files, so that a workspace can be shown the rest.
import { type Edit, edited, findTokens, isStandIn, PLACEHOLDER, type Range } from '../model/tokens.ts'
import { type Assignment, findAssignments, type Syntax } from './assignments.ts'
import { isAnonymous } from './environment.ts'
import { isSecret } from './secret-names.ts'

/** The syntax of a file, by its path. The first match decides. */
const SYNTAXES: [RegExp, Syntax | 'xml'][] = [
  [/\.xml$|nuget\.config$/i, 'xml'],
  [/\.(json[c5]?|toml|lua|vim|el|[cm]?js|gradle|kts)$|(vim|ex)rc$|\.emacs$|\.cargo\/(config|credentials)$/, 'code'],
  [/\.(z|ba|k|t?c|fi)?sh$|(sh|env)rc(\.\w+)?$|(profile|login|logout|aliases|exports|functions|zshenv)$/, 'shell'],
  [/fish_variables$|(^|\/)\.bash_\w+$/, 'shell'],
]
/**
 * The files of Git and package managers, which send whatever login they are given. A server refuses a false login even
 * for public content, so logins in these files are removed and not replaced. Gradle and NuGet are not listed: they send
 * a login only when asked, and fail if it is missing.
 */
const FETCHES =
  /(npmrc|yarnrc(\.yml)?|pnpm\/(rc|config\.yaml)|bunfig\.toml|pip\.(conf|ini)|uv\.toml|(conda|mamba|gem)rc|gitconfig[\w.-]*)$|(^|\/)\.?(git|cargo|bundle|(py)?poetry|go|conda)\//
/** The names of login settings in `FETCHES` files. They identify a login when the file's name is not known. */
const LOGIN = /^(_auth(Token)?|_password|npmAuth(Token|Ident)|password|(oauth-?)?token|smtppass)$/i
const GIT_HEADER = /^[ \t#;]*extraheader[ \t]*=(.*)\n?/gim
/** Captures the name of the variable or option that a URL is assigned to, from the text before the URL. */
const SETTING_OF_URL = /([\w-]{1,100})["']?[ =:]{1,3}["']?(?:[^\s"']{1,200}[ ,|]){0,4}[\w+]{1,20}:\/\/$/
const LOOK_BACK = 400

/**
 * Returns `settings` with its secrets removed or replaced. The text has one byte in each character. `file` is its path
 * or name, without which the syntax is guessed.
 */
export function withoutCredentials(settings: string, file = ''): string {
  const syntax = SYNTAXES.find(([pattern]) => pattern.test(file))?.[1] ?? guessSyntax(settings)
  const fetches = FETCHES.test(file) && syntax !== 'shell'
  const named =
    syntax === 'xml'
      ? editsInXml(settings)
      : findAssignments(settings, syntax)
          // Git's `signingkey` is only the id of a public key.
          .filter(({ name }) => name.toLowerCase() !== 'signingkey')
          .map((found) => editOf(settings, found, file, fetches || (!file && LOGIN.test(found.name))))
  const anonymous = fetches || syntax === 'xml' || (!file && syntax === 'lines' && !/^\s*export /m.test(settings))
  const edits = [...named, ...tokenEdits(settings, anonymous), ...headerEdits(settings), ...fishEdits(settings)]
  if (edits.length === 0) return settings
  // With `npmAlwaysAuth` on, Yarn would refuse to fetch anything now that the token is gone.
  return edited(settings, edits).replace(/^([ \t]*npmAlwaysAuth: *)true/gm, '$1false')
}

function guessSyntax(text: string): Syntax | 'xml' {
  if (/^(\xef\xbb\xbf)?\s*<[?!\w]/.test(text)) return 'xml'
  if (/^(\xef\xbb\xbf)?\s*\{/.test(text)) return 'code'
  return /^[ \t]*(export|alias|source|set -\w+|SETUVAR) [^=]/m.test(text) ? 'shell' : 'lines'
}

function editOf(text: string, { name, value, isQuoted, line }: Assignment, file: string, isLogin: boolean): Edit {
  if (!isLogin)
    return { range: value, put: isAnonymous(name) && isQuoted ? '' : isAnonymous(name) ? '""' : PLACEHOLDER }
  // In YAML, a mapping that lost its only entry would no longer be a mapping.
  const isNested = line && /^[ \t]+["']?[\w-]+["']?:/.test(text.slice(...line)) && !/npmrc$/.test(file)
  if (line && !isNested) return { range: line, put: '' }
  return { range: value, put: isQuoted ? '' : /\s/.test(text.charAt(value[0] - 1)) ? '""' : PLACEHOLDER }
}

function tokenEdits(text: string, anonymous: boolean): Edit[] {
  return findTokens(text).map(({ secret, login }) => {
    const before = login ? text.slice(Math.max(0, login[0] - LOOK_BACK), login[0]) : ''
    const isInUrl = before.endsWith('://') || (login && text[login[0]] === '/')
    const isMirror = (): boolean => isAnonymous(SETTING_OF_URL.exec(before)?.[1]?.replaceAll('-', '_') ?? '')
    if (!login || !isInUrl || !(anonymous || isMirror())) return { range: secret, put: PLACEHOLDER }
    // Over SSH and the like, the user's name is part of the address.
    const keepsUser = before.endsWith('://') && !/https?:\/\/$/i.test(before)
    return { range: keepsUser ? [secret[0] - 1, secret[1]] : login, put: '' }
  })
}

/** Removes each `extraheader` line that holds a secret, because Git would send a placeholder with every request. */
function headerEdits(text: string): Edit[] {
  return [...text.matchAll(GIT_HEADER)].flatMap(({ 0: line, 1: header = '', index }) => {
    const [, name = '', value = ''] = /([\w-]{1,100}):[ \t]*([^"\r]*)/.exec(header) ?? []
    return isSecret(name, value) ? { range: [index, index + line.length] as Range, put: '' } : []
  })
}

/** Finds the secrets in fish's universal variables. fish escapes their punctuation, which hides a token's form. */
function fishEdits(text: string): Edit[] {
  return [...text.matchAll(/^SETUVAR (?:--\w+ )*(\w+):(.*\\x.*)/gm)].flatMap(
    ({ 0: line, 1: name, 2: value = '', index }) => {
      const plain = value.replace(/\\x([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)))
      const clean = withoutCredentials(`${name}=${plain}`, '.profile').slice(`${name}=`.length)
      const put = clean.replace(/[^\w/\\]/g, (letter) => `\\x${letter.charCodeAt(0).toString(16).padStart(2, '0')}`)
      return clean === plain ? [] : { range: [index + line.length - value.length, index + line.length] as Range, put }
    },
  )
}

/** Finds the secrets in XML: in Maven's elements and headers, and in NuGet's `<add key="…" value="…"/>`. */
function editsInXml(text: string): Edit[] {
  const edits: Edit[] = []
  const element = /<([\w.-]{1,200})>\s*(<!\[CDATA\[[\s\S]{0,8000}?\]\]>|[^<\s][^<]*)\s{0,200}<\/\1>/dg
  for (const { 1: name = '', 2: value = '', indices: [whole, , inner] = [] } of text.matchAll(element)) {
    // Maven puts an encrypted password in braces, which elsewhere mark a blank to fill in.
    if (!whole || !inner || !isSecret(name, value.trim().replace(/^\{/, 'encrypted{'))) continue
    edits.push(/^pass(word|phrase)$/.test(name) ? { range: whole, put: '' } : { range: inner, put: PLACEHOLDER })
  }
  const header = /<property>\s*<name>([^<]*)<\/name>\s*<value>([^<]*)<\/value>\s*<\/property>/g
  for (const { 0: whole, 1: name = '', 2: value = '', index } of text.matchAll(header))
    if (isSecret(name.trim(), value.trim())) edits.push({ range: [index, index + whole.length], put: '' })
  let isApiKey = false
  for (const { 0: tag, index } of text.matchAll(/<\/?apikeys>|<add\s[^<]*/gi)) {
    if (/^<\/?apikeys/i.test(tag)) isApiKey = tag[1] !== '/'
    const [key, value] = [/\bkey\s*=\s*(["'])(.*?)\1/.exec(tag), /\bvalue\s*=\s*(["'])(.*?)\1/d.exec(tag)]
    const [secret = '', range] = [value?.[2], value?.indices?.[2]]
    if (range && secret && !isStandIn(secret) && (isApiKey || isSecret(key?.[2] ?? '', secret)))
      edits.push({ range: [index + range[0], index + range[1]], put: PLACEHOLDER })
  }
  return edits
}

/** A setting that names an HTTP proxy, whose value may be on the next line. Go's proxy is a mirror, and does not match. */
export const PROXY_SETTING = /^[ \t]*(?:[\w-]*[_-])?proxy[ \t]*[=:][ \t]*(?:\r?\n[ \t]+)?.*$/gim
