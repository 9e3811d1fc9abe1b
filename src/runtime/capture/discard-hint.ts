// Chooses the paths for a `pawl discard` that drops all files which could not be stored.
import type { Unstored } from '../../engines/index.ts'
import type { State } from '../../graph/index.ts'
import { isWithin, parentOf } from '../../model/paths.ts'
import { dataDirectoryAround } from '../../tree/data-directories.ts'
import { compare } from '../../tree/diff.ts'
import type { Key } from '../../tree/tree.ts'

/**
 * Returns the files' own keys if there are at most `most` and none is in a server's data directory, which must be
 * discarded as a whole. Otherwise returns their common directory, or undefined if discarding that would also drop
 * stored work.
 */
export function keysToDiscard({ base, head }: State, files: Unstored[], most: number): Key[] | undefined {
  const keys = files.map(({ key }) => key)
  const isOfServer = (key: Key): boolean => dataDirectoryAround(head, key) !== undefined
  if (keys.length <= most && !keys.some(isOfServer)) return keys
  let common = dataDirectoryAround(head, keys[0] ?? '') ?? keys[0] ?? ''
  for (const key of keys) while (!isWithin(key, common)) common = parentOf(common)
  // A key without a slash is a whole zone, such as the project.
  if (!common.includes('/')) return undefined
  let hasStoredWork = false
  compare(base.subtree(common), head.subtree(common), ({ before, after }) => {
    hasStoredWork ||= [before, after].some((entry) => entry && entry.type !== 'dir')
    return !hasStoredWork
  })
  return hasStoredWork ? undefined : [common]
}
