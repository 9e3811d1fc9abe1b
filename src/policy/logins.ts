// Finds the logins in an `.npmrc` or a Git config, with the server that each is for, and swaps in placeholders.
import { edited, findTokens, isStandIn, type Range } from '../model/tokens.ts'
import { isSecret } from './secret-names.ts'

export interface Login {
  /** The setting, in lower case: `url`, `pushurl`, `insteadof`, `extraheader`, `_authtoken`, `_auth`, `_password`… */
  setting: string
  /** Undefined where the file names no server, as for a header that Git sends to all. */
  server: { protocol: string; host: string; port: number; path: string } | undefined
  /** The secret as the server gets it, after decoding any Basic header. */
  secret: string
  range: Range
  /** Encodes a placeholder for the file, so that the tool sends it in place of `secret`. */
  encode(placeholder: string): string
}

const NPM_REGISTRY = 'https://registry.npmjs.org/'
const NPM_LOGIN = /^[ \t#;]*"?(?:(\/\/\S*):)?(_authToken|_auth|_password)"?[ \t]*=[ \t]*["']?([^\s"']+)/dgim
const GIT_HEADER = /\bextraheader[ \t]*=[ \t]*"?([\w-]+):[ \t]*(?:(basic|bearer|token) +)?([^"\r\n]*[^\s"])/di
const PORTS: Record<string, number> = { 'http:': 80, 'https:': 443, 'ssh:': 22 }

/** Lists the logins in order of position, even those commented out. `text` has one byte in each character. */
export function loginsIn(text: string, kind: 'npmrc' | 'git'): Login[] {
  const named = kind === 'npmrc' ? npmLogins(text) : gitHeaders(text)
  return [...named, ...urlLogins(text)].sort((a, b) => a.range[0] - b.range[0])
}

/** Replaces each login in `text` with a placeholder. A login stays if `placeholderFor` returns undefined for it. */
export function withPlaceholders(
  text: string,
  kind: 'npmrc' | 'git',
  placeholderFor: (login: Login) => string | undefined,
): string {
  const edits = loginsIn(text, kind).flatMap((login) => {
    const placeholder = placeholderFor(login)
    return placeholder === undefined ? [] : { range: login.range, put: login.encode(placeholder) }
  })
  return edited(text, edits)
}

function urlLogins(text: string): Login[] {
  const inUrls = findTokens(text).filter(({ login }) => login && text.startsWith('://', login[0] - 3))
  // Keep the first match for each login. In `TOKEN:x-oauth-basic@` that is the user name, which is the secret.
  const firsts = inUrls.filter(({ login }, at) => login?.[0] !== inUrls[at - 1]?.login?.[0])
  return firsts.map(({ secret, login = secret }) => {
    const before = text.slice(text.lastIndexOf('\n', login[0]) + 1, login[0])
    const scheme = /[a-z]{1,20}:\/\/$/i.exec(before)?.[0] ?? ''
    const address = /^[^\s"']*/.exec(text.slice(login[1]))?.[0]
    // A URL in a `[url "…"]` header is the address that `insteadOf` rewrites to.
    const setting = /^\s*\[url /i.test(before) ? 'insteadof' : (/([\w-]{1,100})\s*=/.exec(before)?.[1] ?? 'url')
    return {
      setting: setting.toLowerCase(),
      server: serverOf(scheme + address),
      secret: text
        .slice(...secret)
        .replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))),
      range: secret,
      encode: encodeURIComponent,
    }
  })
}

function npmLogins(text: string): Login[] {
  const registries = Array.from(text.matchAll(/^[ \t]*(@\S+:)?registry[ \t]*=[ \t]*["']?([^\s"']+)/gm))
  const usual = registries.findLast(([, scope]) => !scope)?.[2] ?? NPM_REGISTRY
  return [...text.matchAll(NPM_LOGIN)].flatMap(({ 1: address, 2: name = '', 3: value = '', indices }): Login[] => {
    const [setting, range] = [name.toLowerCase(), indices?.[3]]
    if (!range || isStandIn(value)) return []
    // The address has no scheme, so use the scheme of the registry at the same host.
    const host = address?.split('/')[2]
    const isPlain = registries.some(([, , url]) => `${url}/`.startsWith(`http://${host}/`))
    const server = serverOf(address ? `${isPlain ? 'http' : 'https'}:${address}` : usual)
    if (setting === '_password') return [{ setting, server, range, secret: fromBase64(value), encode: toBase64 }]
    return [{ setting, server, range, ...(setting === '_auth' ? basic(value) : verbatim(value)) }]
  })
}

function gitHeaders(text: string): Login[] {
  let section = ''
  return [...text.matchAll(/.+/g)].flatMap(({ 0: line, index }) => {
    section = /^[ \t]*\[(.*?)\]/.exec(line)?.[1] ?? section
    const { 1: name = '', 2: scheme = '', 3: value = '', indices } = GIT_HEADER.exec(line) ?? ({} as RegExpExecArray)
    const range = indices?.[3]
    if (!range || !isSecret(name, value)) return []
    return {
      setting: 'extraheader',
      server: serverOf(/^http\s+"(.*)"$/i.exec(section)?.[1] ?? ''),
      range: [index + range[0], index + range[1]] as Range,
      ...(scheme.toLowerCase() === 'basic' ? basic(value) : verbatim(value)),
    }
  })
}

/** Decodes `user:password` from base64. The secret is the password, or else the user name, which is then a token. */
function basic(value: string): Pick<Login, 'secret' | 'encode'> {
  const [, user, password] = /^([ -9;-~]*):([ -\xff]*)$/.exec(fromBase64(value)) ?? []
  if (user === undefined) return verbatim(value)
  return password && password !== 'x-oauth-basic'
    ? { secret: password, encode: (placeholder) => toBase64(`${user}:${placeholder}`) }
    : { secret: user, encode: (placeholder) => toBase64(`${placeholder}:${password}`) }
}

function verbatim(secret: string): Pick<Login, 'secret' | 'encode'> {
  return { secret, encode: (placeholder) => placeholder }
}

function serverOf(url: string): Login['server'] {
  if (!URL.canParse(url)) return undefined
  const { protocol, hostname, port, pathname } = new URL(url)
  return { protocol, host: hostname, port: Number(port) || (PORTS[protocol] ?? 0), path: pathname || '/' }
}

const fromBase64 = (text: string): string => Buffer.from(text, 'base64').toString('latin1')
const toBase64 = (text: string): string => Buffer.from(text, 'latin1').toString('base64')
