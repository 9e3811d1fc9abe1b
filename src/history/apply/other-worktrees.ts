// A branch that another worktree has checked out must not move, or that worktree would seem to have staged its reversal.
import { readable } from '../../model/paths.ts'
import { shellWord } from '../../model/units.ts'
import { checkedOutElsewhere } from '../../tree/git/checkouts.ts'
import { changedGitDirs } from '../../tree/git/directory.ts'
import { changedRefs, readRefs } from '../../tree/git/refs.ts'
import { workTreePath } from '../../tree/git/work-trees.ts'
import type { BarredRef } from '../../tree/offer.ts'
import type { Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** Returns the branches that `offered` moves, and that another worktree on the host has checked out. */
export function refsInOtherWorktrees({ store, layout, state, project }: Workspace, offered: Tree): BarredRef[] {
  return changedGitDirs(state.base, offered).flatMap(({ key: gitDir }) => {
    const repository = project.host.subtree(gitDir)
    const [checkouts, refs] = [
      checkedOutElsewhere(store, layout, gitDir, repository),
      readRefs(store, offered.subtree(gitDir)),
    ]
    return changedRefs(readRefs(store, state.base.subtree(gitDir)), refs).flatMap((name) => {
      const checkout = checkouts.get(name)
      if (!checkout || refs.get(name) === readRefs(store, repository).get(name)) return []
      const path = shellWord(readable(workTreePath(store, layout, project.host, checkout)))
      const reason = `it is checked out in another worktree; free it with \`git -C ${path} switch --detach\`, and apply again`
      return { gitDir, name, reason }
    })
  })
}
