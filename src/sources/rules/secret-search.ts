// Finds secret files, by name, in the places that the snapshot's scan does not cover: other projects that are shown,
// and skipped directories.
import { type BytePath, below, child, nameOf, parentOf } from '../../model/paths.ts'
import type { Sliced } from '../../model/slices.ts'
import type { Kind } from '../../policy/pattern.ts'
import { isInDependencies, kindOfFile } from '../../policy/secret-files.ts'
import { DirectoryWatches } from './directory-watches.ts'
import { list, stampOf } from './listings.ts'

/** Each closed path needs a mount, so beyond this many, directories are closed in place of their files. */
const MOST_PATHS = 1000

export interface Unscanned {
  /** Secret files, or directories that hold them if the files are too many. */
  secrets: BytePath[]
  /** Git config and `.npmrc` files, which may hold logins. */
  settings: BytePath[]
}

interface Searched extends Unscanned {
  top: BytePath
  stamp: string | undefined
  watch: number | undefined
  subdirectories: BytePath[]
}

/** Remembers and watches each directory, and lists it again only when it has changed. */
export class SecretSearch {
  private readonly watches = new DirectoryWatches()
  private searched = new Map<BytePath, Searched>()
  /** The part of `searched` that has no watch, and so costs a `stat` before every step. */
  private unwatched: [BytePath, Searched][] = []

  /** Whether the last result of `find` is still current. */
  stillHolds(): boolean {
    const { watches } = this
    watches.collect()
    for (const [directory, known] of watches.isQuiet ? this.unwatched : this.searched)
      if (watches.mayHaveChanged(known.watch) && !hasSameStamp(directory, known)) return false
    watches.reset()
    return true
  }

  close(): void {
    this.watches.close()
  }

  /** Lists the directories that `find` does not know yet, so that it will be quick. */
  *searchingAhead(tops: BytePath[], apart: BytePath[]): Sliced<void> {
    const queue = tops.map((top) => ({ top, directory: top }))
    const avoided = new Set([...tops, ...apart])
    for (const { top, directory } of queue) {
      const found = this.searched.get(directory) ?? this.search(top, directory)
      this.searched.set(directory, found)
      for (const path of found.subdirectories) if (!avoided.has(path)) queue.push({ top, directory: path })
      yield
    }
  }

  /** Searches the `tops` and everything below them. It does not enter the directories in `apart`. */
  find(tops: BytePath[], apart: BytePath[]): Unscanned {
    const { watches } = this
    watches.collect()
    const searched = new Map<BytePath, Searched>()
    const queue = tops.map((top) => ({ top, directory: top, hasNewParent: false }))
    const avoided = new Set([...tops, ...apart])
    for (const { top, directory, hasNewParent } of queue) {
      const known = this.searched.get(directory)
      // A watch follows its directory through a rename, so it says nothing about a path whose parent has changed.
      const holds =
        known?.top === top && (!(hasNewParent || watches.mayHaveChanged(known.watch)) || hasSameStamp(directory, known))
      const found = holds ? known : this.search(top, directory)
      searched.set(directory, found)
      for (const path of found.subdirectories)
        if (!avoided.has(path)) queue.push({ top, directory: path, hasNewParent: !holds })
    }
    watches.reset()
    this.searched = searched
    this.unwatched = [...searched].filter(([, { watch }]) => watch === undefined)
    const all = [...searched.values()]
    return {
      secrets: coarsened(
        all.flatMap(({ secrets }) => secrets),
        tops,
      ),
      settings: all.flatMap(({ settings }) => settings),
    }
  }

  private search(top: BytePath, directory: BytePath): Searched {
    // A top has no watch, because nothing would report that another directory has taken its place.
    return search(top, directory, directory === top ? undefined : this.watches.add(directory))
  }
}

function hasSameStamp(directory: BytePath, { stamp }: Searched): boolean {
  return stamp !== undefined && stamp === stampOf(directory)
}

/** Replaces paths by their directories, the fullest first, until few enough are left. It stops below the `tops`. */
function coarsened(secrets: BytePath[], tops: BytePath[]): BytePath[] {
  const paths = new Set(secrets)
  while (paths.size > MOST_PATHS) {
    const groups = new Map<BytePath, BytePath[]>()
    for (const path of paths) {
      let directory = parentOf(path)
      // A directory with such a name counts as a Python environment, and would stay open.
      while (nameOf(directory).startsWith('.env') && !tops.includes(directory)) directory = parentOf(directory)
      if (tops.includes(directory)) continue
      const group = groups.get(directory) ?? []
      groups.set(directory, group)
      group.push(path)
    }
    if (groups.size === 0) break
    const fullest = [...groups].sort(([, a], [, b]) => b.length - a.length)
    const replaced: BytePath[] = []
    for (const [directory, group] of fullest) {
      if (paths.size + replaced.length <= MOST_PATHS) break
      for (const path of group) paths.delete(path)
      replaced.push(directory)
    }
    for (const directory of replaced) paths.add(directory)
  }
  return [...paths]
}

function search(top: BytePath, directory: BytePath, watch: number | undefined): Searched {
  const stamp = stampOf(directory)
  const entries = list(directory) ?? new Map<BytePath, Kind>()
  const found: Searched = { top, stamp, watch, secrets: [], settings: [], subdirectories: [] }
  for (const [name, kind] of entries) {
    const path = child(directory, name)
    if (name === '.git' || name === '.npmrc') found.settings.push(name === '.git' ? child(path, 'config') : path)
    else if (kind !== 'dir') {
      const secret = kindOfFile(below(path, top))
      if (secret && secret !== 'unknown') found.secrets.push(path)
    } else if (!isInDependencies(`${name}/`)) found.subdirectories.push(path)
  }
  return found
}
