// Prepares a rebase that has conflicts, so that Git in the workspace can run it and stop at the first.

import { identityOptions, rebaseArguments } from '../../git/index.ts'
import type { State } from '../../graph/index.ts'
import { child, toText } from '../../model/paths.ts'
import { graft } from '../../tree/draft.ts'
import { commonDirOf } from '../../tree/git/directory.ts'
import { PROJECT } from '../../tree/layout.ts'
import { mergeTrees } from '../../tree/merge.ts'
import { same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { withVersions } from './checkout.ts'
import type { Stopped } from './rebase.ts'
import { HEADS, positionsOf, sidesOf, withCommits } from './sides.ts'

/**
 * Returns the state to start from, and the command. The base stays at the old commit, so an aborted rebase leaves
 * nothing pending that would revert the host's commits.
 */
export async function prepareRebase(
  workspace: Workspace,
  host: Tree,
  stopped: Stopped,
): Promise<{ state: State; command: string[] }> {
  const { store, layout } = workspace
  const { branch, upstream, onto, mergeMessage, committer } = stopped
  const sides = sidesOf(workspace, host)
  const withObjects = graft(sides.base, host, [child(commonDirOf(layout.gitDir), 'objects')])
  let state = {
    base: withObjects,
    head: mergeTrees({ ...sides, theirs: withObjects }, { blobs: store, objects: 'union' }).tree,
  }
  const git = mergeMessage
    ? ['git', ...(committer ? identityOptions(committer) : []), 'merge', '--autostash', '-m', mergeMessage, onto]
    : ['git', 'rebase', '--autostash', ...rebaseArguments(stopped)]
  if (positionsOf(workspace, sides).ours.branch !== branch)
    return {
      state,
      command: ['sh', '-c', 'git switch -- "$0" && exec "$@"', toText(branch.slice(HEADS.length)), ...git],
    }

  // The host's saves arrived before it committed them. To Git they are uncommitted edits that stand in the way.
  await withCommits(workspace, sides, [upstream, onto, stopped.tip], async (histories) => {
    const saved = (await histories.changes(onto, upstream)).filter(({ path }) =>
      same(state.base.at(child(PROJECT, path)), state.head.at(child(PROJECT, path))),
    )
    const committed = new Set((await histories.changes(upstream, stopped.tip)).map(({ path }) => path))
    const reset = (tree: Tree): Promise<Tree> =>
      withVersions(
        workspace,
        sides,
        tree,
        saved.filter(({ path }) => !committed.has(path)),
        (ids) => histories.blobs(ids),
      )
    state = { base: await reset(state.base), head: await reset(state.head) }
  })
  return { state, command: git }
}
