// Where two sides have several merge bases, those are merged into one tree, as Git does.
import type { Blobs } from '../../tree/content.ts'
import { isDataDirectory } from '../../tree/data-directories.ts'
import { Draft } from '../../tree/draft.ts'
import { isInGit, newFile } from '../../tree/git/directory.ts'
import { mergeTrees } from '../../tree/merge.ts'
import { keysInConflict, type Three } from '../../tree/merge-types.ts'
import type { Tree } from '../../tree/tree.ts'

/** It is binary, so it merges with nothing. */
const IN_CONFLICT = '\0Two merge bases disagree about this file. Resolve it with `pawl sync`.\n'

/**
 * A conflict here must stay one. So the result has something that neither side has: markers in text, and otherwise a
 * stand-in. The two sides then merge only if they resolved the conflict alike.
 */
export function mergeVirtually(blobs: Blobs, trees: Three<Tree>): Tree {
  const options = { blobs, objects: 'union', renames: true, markers: true, theirName: 'another merge base' } as const
  const { tree, conflicts } = mergeTrees(trees, options)
  const draft = new Draft(tree, trees.base)
  for (const key of keysInConflict(conflicts)) {
    // Git's files must stay legible and a data directory a directory. Their older version differs from both sides too.
    const isKept = isInGit(`${key}/`) || isDataDirectory(key, trees.base.subtree(key))
    draft.set(key, isKept ? trees.base.at(key) : newFile(blobs, IN_CONFLICT))
  }
  return draft.finish()
}
