// Makes a daemon's workspaces known to the user's OpenSSH.
import { existsSync, mkdirSync, readFileSync, realpathSync, renameSync, statSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join, sep } from 'node:path'
import type { Connection } from '../../client/connection.ts'
import { PawlError } from '../../model/errors.ts'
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
  const pattern = onOneLine(directory)
    .replaceAll(sep, '/')
    .replace(/["*?[\]\\]/g, (mark) => (mark === '\\' ? '\\\\\\\\' : `\\${mark}`))
  const line = Buffer.from(`Include "${pattern}/*.conf"`)
  const config = join(homedir(), '.ssh/config')
  try {
    const before = existsSync(config) ? readFileSync(config) : Buffer.alloc(0)
    const lines = before.toString('latin1').split('\n')
    if (lines.some((each) => each.trim() === line.toString('latin1'))) return undefined
    // The line goes first. Below a `Host` line it would count only for that host.
    replace(config, Buffer.concat([line, Buffer.from('\n'), before]))
    return config
  } catch (cause) {
    throw new PawlError('io', `cannot change ${config}: ${(cause as Error).message}`, {
      hint: `add this as its first line: ${line}`,
      cause,
    })
  }
}

/** Replaces a file all at once. It keeps the file's mode, and a symlink to it. */
function replace(given: string, content: string | Buffer): void {
  const [path, mode] = existsSync(given) ? [realpathSync(given), statSync(given).mode & 0o777] : [given, 0o600]
  if (!(mode & 0o200)) throw new Error('it is read-only')
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
  const draft = `${path}.${process.pid}.tmp`
  writeFileSync(draft, content, { mode, flush: true })
  renameSync(draft, path)
}
