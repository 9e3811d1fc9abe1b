// Names workspaces as SSH hosts, and writes the OpenSSH settings that lead to them.
import { createHash } from 'node:crypto'
import { posix } from 'node:path'
import type { Connection } from '../../client/connection.ts'
import { PawlError } from '../../model/errors.ts'
import { packagePath } from '../../model/programs.ts'
import { shellWord } from '../../model/units.ts'
import { pawlHome } from '../../protocol/home.ts'

type Daemon = Pick<Connection, 'url' | 'home'>

const SETTINGS = [
  // The daemon's socket or its TLS certificate has already proved who answers.
  'StrictHostKeyChecking no',
  'UserKnownHostsFile /dev/null',
  'CheckHostIP no',
  'LogLevel ERROR',
  'ForwardAgent no',
  'ForwardX11 no',
]

/** The last label of a daemon's hosts. It is `pawl` for the user's usual daemon. */
export function domainOf({ url, home }: Daemon): string {
  return !url && home === pawlHome({ ...process.env, PAWL_HOME: '' }) ? 'pawl' : `pawl-${digest(url?.href ?? home)}`
}

/**
 * A workspace's host name without the domain, such as `default.app-3f2a1c9e`. It does not use the id, so an editor's
 * list of recent folders still works after the workspace was removed and made again.
 */
export function labelsOf({ name, project }: { name: string; project: string | null }): string {
  const label = (text: string): string => text.toLowerCase().replace(/[^a-z0-9]+/g, '-')
  const directory = label(posix.basename(project ?? 'none')).slice(0, 32)
  return `${label(name)}.${directory}-${digest(JSON.stringify([project, name]))}`
}

/** The settings for one host. */
export function blockFor(daemon: Daemon, host: string): string {
  return block(host, proxyCommand(daemon, []), host)
}

/**
 * The settings for all of a daemon's hosts. OpenSSH puts the host name into a shell command unescaped, and a name can
 * come from a stranger, as in a submodule's URL. So the name is quoted, and one that has a quote does not match.
 */
export function blockForAll(daemon: Daemon, tokenFile: string | undefined): string {
  const command = proxyCommand(daemon, tokenFile ? ['--token-file', tokenFile] : [])
  return block(`*.${domainOf(daemon)} "!*'*"`, command, "'%h'")
}

function block(patterns: string, command: string, host: string): string {
  return [`Host ${patterns}`, `ProxyCommand ${command} -- ${host}`, ...SETTINGS].join('\n  ').concat('\n')
}

/** It names Node, pawl and the daemon in full, because an editor may start `ssh` without the shell's variables. */
function proxyCommand({ url, home }: Daemon, options: string[]): string {
  const daemon = url ? ['--url', url.href] : ['--home', home]
  return [process.execPath, packagePath('bin/pawl.cjs'), 'ssh-proxy', ...daemon, ...options]
    .map((word) => (process.platform === 'win32' ? `"${onOneLine(word)}"` : shellWord(onOneLine(word))))
    .join(' ')
    .replaceAll('%', '%%')
}

export function onOneLine(word: string): string {
  if (!/[\r\n]/.test(word)) return word
  throw new PawlError('invalid', `OpenSSH's settings cannot hold ${JSON.stringify(word)}, because it has a line break`)
}

function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 8)
}
