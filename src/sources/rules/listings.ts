// Directory listings for matching patterns, from the host and from trees. Both are cached, so that only changed
// directories are listed again.

import { constants, readdirSync, readFileSync, readlinkSync, realpathSync } from 'node:fs'
import { AT_FDCWD } from '../../linux/libc.ts'
import { racyAfter, statAt } from '../../linux/stat.ts'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import {
  type BytePath,
  below,
  child,
  innermost,
  isWithin,
  nameOf,
  native,
  parentOf,
  readable,
  segments,
} from '../../model/paths.ts'
import { count, MiB } from '../../model/units.ts'
import type { Kind, Listing } from '../../policy/pattern.ts'
import { type Tree, treeOf } from '../../tree/tree.ts'

const MOST_DIRECTORIES = 50_000
const LARGEST_FILE = 1 * MiB
const UNSEEN = [...VANISHED, 'EACCES', 'EPERM', 'ENOTCONN', 'ESTALE', 'ENAMETOOLONG']

const KINDS: Record<number, Kind> = { [constants.S_IFDIR]: 'dir', [constants.S_IFLNK]: 'link' }

type Names = Map<BytePath, Kind>

/**
 * A cached view of the host's directories. With one `stat` for each path that it used, it can tell whether it is still
 * current.
 */
export class HostListings {
  private readonly seen = new Map<BytePath, { stamp: string | undefined; names?: Names | undefined }>()
  private readonly files = new Map<BytePath, { stamp: string | undefined; value: unknown }>()
  private readonly real: BytePath[]
  private readonly avoided: BytePath[]
  private earlier: HostListings | undefined

  /** `real` are directories that are known to be no symlinks, nor behind any. */
  constructor(real: BytePath[], avoided: BytePath[], earlier?: HostListings) {
    this.real = ['/', ...real]
    this.avoided = avoided
    this.earlier = earlier
    if (earlier) earlier.earlier = undefined
  }

  get stillHolds(): boolean {
    for (const [path, { stamp }] of this.seen) if (stamp === undefined || stamp !== stampOf(path)) return false
    return true
  }

  /** Makes `stillHolds` false once this file changes. */
  dependOn(file: BytePath): void {
    if (!this.seen.has(file)) this.seen.set(file, { stamp: stampOf(file) })
  }

  /**
   * Returns what `derive` makes of a small file's text. The result is computed again only when the file has changed.
   * `purpose` names the `derive`, since one file can be read for several.
   */
  fromFile<T>(file: BytePath, purpose: string, derive: (text: BytePath) => T): T | undefined {
    this.dependOn(file)
    const [stamp, before] = [this.seen.get(file)?.stamp, this.earlier?.files.get(`${purpose} ${file}`)]
    const read = (): T | undefined => {
      const { mode = 0, size = 0 } = statAt(AT_FDCWD, file) ?? {}
      return (mode & constants.S_IFMT) === constants.S_IFREG && size <= LARGEST_FILE
        ? derive(readFileSync(native(file), 'latin1'))
        : undefined
    }
    const value = stamp !== undefined && before?.stamp === stamp ? before.value : tolerate(UNSEEN, read)
    this.files.set(`${purpose} ${file}`, { stamp, value })
    return value as T | undefined
  }

  sizeAndTimeOf(file: BytePath): string | undefined {
    this.dependOn(file)
    const stats = tolerate(UNSEEN, () => statAt(AT_FDCWD, file))
    return stats && `${stats.size} ${stats.mtime}`
  }

  /** Reads a symlink. It records no dependency, because a symlink cannot change without its directory changing. */
  targetOf(link: BytePath): BytePath | undefined {
    return tolerate([...UNSEEN, 'EINVAL'], () => readlinkSync(native(link), 'latin1'))
  }

  /** As `kindOf`, without listing the directory or depending on it. */
  kindNow(path: BytePath): Kind | undefined {
    const mode = tolerate(UNSEEN, () => statAt(AT_FDCWD, path)?.mode)
    return mode === undefined ? undefined : (KINDS[mode & constants.S_IFMT] ?? 'file')
  }

  /** Returns the kind of entry at a path, which must have no symlink above it. */
  kindOf(path: BytePath): Kind | undefined {
    return this.real.includes(path) ? 'dir' : this.kindIn(parentOf(path), nameOf(path))
  }

  /** Resolves every symlink in a path. Returns undefined if nothing is there. */
  realPath(path: BytePath): BytePath | undefined {
    let at: BytePath | undefined = innermost(this.real, (each) => each, path) ?? '/'
    for (const name of segments(below(path, at))) {
      const kind = this.kindIn(at, name)
      const next: BytePath = child(at, name)
      at = kind === 'link' ? tolerate(UNSEEN, () => realpathSync.native(native(next), 'latin1')) : kind && next
      if (kind === 'link' && at) this.dependOn(at)
      // A dangling symlink may gain a target at any time, so never treat this view as current.
      else if (kind === 'link') this.seen.set(`${next}/`, { stamp: undefined })
      if (!at) return undefined
    }
    return at
  }

  listing(directory: BytePath): Listing {
    return {
      kindOf: (name) => this.kindIn(directory, name),
      names: () => this.namesIn(directory)?.keys() ?? [],
      enter: (name) =>
        this.avoided.includes(child(directory, name)) ? undefined : this.listing(child(directory, name)),
    }
  }

  private kindIn(directory: BytePath, name: BytePath): Kind | undefined {
    const names = this.namesIn(directory)
    // A directory that cannot be listed may still be searched.
    return names ? names.get(name) : this.kindNow(child(directory, name))
  }

  private namesIn(directory: BytePath): Names | undefined {
    const known = this.seen.get(directory)
    if (known && 'names' in known) return known.names
    if (this.seen.size > MOST_DIRECTORIES) {
      throw new PawlError(
        'invalid-policy',
        `a rule's wildcards cover more than ${count(MOST_DIRECTORIES, 'directory', 'directories')}, such as ${readable(directory)}`,
        {
          hint: prose`start the pattern further down; ${cli`rule ls`} lists the rules`,
        },
      )
    }
    const [stamp, before] = [stampOf(directory), this.earlier?.seen.get(directory)]
    const names = stamp !== undefined && before?.stamp === stamp && before.names ? before.names : list(directory)
    this.seen.set(directory, { stamp, names })
    return names
  }
}

export function list(directory: BytePath): Names | undefined {
  const entries = tolerate(UNSEEN, () =>
    readdirSync(Buffer.from(directory, 'latin1'), { withFileTypes: true, encoding: 'buffer' as 'latin1' }),
  )
  const nameIn = ({ name }: { name: unknown }): BytePath => (name as Buffer).toString('latin1')
  return (
    entries &&
    new Map(
      entries.map((entry) => [nameIn(entry), entry.isDirectory() ? 'dir' : entry.isSymbolicLink() ? 'link' : 'file']),
    )
  )
}

/**
 * Returns a string that changes whenever the entry does. Returns undefined if the entry changed so recently that a
 * further change could leave the same change time.
 */
export function stampOf(path: BytePath): string | undefined {
  const stats = tolerate(UNSEEN, () => statAt(AT_FDCWD, path))
  if (!stats) return 'missing'
  return Number(stats.ctime) > racyAfter() ? undefined : `${stats.inode}:${stats.ctime}`
}

const listings = new WeakMap<Tree, Listing>()

/**
 * Returns a listing of a tree. Trees are immutable and share their unchanged parts, so the matches in each are cached.
 */
export function treeListing(tree: Tree): Listing {
  const listing = listings.get(tree) ?? {
    kindOf: (name) => tree.entries.get(name)?.type,
    names: () => tree.entries.keys(),
    enter: (name) => treeListing(treeOf(tree.entries.get(name))),
    found: new WeakMap(),
  }
  listings.set(tree, listing)
  return listing
}

/** Returns a listing of the root directory that contains only `listing`, at `path`. */
export function mountedAt(path: BytePath, listing: Listing, from: BytePath = '/'): Listing {
  if (path === from || !isWithin(path, from)) return listing
  const [next = ''] = segments(below(path, from))
  return {
    kindOf: (name) => (name === next ? 'dir' : undefined),
    names: () => [next],
    enter: () => mountedAt(path, listing, child(from, next)),
  }
}
