// Where two sides have several merge bases, those are merged into one tree, as Git does.
import type { Blobs } from '../../tree/content.ts'
import { isDataDirectory } from '../../tree/data-directories.ts'
import { Draft } from '../../tree/draft.ts'
import { isInGit, newFile } from '../../tree/git/directory.ts'
import { mergeTrees } from '../../tree/merge.ts'
import { keysInConflict, type Three } from '../../tree/merge-types.ts'
import type { Entry, Key, Tree } from '../../tree/tree.ts'

const IN_CONFLICT = 'Two merge bases disagree about this file. Resolve it with `pawl sync`.\n'
const STICKY_BIT = 0o1000

/**
 * A conflict here must stay one. So the result has something that neither side has: markers in text, and otherwise a
 * stand-in. The two sides then merge only if they resolved the conflict alike.
 */
export function mergeVirtually(blobs: Blobs, trees: Three<Tree>): Tree {
  const options = { blobs, objects: 'union', renames: true, markers: true, theirName: 'another merge base' } as const
  const { tree, conflicts } = mergeTrees(trees, options)
  const draft = new Draft(tree, trees.base)
  for (const key of keysInConflict(conflicts)) draft.set(key, standIn(blobs, key, trees))
  return draft.finish()
}

function standIn(blobs: Blobs, key: Key, { base, ours, theirs }: Three<Tree>): Entry | undefined {
  // Git's files must stay legible and a data directory a directory. Their older version differs from both sides too.
  if (isInGit(`${key}/`) || isDataDirectory(key, base.subtree(key))) return base.at(key)
  // A file that only one side has keeps its older content, as in Git, so that a later rename of it is found. Only a bit
  // of its mode differs, which Linux ignores for files.
  const kept = [ours, theirs].flatMap((side) => side.at(key) ?? [])
  const older = kept.length === 1 ? (base.at(key) ?? kept[0]) : undefined
  if (older?.type === 'file') return { ...older, mode: older.mode ^ STICKY_BIT }
  // This one is binary, so it merges with nothing.
  return newFile(blobs, `\0${IN_CONFLICT}`)
}
