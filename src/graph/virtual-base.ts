// Where two sides have several merge bases, those are merged into one tree, as Git does.
import { MiB } from '../model/units.ts'
import type { Blobs } from '../tree/content.ts'
import { isDataDirectory } from '../tree/data-directories.ts'
import { Draft } from '../tree/draft.ts'
import { graftRefs } from '../tree/git/copy-refs.ts'
import { isInGit, newFile } from '../tree/git/directory.ts'
import { mergeTrees } from '../tree/merge.ts'
import { keysInConflict, type Three } from '../tree/merge-types.ts'
import { type Entry, type Key, substance, type Tree } from '../tree/tree.ts'

/** Markers make a file somewhat larger than the two that were merged by line. */
const MOST_MARKED = 64 * MiB
const OTHER_BASE = 'another merge base'
const IN_CONFLICT = 'Two merge bases disagree about this file. Resolve it with `pawl sync`.\n'

/**
 * Merges two merge bases. Where they conflict, the result has a version that neither side chose: a stand-in with a
 * marker, or the older version of a file that one side deleted. The two sides then conflict again if they resolved the
 * conflict in opposite ways.
 */
export function mergeVirtually(blobs: Blobs, trees: Three<Tree>): Tree {
  const options = { blobs, objects: 'union', renames: true, markers: true, theirName: OTHER_BASE } as const
  const { tree, conflicts } = mergeTrees(trees, options)
  const draft = new Draft(tree, trees.base)
  for (const conflict of conflicts) {
    const keys = keysInConflict([conflict])
    for (const key of keys) draft.set(key, standIn(blobs, key, keys, trees))
  }
  const disputed = keysInConflict(conflicts).filter(isInGit)
  if (disputed.length === 0) return draft.finish()
  return graftRefs(blobs, draft.finish(), trees.base, (key) => disputed.includes(key))
}

/** Whether a file of a virtual base is a stand-in for a conflict, and not a version that anybody wrote. */
export function isDisputed(blobs: Blobs, entry: Entry | undefined): boolean {
  const bytes = entry?.type === 'file' && entry.size <= MOST_MARKED ? blobs.read(entry) : undefined
  return [`\0${IN_CONFLICT}`, `>>>>>>> ${OTHER_BASE}`].some((sign) => bytes?.includes(sign))
}

/**
 * Chooses the entry that stands for a conflict at `key`. `related` are all the keys of the conflict, including a
 * renamed file's old name.
 */
function standIn(blobs: Blobs, key: Key, related: Key[], { base, ours, theirs }: Three<Tree>): Entry | undefined {
  // Git's files must stay parseable, and a data directory must stay a directory. So use the older version, which also
  // differs from both sides.
  if (isInGit(`${key}/`) || isDataDirectory(key, base.subtree(key))) return base.at(key)
  // A file that the two sides renamed differently must not get its older version. Each side would seem to have deleted
  // the other's name, and both names would be lost.
  const wasDeleted = [ours, theirs].some((side) => !related.some((each) => side.at(each)))
  const isOnOneSide = [ours, theirs].filter((side) => side.at(key)).length === 1
  const [older] = wasDeleted && isOnOneSide ? [key, ...related].flatMap((each) => base.at(each) ?? []) : []
  if (older?.type === 'file') return older
  // If both new names have the same content, the stand-in stays similar to it, so that a further rename is detected.
  // With different contents that is wrong: the side that the stand-in was made from would seem not to have edited the
  // file.
  const renamed = isOnOneSide && !wasDeleted && !base.at(key) ? (ours.at(key) ?? theirs.at(key)) : undefined
  const versions = related.flatMap((each) =>
    base.at(each) ? [] : [ours, theirs].flatMap((side) => side.at(each) ?? []),
  )
  if (
    renamed?.type === 'file' &&
    renamed.size < MOST_MARKED / 2 &&
    versions.every((each) => substance(each) === renamed.content)
  )
    return newFile(blobs, Buffer.concat([blobs.read(renamed), Buffer.from(`>>>>>>> ${OTHER_BASE}\n`)]), renamed)
  // The NUL byte makes this stand-in binary, so that it is never merged by line.
  return newFile(blobs, `\0${IN_CONFLICT}`)
}
