import { nameOf, parentOf } from '../../model/paths.ts'
import { PROJECT } from '../layout.ts'
import type { Key } from '../tree.ts'

/**
 * For each directory that files were moved out of, the directory to which more of them went than to any other.
 * A move from `a/x/f` to `b/x/f` counts for `a/x` and also for `a`.
 */
export function renamedDirectories(renames: Map<Key, Key>): Map<Key, Key> {
  const votes = new Map<Key, Map<Key, number>>()
  for (const [source, target] of renames) {
    for (let from = parentOf(source), to = parentOf(target); from !== PROJECT && from !== to; ) {
      const counts = votes.get(from) ?? new Map<Key, number>()
      votes.set(from, counts.set(to, (counts.get(to) ?? 0) + 1))
      if (to === PROJECT || nameOf(from) !== nameOf(to)) break
      from = parentOf(from)
      to = parentOf(to)
    }
  }
  const directories = new Map<Key, Key>()
  for (const [from, counts] of votes) {
    const [first, second] = [...counts].sort((a, b) => b[1] - a[1])
    if (first && first[1] !== second?.[1]) directories.set(from, first[0])
  }
  return directories
}
