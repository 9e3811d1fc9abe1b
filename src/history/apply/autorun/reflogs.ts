// Keeps risky commits out of the host's reflogs, from where `git reset HEAD@{1}` or `git switch -` would write them out.
import { editGitDir } from '../../../tree/git/directory.ts'
import { changedReflogs, readReflog, STASH, writeRefs } from '../../../tree/git/refs.ts'
import type { Tree } from '../../../tree/tree.ts'
import { type Repository, riskyTips } from './committed.ts'

/**
 * Returns `offered` without the new reflog entries that lead from or to a risky commit. `accepted` has the targets of
 * the refs that the apply moves. The stash is not touched, because its entries are judged with its ref.
 */
export async function withoutRiskyEntries(repository: Repository, accepted: string[]): Promise<Tree> {
  const { workspace, gitDir, offered } = repository
  const { store, state } = workspace
  const [before, after] = [state.base.subtree(gitDir), offered.subtree(gitDir)]
  const added = new Map<string, string[]>()
  for (const name of changedReflogs(store, before, after)) {
    const known = new Set(readReflog(store, before, name))
    if (name !== STASH)
      added.set(
        name,
        readReflog(store, after, name).filter((line) => !known.has(line)),
      )
  }
  const passed = new Set(accepted)
  const tips = [...new Set([...added.values()].flat().flatMap(idsIn))].filter((id) => !passed.has(id))
  const risky = await riskyTips(repository, tips, accepted)
  const logs = new Map<string, string[]>()
  for (const [name, entries] of added) {
    const dropped = new Set(entries.filter((line) => idsIn(line).some((id) => risky.has(id))))
    if (dropped.size === 0) continue
    const kept = readReflog(store, after, name).filter((line) => !dropped.has(line))
    logs.set(name, kept)
  }
  return editGitDir(offered, gitDir, (own) => writeRefs(store, own, { logs }))
}

/** The objects that a reflog entry moved from and to. Git reads their ids in either letter case. */
function idsIn(line: string): string[] {
  const ids = line.toLowerCase().split(' ', 2)
  return ids.filter((id) => /^[0-9a-f]{40,64}$/.test(id) && /[^0]/.test(id))
}
