// Translates this machine's paths for a daemon, which runs on Linux.
import { posix, resolve } from 'node:path'
import { PawlError } from '../model/errors.ts'

/** Windows shows a WSL machine's files below `\\wsl.localhost\NAME`, or `\\wsl$\NAME`. */
const IN_WSL = /^\\\\wsl(?:\.localhost|\$)\\[^\\]+(.*)/i
const LINUX_PATH = /^\/(?!\/)/

/** Returns the absolute Linux path for a path given here. Undefined for one on a Windows drive, which has none. */
export function linuxPathOf(path: string): string | undefined {
  if (process.platform !== 'win32') return resolve(path)
  const linux = [path, resolve(path)].find((each) => LINUX_PATH.test(each)) ?? IN_WSL.exec(resolve(path))?.[1]
  return linux === undefined ? undefined : posix.resolve('/', withSlashes(linux))
}

export function insistOnLinuxPath(path: string): string {
  const linux = linuxPathOf(path)
  if (linux !== undefined) return linux
  throw new PawlError('invalid', `${resolve(path)} is a Windows path, and the server runs on Linux`, {
    hint: 'give the path that it has there, such as /home/me/app; in Git Bash, also set MSYS_NO_PATHCONV=1',
  })
}

/** On Windows, turns the backslashes of a path into slashes. Elsewhere a backslash is part of a name. */
export function withSlashes(path: string): string {
  return process.platform === 'win32' ? path.replaceAll('\\', '/') : path
}
