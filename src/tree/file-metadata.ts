// Names and values that a user attaches to files. A tree has no place for them, so they are kept beside it, by key.
import { compare } from './diff.ts'
import type { Entry, Key, Tree } from './tree.ts'

export type MetadataByKey = Record<Key, Record<string, string>>

/**
 * Carries metadata from the files of `before` to those of `after`. It stays with a file that is edited, follows one that
 * is renamed, and ends with one that is deleted. A renamed file is recognised by its content and modification time.
 */
export function carryMetadata(
  metadata: MetadataByKey | undefined,
  before: Tree,
  after: Tree,
): MetadataByKey | undefined {
  if (!metadata || before.id === after.id) return metadata
  const changed = Object.keys(metadata).filter((key) => identityOf(before.at(key)) !== identityOf(after.at(key)))
  if (changed.length === 0) return metadata
  const departed = new Map<string | undefined, Key[]>()
  for (const key of changed) {
    const identity = identityOf(before.at(key))
    if (identity && !departed.get(identity)?.push(key)) departed.set(identity, [key])
  }
  const moves: [from: Key, to: Key][] = []
  compare(before, after, (difference) => {
    const identity = identityOf(difference.after)
    const from = identity === identityOf(difference.before) ? undefined : departed.get(identity)?.shift()
    if (from) moves.push([from, difference.key])
    return true
  })
  const carried = { ...metadata }
  for (const key of changed) if (after.at(key)?.type !== 'file') delete carried[key]
  for (const [from] of moves) delete carried[from]
  for (const [from, to] of moves) carried[to] = metadata[from] ?? {}
  return Object.keys(carried).length > 0 ? carried : undefined
}

function identityOf(entry: Entry | undefined): string | undefined {
  return entry?.type === 'file' ? `${entry.content} ${entry.mtime}` : undefined
}
