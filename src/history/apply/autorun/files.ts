// Reads the host's files for one apply, and follows symlinks as the kernel would.
import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs'
import { tolerate, VANISHED } from '../../../model/errors.ts'
import { type BytePath, child, native, parentOf, segments } from '../../../model/paths.ts'
import { MiB } from '../../../model/units.ts'

export type Found = { type: 'link'; target: BytePath } | { type: 'file'; mode: number; size: number } | { type: 'dir' }

export type Lookup = (path: BytePath) => Found | undefined

export interface Resolved {
  /** Where the path leads, whether or not anything exists there. */
  real: BytePath
  /** Every directory and symlink on the way. A new symlink at any of them would send the path elsewhere. */
  route: BytePath[]
}

/** The most that is read of a file. Settings files and scripts are smaller than this. */
export const LARGEST_BYTES = MiB
const MOST_LINKS = 40
/** Errors that count as a missing file, because the user's programs cannot run what the user cannot read. */
const UNREADABLE = [...VANISHED, 'EACCES', 'EPERM', 'ELOOP', 'ENAMETOOLONG', 'EINVAL', 'ERR_INVALID_ARG_VALUE']

export class HostFiles {
  private readonly seen = new Map<BytePath, Found | undefined>()
  private readonly resolved = new Map<BytePath, Resolved>()
  private readonly listed = new Map<BytePath, BytePath[]>()

  /** Returns what is at a path, without following symlinks. A path below a symlink counts as missing. */
  readonly at: Lookup = (path) => {
    if (!this.seen.has(path)) this.seen.set(path, this.find(path))
    return this.seen.get(path)
  }

  resolve(path: BytePath): Resolved {
    const resolved = this.resolved.get(path) ?? resolveIn(this.at, path)
    this.resolved.set(path, resolved)
    return resolved
  }

  exists(path: BytePath): boolean {
    return this.at(this.resolve(path).real) !== undefined
  }

  /**
   * Reads a file as Latin-1, one character for each byte. Returns '' unless the path leads to a readable, small file.
   */
  read(path: BytePath): string {
    const { real } = this.resolve(path)
    const found = this.at(real)
    if (found?.type !== 'file' || found.size === 0 || found.size > LARGEST_BYTES) return ''
    return tolerate(UNREADABLE, () => readFileSync(native(real), 'latin1')) ?? ''
  }

  list(path: BytePath): BytePath[] {
    const { real } = this.resolve(path)
    if (this.at(real)?.type !== 'dir') return []
    const names = this.listed.get(real) ?? tolerate(UNREADABLE, () => readdirSync(native(real), 'latin1')) ?? []
    this.listed.set(real, names)
    return names
  }

  private find(path: BytePath): Found | undefined {
    if (path !== '/' && this.at(parentOf(path))?.type !== 'dir') return undefined
    return tolerate(UNREADABLE, (): Found | undefined => {
      const stats = lstatSync(native(path), { throwIfNoEntry: false })
      if (stats?.isSymbolicLink()) return { type: 'link', target: readlinkSync(native(path), 'latin1') }
      if (stats?.isFile()) return { type: 'file', mode: stats.mode, size: stats.size }
      return stats?.isDirectory() ? { type: 'dir' } : undefined
    })
  }
}

export function resolveIn(lookup: Lookup, path: BytePath): Resolved {
  const [route, ahead]: [BytePath[], BytePath[]] = [[], segments(path)]
  let [real, links] = ['/', 0]
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    if (name === '..') real = parentOf(real)
    if (name === '..' || name === '.') continue
    const next = child(real, name)
    const found = lookup(next)
    route.push(next)
    if (found?.type === 'link' && links++ < MOST_LINKS) {
      ahead.unshift(...segments(found.target))
      if (found.target.startsWith('/')) real = '/'
    } else real = next
  }
  return { real, route }
}

/** Makes a path absolute, and expands `~`. Each `..` is kept, because its meaning depends on the symlinks before it. */
export function fromDirectory(directory: BytePath, path: BytePath, home: BytePath): BytePath {
  if (/^~(\/|$)/.test(path)) return home + path.slice(1)
  return path.startsWith('/') ? path : child(directory, path)
}
