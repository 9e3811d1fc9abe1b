import { Beneath } from '../../linux/beneath.ts'
import { statsBeneath } from '../../linux/stats-beneath.ts'
import { PawlError } from '../../model/errors.ts'
import { logError } from '../../store/index.ts'
import { withFreshStats, writtenFiles } from '../../tree/git/stat-cache.ts'
import { pathOf } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/**
 * Updates the `lstat` cache of the host's Git indexes, once its files have gone from `before` to `after`. This needs a
 * journal of its own, because a file's change time is known only when it is in place. It never fails: the files are
 * already written, and `git status` would update the cache too.
 */
export async function refreshHostIndexes(
  workspace: Workspace,
  before: Tree,
  after: Tree,
  sources: Tree[],
): Promise<void> {
  const { store, layout, project } = workspace
  const toPath = (key: Key): string => pathOf(layout, key)
  try {
    const fresh = await withFreshStats({
      blobs: store,
      layout,
      tree: after,
      sources: [before, ...sources],
      keys: writtenFiles(before, after),
      stat: async (keys) => Beneath.with('/', (root) => statsBeneath(root, keys.map(toPath))),
    })
    if (fresh === after) return
    await project.source.writer?.replaceFiles({
      project: project.id,
      before: after,
      after: fresh,
      texts: new Map(),
      earlier: [],
      check: () => undefined,
      pathOf: toPath,
      commit: (within) => store.commit(within),
    })
  } catch (error) {
    const isGitAtWork = error instanceof PawlError && ['conflict', 'refused'].includes(error.code)
    if (!isGitAtWork) logError("could not refresh Git's index", error)
  }
}
