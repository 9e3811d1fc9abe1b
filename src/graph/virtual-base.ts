// Where two sides have several merge bases, those are merged into one tree, as Git does.
import { MiB } from '../model/units.ts'
import type { Blobs } from '../tree/content.ts'
import { isDataDirectory } from '../tree/data-directories.ts'
import { Draft } from '../tree/draft.ts'
import { isInGit, newFile } from '../tree/git/directory.ts'
import { mergeTrees } from '../tree/merge.ts'
import { keysInConflict, type Three } from '../tree/merge-types.ts'
import { type Entry, type Key, substance, type Tree } from '../tree/tree.ts'

/** Markers make a file somewhat larger than the two that were merged by line. */
const MOST_MARKED = 64 * MiB
const OTHER_BASE = 'another merge base'
const IN_CONFLICT = 'Two merge bases disagree about this file. Resolve it with `pawl sync`.\n'

/**
 * A conflict here must stay one, so the result has what neither side chose. That is markers in text, and the older version
 * of a file that one side deleted. The two sides then conflict again if they resolved it in opposite ways.
 */
export function mergeVirtually(blobs: Blobs, trees: Three<Tree>): Tree {
  const options = { blobs, objects: 'union', renames: true, markers: true, theirName: OTHER_BASE } as const
  const { tree, conflicts } = mergeTrees(trees, options)
  const draft = new Draft(tree, trees.base)
  for (const conflict of conflicts) {
    const keys = keysInConflict([conflict])
    for (const key of keys) draft.set(key, standIn(blobs, key, keys, trees))
  }
  return draft.finish()
}

/** Whether a file of a virtual base stands for a conflict, and so is no version that anybody wrote. */
export function isDisputed(blobs: Blobs, entry: Entry | undefined): boolean {
  const bytes = entry?.type === 'file' && entry.size <= MOST_MARKED ? blobs.read(entry) : undefined
  return [`\0${IN_CONFLICT}`, `>>>>>>> ${OTHER_BASE}`].some((sign) => bytes?.includes(sign))
}

/** `related` are all the keys of the conflict, among them the name that a renamed file had before. */
function standIn(blobs: Blobs, key: Key, related: Key[], { base, ours, theirs }: Three<Tree>): Entry | undefined {
  // Git's files must stay legible and a data directory a directory. Their older version differs from both sides too.
  if (isInGit(`${key}/`) || isDataDirectory(key, base.subtree(key))) return base.at(key)
  // A file with two new names gets no older version. Each side would seem to have deleted the other's name, and both would go.
  const wasDeleted = [ours, theirs].some((side) => !related.some((each) => side.at(each)))
  const isOnOneSide = [ours, theirs].filter((side) => side.at(key)).length === 1
  const [older] = wasDeleted && isOnOneSide ? [key, ...related].flatMap((each) => base.at(each) ?? []) : []
  if (older?.type === 'file') return older
  // If both new names have one content, it stays similar to that, so that a further rename is found. With two contents,
  // the side that the stand-in was made from would seem not to have edited the file.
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
  // This one is binary, so it merges with nothing.
  return newFile(blobs, `\0${IN_CONFLICT}`)
}
