// Takes out of a shared template's Git repositories what their refs do not reach.
import { shown } from '../evidence/index.ts'
import { prune } from '../git/index.ts'
import { PawlError } from '../model/errors.ts'
import { inSlices, SLICE_ITEMS, type Sliced } from '../model/slices.ts'
import { walk } from '../tree/diff.ts'
import { editGitDir } from '../tree/git/directory.ts'
import { type Key, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

/** Where a repository or a submodule has its HEAD. */
const HEAD = /(^|\/)\.git(\/modules\/.+)?\/HEAD$/

/** Prunes every repository in `tree`. `base` is an earlier version of it that was pruned. */
export async function withPrunedRepositories(
  { store, layout }: Workspace,
  tree: Tree,
  base = Tree.empty,
): Promise<Tree> {
  let result = tree
  for (const key of await inSlices(repositoriesIn(tree))) {
    const pruned = await prune(store, result.subtree(key), base.subtree(key)).catch((cause) => {
      if (!(cause instanceof PawlError)) throw cause
      throw new PawlError(cause.code, `cannot share the repository ${shown(layout, key)}: ${cause.message}`, {
        hint: 'delete that directory in the workspace, or replace it with a new clone',
        cause,
      })
    })
    result = editGitDir(result, key, () => pruned)
  }
  return result
}

function* repositoriesIn(tree: Tree): Sliced<Key[]> {
  const found: Key[] = []
  let seen = 0
  for (const [key] of walk(tree)) {
    if (++seen % SLICE_ITEMS === 0) yield
    if (HEAD.test(key) && tree.at(key.replace(/HEAD$/, 'objects'))) found.push(key.replace(/\/HEAD$/, ''))
  }
  return found
}
