// The logins in an `.npmrc` or a Git config, with the server that each is for. A placeholder can take the place of each.
import { edited, findTokens, isStandIn, type Range } from '../model/tokens.ts'
import { isSecret } from './secret-names.ts'

export interface Login {
  /** The setting, in lower case: `url`, `pushurl`, `insteadof`, `extraheader`, `_authtoken`, `_auth`, `_password`… */
  setting: string
  /** Undefined where the file names no server, as for a header that Git sends to all. */
  server: { protocol: string; host: string; port: number; path: string } | undefined
  /** As the server gets it, after any decoding of a Basic header. */
  secret: string
  range: Range
  /** Writes a placeholder as the file must have it for the tool to send that in the place of `secret`. */
  encode(placeholder: string): string
}

const NPM_REGISTRY = 'https://registry.npmjs.org/'
const NPM_LOGIN = /^[ \t#;]*"?(?:(\/\/\S*):)?(_authToken|_auth|_password)"?[ \t]*=[ \t]*["']?([^\s"']+)/dgim
const GIT_HEADER = /\bextraheader[ \t]*=[ \t]*"?([\w-]+):[ \t]*(?:(basic|bearer|token) +)?([^"\r\n]*[^\s"])/di
const PORTS: Record<string, number> = { 'http:': 80, 'https:': 443, 'ssh:': 22 }

/** In order. `text` has one byte in each character. Logins that are commented out are listed too. */
export function loginsIn(text: string, kind: 'npmrc' | 'git'): Login[] {
  const named = kind === 'npmrc' ? npmLogins(text) : gitHeaders(text)
  return [...named, ...urlLogins(text)].sort((a, b) => a.range[0] - b.range[0])
}

/** `text` with a placeholder for each of its logins. One for which `placeholderFor` gives none is left as it is. */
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
  // Of `TOKEN:x-oauth-basic@`, the user's name is the secret, and it comes first.
  const firsts = inUrls.filter(({ login }, at) => login?.[0] !== inUrls[at - 1]?.login?.[0])
  return firsts.map(({ secret, login = secret }) => {
    const before = text.slice(text.lastIndexOf('\n', login[0]) + 1, login[0])
    const scheme = /[a-z]{1,20}:\/\/$/i.exec(before)?.[0] ?? ''
    const address = /^[^\s"']*/.exec(text.slice(login[1]))?.[0]
    // In `[url "…"]`, it is the address that `insteadOf` leads to.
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
    // The address has no scheme, so that of the registry at the same host counts.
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

/** Of `user:password` in base64, the password is the secret. Without one, the user's name is a token. */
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
