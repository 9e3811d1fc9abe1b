import { logError, openLayer } from '../../store/index.ts'
import { isIndex, withFreshStats, writtenFiles } from '../../tree/git/stat-cache.ts'
import { pathOf } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import { type Locked, Transaction } from '../../workspace/index.ts'

/**
 * Prepares a transaction that updates the `lstat` cache of Git's indexes in a running workspace. `shown` is what its
 * files held before pawl wrote the head, or undefined for a working copy that was just built on the snapshot. `from` has the
 * other trees that the head was made from. Returns undefined if no index has to change.
 */
export async function refreshingIndexes(
  workspace: Locked,
  shown?: Tree,
  from: Tree[] = [],
): Promise<Transaction | undefined> {
  const { store, layout, state, workingCopy, workingState } = workspace
  if (!workingCopy) return undefined
  const keys = new Set(shown && writtenFiles(shown, state.head))
  // An index from another copy of the files knows none of those that were written since the snapshot.
  const layer = !shown || [...keys].some(isIndex) ? openLayer(store, workingState.layer) : undefined
  for (const key of layer ? writtenFiles(layer.tree, state.head) : []) keys.add(key)
  // The snapshot's own index has no entry for a new file, and reading it would slow every fork down.
  if (!shown && ![...keys].some(isIndex)) for (const key of keys) if (!layer?.tree.at(key)) keys.delete(key)
  const head = await withFreshStats({
    blobs: store,
    layout,
    tree: state.head,
    sources: [state.head, ...(shown ? [shown] : []), ...from],
    trusted: state.base,
    keys: [...keys],
    stat: (files) => workingCopy.channel.call('stat', { paths: files.map((key) => pathOf(layout, key)) }),
  }).catch((error) => {
    // Nothing is lost, because `git status` updates the cache too.
    logError("could not refresh Git's index", error)
    return state.head
  })
  if (head === state.head) return undefined
  const transaction = new Transaction(workspace)
  transaction.state = { ...state, head }
  return transaction
}
