// Makes a daemon's workspaces known to the user's OpenSSH.
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join, sep } from 'node:path'
import type { Connection } from '../../client/connection.ts'
import { PawlError } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'
import { blockForAll, domainOf, onOneLine } from './config.ts'

/**
 * Writes the daemon's settings, and its token if it has one, into PAWL_HOME, which no workspace can read. Returns the
 * path of the user's config if it had to add the `Include` there.
 */
export function install(daemon: Connection): string | undefined {
  const directory = join(daemon.home, 'ssh')
  const token = daemon.url && process.env.PAWL_TOKEN
  const tokenFile = token ? join(directory, `${domainOf(daemon)}.token`) : undefined
  if (token && tokenFile) replace(tokenFile, token)
  replace(join(directory, `${domainOf(daemon)}.conf`), blockForAll(daemon, tokenFile))
  return include(directory)
}

function include(directory: string): string | undefined {
  const pattern = `${globFor(directory)}/*.conf`
  const line = `Include "${pattern}"`
  const config = join(homedir(), '.ssh/config')
  try {
    // The file is handled as bytes, because it need not be UTF-8.
    const lines = (existsSync(config) ? readFileSync(config, 'latin1') : '').split('\n')
    if (isIncluded(lines, pattern)) return undefined
    const own = toBytes(line)
    replace(config, Buffer.from([own, ...lines.filter((each) => each.trim() !== own)].join('\n'), 'latin1'))
    return config
  } catch (cause) {
    throw new PawlError('io', `cannot change ${config}: ${(cause as Error).message}`, {
      hint: `add this as its first line: ${line}`,
      cause,
    })
  }
}

/**
 * Escapes a path for `Include`. Newer versions of OpenSSH expand `%` and `${` there, and refuse the whole file if they
 * cannot. Older ones have no escape for them, so a wildcard stands in.
 */
function globFor(path: string): string {
  return onOneLine(path)
    .replaceAll(sep, '/')
    .replace(/["*?[\]\\]/g, (mark) => (mark === '\\' ? '\\\\\\\\' : `\\${mark}`))
    .replace(/%|\$(?=\{)/g, '?')
}

/**
 * Whether the config includes the pattern, in pawl's spelling or in the user's. Below a `Host` or `Match` line, an
 * `Include` counts only for those hosts.
 */
function isIncluded(lines: string[], pattern: string): boolean {
  const spellings = [pattern, pattern.replace(`${globFor(homedir())}/`, '~/')].map(toBytes)
  let isForAll = true
  for (const line of lines) {
    const [, keyword = '', rest = ''] = /^\s*(\w+)[\s=]+(.*)/.exec(line) ?? []
    if (/^(host|match)$/i.test(keyword)) isForAll = /^(host[\s=]+\*|match[\s=]+all)$/i.test(line.trim())
    const words = rest.match(/"(\\.|[^"])*"|[^ \t]+/g)?.map((word) => word.replace(/^"(.*)"$/, '$1')) ?? []
    if (isForAll && /^include$/i.test(keyword) && words.some((word) => spellings.includes(word))) return true
  }
  return false
}

/** Replaces a file all at once. It keeps the file's mode, and a symlink to it. */
function replace(given: string, content: string | Buffer): void {
  const [path, mode] = existsSync(given) ? [realpathSync(given), statSync(given).mode & 0o777] : [given, 0o600]
  if (lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) throw new Error('it is a symlink to a missing file')
  if (!(mode & 0o200)) throw new Error('it is read-only')
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
  const draft = `${path}.${process.pid}.tmp`
  writeFileSync(draft, content, { mode, flush: true })
  renameSync(draft, path)
}
