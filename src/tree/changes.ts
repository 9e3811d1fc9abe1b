import { byteOrder } from '../model/paths.ts'
import { compare, differsItself } from './diff.ts'
import { isInGit } from './git/directory.ts'
import type { Entry, Key, Tree } from './tree.ts'

/** A file, symlink or empty directory that changed. */
export interface TreeChange {
  key: Key
  kind: 'added' | 'modified' | 'deleted' | 'renamed'
  from?: Key
  before: Entry | undefined
  after: Entry | undefined
}

/** Every change outside Git directories, in order of key. */
export function listChanges(before: Tree, after: Tree): TreeChange[] {
  const changes: TreeChange[] = []
  compare(before, after, ({ key, ...sides }) => {
    const isGit = isInGit(`${key}/`)
    const listed = (entry: Entry | undefined, other: Entry | undefined): Entry | undefined => {
      if (entry?.type !== 'dir') return entry
      return isGit || other?.type === 'dir' || entry.tree.entries.size > 0 || !key.includes('/') ? undefined : entry
    }
    const [old, fresh] = [listed(sides.before, sides.after), listed(sides.after, sides.before)]
    if (old || fresh)
      changes.push({ key, kind: old && fresh ? 'modified' : old ? 'deleted' : 'added', before: old, after: fresh })
    return !isGit
  })
  return withRenames(changes).sort((a, b) => byteOrder(a.key, b.key))
}

/**
 * Joins a deletion and an addition into a rename if they have the same content and modification time. A rename keeps
 * both, which a copy or a rewrite does not.
 */
function withRenames(changes: TreeChange[]): TreeChange[] {
  const identity = (entry: Entry | undefined): string =>
    entry?.type === 'file' ? `${entry.content} ${entry.mtime}` : ''
  const deleted = new Map<string, TreeChange[]>()
  for (const change of changes.toReversed()) {
    const id = change.kind === 'deleted' && identity(change.before)
    if (id && !deleted.get(id)?.push(change)) deleted.set(id, [change])
  }
  if (deleted.size === 0) return changes
  const moved = new Set<TreeChange>()
  const paired = changes.map((change): TreeChange => {
    const source = change.kind === 'added' ? deleted.get(identity(change.after))?.pop() : undefined
    if (!source || zoneOf(source.key) !== zoneOf(change.key)) return change
    moved.add(source)
    return { ...change, kind: 'renamed', from: source.key, before: source.before }
  })
  return paired.filter((change) => !moved.has(change))
}

function zoneOf(key: Key): string {
  return key.slice(0, key.indexOf('/'))
}

/** The keys that a change affects: its own, and for a rename the old one too. */
export function keysOf(change: TreeChange): Key[] {
  return change.from ? [change.from, change.key] : [change.key]
}

/** Whether any file, symlink or directory differs outside Git directories, at a key that `counts` accepts. */
export function anyChange(before: Tree, after: Tree, counts: (key: Key, isDirectory: boolean) => boolean): boolean {
  let found = false
  compare(before, after, (difference) => {
    const isDirectory = (difference.after ?? difference.before)?.type === 'dir'
    if (found || isInGit(`${difference.key}/`) || !counts(difference.key, isDirectory)) return false
    found = differsItself(difference)
    return !found
  })
  return found
}
