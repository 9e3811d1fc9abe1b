// Translates this machine's paths for a daemon, which runs on Linux.
import { posix, resolve } from 'node:path'
import { PawlError } from '../model/errors.ts'

const LINUX_PATH = /^\/(?!\/)/
/** Windows shows a WSL machine's files below `\\wsl.localhost\NAME`, or `\\wsl$\NAME`. */
const IN_WSL = /^\/\/wsl(?:\.localhost|\$)\/[^/]+/i
const DRIVE = /^([a-z]):/i

/** Returns the absolute Linux path for a path given here. A Windows path becomes the one that WSL has for it. */
export function linuxPathOf(path: string): string {
  if (process.platform !== 'win32') return resolve(path)
  const linux = withSlashes(LINUX_PATH.test(path) ? path : resolve(path))
    .replace(IN_WSL, '')
    .replace(DRIVE, (_, letter: string) => `/mnt/${letter.toLowerCase()}`)
  if (!linux.startsWith('//')) return posix.resolve('/', linux)
  throw new PawlError('invalid', `${resolve(path)} is on a network share, which has no path on the server`, {
    hint: 'work from a local directory, and name the project by its path on the server, such as /home/me/app',
  })
}

/** On Windows, turns the backslashes of a path into slashes. Elsewhere a backslash is part of a name. */
export function withSlashes(path: string): string {
  return process.platform === 'win32' ? path.replaceAll('\\', '/') : path
}
