// Other projects that are shown, and directories that the snapshot skips, are too large to scan for each step. The
// secret files near their tops are found by name.
import { type BytePath, below, child } from '../../model/paths.ts'
import { isInDependencies, kindOfFile } from '../../policy/secret-files.ts'
import type { HostLook } from './listings.ts'

/** Each costs a `stat` before every step. */
const MOST_DIRECTORIES = 400
const MOST_SECRETS = 1000

export interface Unscanned {
  secrets: BytePath[]
  /** Git config and `.npmrc` files, which may hold logins. */
  settings: BytePath[]
}

/** It looks at all the `tops`, and then breadth first below them. It enters nothing that `isApart`. */
export function searchTops(look: HostLook, tops: BytePath[], isApart: (path: BytePath) => boolean): Unscanned {
  const found: Unscanned = { secrets: [], settings: [] }
  const queue = tops.map((top) => ({ top, directory: top }))
  const seen = new Set(tops)
  for (const { top, directory } of queue) {
    const listing = look.listing(directory)
    for (const name of listing.names()) {
      const path = child(directory, name)
      if (name === '.git' || name === '.npmrc') found.settings.push(name === '.git' ? child(path, 'config') : path)
      else if (listing.kindOf(name) !== 'dir') {
        const kind = kindOfFile(below(path, top))
        if (kind && kind !== 'unknown' && found.secrets.length < MOST_SECRETS) found.secrets.push(path)
      } else if (queue.length < MOST_DIRECTORIES && !name.startsWith('.') && !isInDependencies(`${name}/`)) {
        if (!seen.has(path) && !isApart(path)) queue.push({ top, directory: path })
      }
    }
  }
  return found
}
