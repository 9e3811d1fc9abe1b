// The files of a database are only valid together. If one cannot be stored, all stay as they were last stored.
import { dataDirectoryAround } from '../../tree/data-directories.ts'
import { bothDirectories, topDifferences } from '../../tree/diff.ts'
import { Draft } from '../../tree/draft.ts'
import { databaseOf, partsOf } from '../../tree/sqlite/unit.ts'
import { type Key, same } from '../../tree/tree.ts'
import type { Written } from './ingest.ts'
import type { Trees } from './uppers.ts'

/**
 * Returns the keys that were added, changed or deleted in the same SQLite database or data directory as one of the
 * `refused` keys. `written` has the files that the scan found, whether or not they were stored.
 */
export function companionsOf(refused: Key[], written: Written[], { before, after }: Trees): Key[] {
  if (refused.length === 0) return []
  const parts = refused.flatMap((key) => partsOf(databaseOf(key)))
  const found = new Set(parts.filter((key) => !same(before.at(key), after.at(key)) && after.at(key)?.type !== 'dir'))

  // The file that marks a data directory may be among those that were not stored, so an empty one stands in for each.
  const draft = new Draft(after)
  for (const { key, metadata } of written) if (!after.at(key)) draft.set(key, { ...metadata, size: 0, content: '' })
  const seen = draft.finish()
  const directories = new Set(refused.flatMap((key) => dataDirectoryAround(seen, key) ?? []))
  for (const directory of directories) {
    if (before.at(directory)?.type !== 'dir') found.add(directory)
    else
      for (const difference of topDifferences(before.subtree(directory), after.subtree(directory)))
        if (!bothDirectories(difference)) found.add(`${directory}/${difference.key}`)
  }
  for (const key of refused) found.delete(key)
  return [...found]
}
