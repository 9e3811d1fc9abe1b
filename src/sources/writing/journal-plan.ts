// Plans a journal: the list of swaps that takes the user's files from one tree to another.
import { PawlError } from '../../model/errors.ts'
import { cli, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { CLOSED, UNREADABLE } from '../../model/metadata.ts'
import { type BytePath, child, parentOf, readable } from '../../model/paths.ts'
import { isUnread, type Store } from '../../store/index.ts'
import { bothDirectories, topDifferences, walk } from '../../tree/diff.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { type Entry, type Key, type Tree, treeOf } from '../../tree/tree.ts'
import { isInReftable, rankInReftable } from './reftables.ts'

/** One file, symlink or whole directory that is added, replaced or deleted. */
export interface Swap {
  key: Key
  path: BytePath
  /** A temporary path beside `path`. It holds the new version before the swap, and the old version after it. */
  aside: BytePath
  /** The inode of the new version, once that is staged. */
  inode?: string | undefined
}

interface Access {
  mode: number
  owner?: string | undefined
}

export interface Journal {
  id: string
  /** The project whose user is told of anything that the journal leaves behind. */
  project?: number | undefined
  trees: [before: string, after: string]
  swaps: Swap[]
  /** Directories whose mode changes, or that must be made writable temporarily. Parents come first. */
  directories: { path: BytePath; before: Access; after: Access }[]
  /** Git's own lock files, so that no Git writes the same refs or index meanwhile. */
  locks: BytePath[]
  committed?: 1
}

/**
 * Plans the swaps from `before` to `after`. It also stores the files that they will replace, so that an undo can
 * restore them.
 */
export function planJournal(
  store: Store,
  id: string,
  before: Tree,
  after: Tree,
  pathOf: (key: Key) => BytePath,
): Journal {
  const journal: Journal = {
    id,
    trees: [store.saveTree(before), store.saveTree(after)],
    swaps: [],
    directories: [],
    locks: [],
  }
  const directories = new Set<Key>()
  for (const difference of topDifferences(before, after)) {
    const { key } = difference
    if (bothDirectories(difference)) {
      directories.add(key)
      continue
    }
    const path = pathOf(key)
    journal.swaps.push({ key, path, aside: child(parentOf(path), `.pawl-${id}-${journal.swaps.length}`) })
    if (((before.at(parentOf(key))?.mode ?? 0o700) & 0o700) !== 0o700) directories.add(parentOf(key))
    const isGits = isInReftable(key) || (isInGit(key) && !/\/(logs|objects|hooks)\//.test(key))
    const isLocked = isGits && (difference.before ?? difference.after)?.type === 'file'
    if (isLocked) journal.locks.push(`${path}.lock`)
    secure(store, pathOf, key, difference.before)
    for (const [inner, entry] of walk(treeOf(difference.before), key)) secure(store, pathOf, inner, entry)
  }
  // Swap the working files first and Git's own files last, which is the order that Git uses to switch branches.
  const rank = ({ key }: Swap): number => Number(isInGit(key)) + 2 * rankInReftable(key, after)
  journal.swaps.sort((a, b) => rank(a) - rank(b))
  const access = (entry: Entry | undefined): Access => ({ mode: entry?.mode ?? 0o755, owner: entry?.owner })
  for (const key of [...directories].sort()) {
    journal.directories.push({ path: pathOf(key), before: access(before.at(key)), after: access(after.at(key)) })
  }
  return journal
}

/** Where a lock file is written before it is moved into place. */
export function draftOf(lock: BytePath, journal: Journal): BytePath {
  return `${lock}.${journal.id}.lock`
}

/** The directories in which these swaps rename files. */
export function parentsOf(swaps: Swap[]): BytePath[] {
  return [...new Set(swaps.map((swap) => parentOf(swap.path)))]
}

function secure(store: Store, pathOf: (key: Key) => BytePath, key: Key, entry: Entry | undefined): void {
  if (entry?.type !== 'file') return
  if (isUnread(entry.content)) store.secure(entry)
  if (entry.stamp !== UNREADABLE && entry.stamp !== CLOSED) return
  const path = readable(pathOf(key))
  throw new PawlError(
    'refused',
    prose`cannot replace ${path}: it ${entry.stamp === CLOSED ? 'is closed by a rule' : 'cannot be read'}, so it could not be brought back.${NOTHING_CHANGED}`,
    {
      hint: prose`make it readable, or drop the change with ${cli`discard PATH`}`,
      paths: [path],
    },
  )
}
