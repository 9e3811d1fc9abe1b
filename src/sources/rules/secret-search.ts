// Finds secret files, by name, in the places that the snapshot's scan does not cover: other projects that are shown,
// and skipped directories.
import { type BytePath, below, child } from '../../model/paths.ts'
import type { Kind } from '../../policy/pattern.ts'
import { isInDependencies, kindOfFile } from '../../policy/secret-files.ts'
import { list, stampOf } from './listings.ts'

/** The most directory entries to search. Listing this many takes about a second. */
const MOST_NAMES = 500_000
const MOST_SECRETS = 1000
/** How many of the topmost directories are checked before every step, at the cost of one `stat` each. */
const NEAR_DIRECTORIES = 400
/**
 * The pause between checks of the deeper directories, for each directory searched. It is about 50 times the cost of a
 * `stat`.
 */
const PAUSE_MS = 0.25

export interface Unscanned {
  secrets: BytePath[]
  /** Git config and `.npmrc` files, which may hold logins. */
  settings: BytePath[]
}

interface Searched extends Unscanned {
  top: BytePath
  stamp: string | undefined
  names: number
  subdirectories: BytePath[]
}

/** Remembers each directory, and lists it again only when it has changed. */
export class SecretSearch {
  /** The directories that were searched, topmost first. */
  private searched = new Map<BytePath, Searched>()
  private nextFullLook = 0

  /** Whether the last result of `find` is still current. */
  stillHolds(): boolean {
    const start = performance.now()
    let count = 0
    for (const [directory, { stamp }] of this.searched) {
      if (!this.isDue(count++, start)) break
      if (stamp === undefined || stamp !== stampOf(directory)) return false
    }
    this.pause(start)
    return true
  }

  /** Searches all the `tops`, and then breadth first below them. It does not enter the directories in `apart`. */
  find(tops: BytePath[], apart: BytePath[]): Unscanned {
    const start = performance.now()
    const searched = new Map<BytePath, Searched>()
    const queue = tops.map((top) => ({ top, directory: top }))
    const avoided = new Set([...tops, ...apart])
    let names = 0
    for (const { top, directory } of queue) {
      if (names > MOST_NAMES && directory !== top) break
      const known = this.searched.get(directory)
      const holds =
        known?.top === top &&
        (!this.isDue(searched.size, start) || (known.stamp !== undefined && known.stamp === stampOf(directory)))
      const found = holds ? known : search(top, directory)
      searched.set(directory, found)
      names += found.names
      for (const path of found.subdirectories) if (!avoided.has(path)) queue.push({ top, directory: path })
    }
    this.searched = searched
    this.pause(start)
    const all = [...searched.values()]
    return {
      secrets: all.flatMap(({ secrets }) => secrets).slice(0, MOST_SECRETS),
      settings: all.flatMap(({ settings }) => settings),
    }
  }

  private isDue(position: number, now: number): boolean {
    return position < NEAR_DIRECTORIES || now >= this.nextFullLook
  }

  /** Schedules the next check of the deeper directories, if the search that began at `start` included them. */
  private pause(start: number): void {
    if (start >= this.nextFullLook) this.nextFullLook = start + this.searched.size * PAUSE_MS
  }
}

function search(top: BytePath, directory: BytePath): Searched {
  const stamp = stampOf(directory)
  const entries = list(directory) ?? new Map<BytePath, Kind>()
  const found: Searched = { top, stamp, names: entries.size, secrets: [], settings: [], subdirectories: [] }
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
