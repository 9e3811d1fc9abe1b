// Reads the address of a Git repository.
import { isAbsolute } from 'node:path'
import { fileURLToPath } from 'node:url'
import { PawlError } from '../../model/errors.ts'
import { cliOption, prose } from '../../model/hints.ts'
import { withoutTokens } from '../../model/tokens.ts'
import { canonicalHost, type Endpoint, parseHost } from '../../policy/hosts.ts'

export type GitAddress =
  | { scheme: 'file'; path: string }
  | { scheme: 'http'; url: URL; user: string | undefined }
  | { scheme: 'ssh'; endpoint: Endpoint; user: string; path: string }

const LONGEST_URL = 2000
/** SSH's short form, as in `git@example.com:team/app.git`. */
const SCP_LIKE = /^(?:([^@/:]+)@)?(\[[^\]]+\]|[^@/:]+):(?!\/\/|:)([^@]+)$/
/** A server hands the path to a shell or to Git, so it must not look like an option or need quoting. */
const SSH_PATH = /^(?!-)[\p{L}\p{N}_.~/+=,@ -]+$/u

/** No error quotes the text, because a URL that cannot be read may have a password in it. */
export function parseGitUrl(text: string): GitAddress {
  if (text.length > LONGEST_URL || /\p{Cc}/u.test(text)) throw notAUrl()
  if (withoutTokens(text) !== text) throw hasPassword()
  if (isAbsolute(text)) return { scheme: 'file', path: text }
  const [, user, host, path] = (!/^(file|https?|ssh):/i.test(text) && SCP_LIKE.exec(text)) || []
  if (host && path) return overSsh(host, 22, user, path)
  if (!URL.canParse(text)) throw notAUrl()
  const url = new URL(text)
  if (url.password) throw hasPassword()
  if (url.search || url.hash) throw new PawlError('invalid', 'a Git URL has no `?` or `#` part')
  if (url.protocol === 'file:' && !url.host) return { scheme: 'file', path: decoded(() => fileURLToPath(url)) }
  const name = decoded(() => decodeURIComponent(url.username)) || undefined
  if (url.protocol === 'ssh:') {
    const onServer = decoded(() => decodeURIComponent(url.pathname)).replace(/^\/~/, '~')
    return overSsh(url.hostname, Number(url.port) || 22, name, onServer)
  }
  if (!/^https?:$/.test(url.protocol)) throw notAUrl()
  if (name?.includes(':')) throw hasPassword()
  url.username = ''
  return { scheme: 'http', url, user: name }
}

export function endpointOf(url: URL): Endpoint {
  return { host: canonicalHost(url.hostname), port: Number(url.port) || (url.protocol === 'https:' ? 443 : 80) }
}

/** The server that a Git URL names. Undefined for a local path. */
export function endpointOfUrl(text: string): Endpoint | undefined {
  const address = parseGitUrl(text)
  return address.scheme === 'http' ? endpointOf(address.url) : address.scheme === 'ssh' ? address.endpoint : undefined
}

function overSsh(name: string, port: number, user = 'git', path: string): GitAddress {
  const { host = '*' } = parseHost(name) ?? {}
  if (host.includes('*') || !/^\w[\w.+-]*$/.test(user) || !SSH_PATH.test(path)) throw notAUrl()
  return { scheme: 'ssh', endpoint: { host, port }, user, path }
}

function decoded(decode: () => string): string {
  try {
    return decode()
  } catch {
    throw notAUrl()
  }
}

function notAUrl(): PawlError {
  return new PawlError('invalid', 'that is not the URL of a Git repository', {
    hint: 'write it like https://example.com/team/app.git or git@example.com:team/app.git',
  })
}

function hasPassword(): PawlError {
  return new PawlError('invalid', 'the Git URL has a password in it, which would be stored and shown', {
    hint: prose`leave it out, store it as a secret, and name that with ${cliOption('--secret NAME', '`git: { secret }`')}`,
  })
}
