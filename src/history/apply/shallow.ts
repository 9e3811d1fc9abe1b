// Git's `shallow` file lists the commits at which a shallow clone's history ends. A commit leaves it when a fetch brings
// its parents, but also when the workspace prunes it. The host may still have a pruned commit, and then needs its line.
import { linesOf } from '../../git/index.ts'
import { child } from '../../model/paths.ts'
import { withNewObjects } from '../../review/index.ts'
import { Draft } from '../../tree/draft.ts'
import { commonDirOf, newFile, readText } from '../../tree/git/directory.ts'
import type { Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** `offered`, with a `shallow` that still lists each of the host's commits whose parents nobody has. */
export async function keepingShallowEnds(workspace: Workspace, offered: Tree): Promise<Tree> {
  const { store, layout, state } = workspace
  const key = child(commonDirOf(layout.gitDir), 'shallow')
  const ends = linesOf(readText(store, offered.at(key)))
  const removed = linesOf(readText(store, state.base.at(key))).filter((id) => !ends.includes(id))
  if (removed.length === 0) return offered
  const kept: string[] = []
  await withNewObjects(workspace, async (git) => {
    for (const id of removed) {
      const [header = ''] = (await git(['cat-file', 'commit', id], { accept: [128] })).split('\n\n')
      const input = Array.from(header.matchAll(/^parent (\w+)$/gm), ([, parent]) => `${parent}\n`).join('')
      if (input && (await git(['cat-file', '--batch-check'], { input })).includes(' missing')) kept.push(id)
    }
  })
  if (kept.length === 0) return offered
  const text = `${[...ends, ...kept].sort().join('\n')}\n`
  return new Draft(offered).set(key, newFile(store, text, state.base.at(key))).finish()
}
