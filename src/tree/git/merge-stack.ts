// Merges the reftable of a repository that is otherwise merged as files: a bare one, or one outside the project.
import { parentOf } from '../../model/paths.ts'
import { unlessGone } from '../content.ts'
import { type Conflict, each, type Merging, type Three } from '../merge-types.ts'
import { type Entry, type Key, Tree } from '../tree.ts'
import { mergeRefs } from './merge-refs.ts'
import { REFTABLE, readStack } from './reftable/stack.ts'

/**
 * Merges three versions of the `reftable` directory at `key` ref by ref. A conflict names the contested refs in `with`,
 * and has none if a version cannot be read.
 */
export function mergeStack(merging: Merging, key: Key, entries: Three<Entry | undefined>): Entry | undefined {
  const gitDirs = each(entries, (entry) => new Tree(new Map(entry && [[REFTABLE, entry]])))
  if (!Object.values(gitDirs).every((gitDir) => unlessGone(() => readStack(merging.blobs, gitDir)))) {
    merging.conflicts.push({ key })
    return entries[merging.prefer ?? 'ours']
  }
  const conflicts: Conflict[] = []
  const byName: Merging = { ...merging, conflicts, host: undefined, pinned: undefined }
  const merged = mergeRefs(byName, parentOf(key), gitDirs, gitDirs.ours).at(REFTABLE)
  if (conflicts.length === 0) return merged
  merging.conflicts.push({ key, with: conflicts.map((conflict) => conflict.key) })
  return merging.prefer === 'theirs' ? merged : entries.ours
}
