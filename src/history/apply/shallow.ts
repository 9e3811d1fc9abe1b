// Git's `shallow` file lists the commits at which a shallow clone's history ends. The workspace's version cannot simply
// replace the host's: a missing line breaks the repository, and an extra one hides history, which `git gc` then deletes.
import { endingAs, type Git, linesOf } from '../../git/index.ts'
import { child } from '../../model/paths.ts'
import { withNewObjects } from '../../review/index.ts'
import { Draft, graft } from '../../tree/draft.ts'
import { newFile, shallowEnds } from '../../tree/git/directory.ts'
import type { Tree } from '../../tree/tree.ts'
import {
  lines,
  OLDEST_FIRST,
  type Repository,
  type RiskyCommit,
  riskyCommits,
  unreadable,
} from './autorun/committed.ts'

/**
 * Returns `offered` with a `shallow` file that suits the host. If the commits behind an end have a `risky` one, that end
 * stays, unless the user has named the file.
 */
export async function withShallowEnds(
  repository: Repository,
  isNamed: boolean,
): Promise<{ tree: Tree; risky?: RiskyCommit | undefined }> {
  const { workspace, gitDir, offered } = repository
  const { store, state, project } = workspace
  const key = child(gitDir, 'shallow')
  const endsIn = (root: Tree): Set<string> => new Set(shallowEnds(store, root.subtree(gitDir)))
  const [old, wanted] = [endsIn(state.base), endsIn(offered)]
  // New ends come even if the apply does not cover the file, because a ref that it does cover may need them.
  const added = [...endsIn(state.head)].filter((id) => !old.has(id))
  const removed = [...old].filter((id) => !wanted.has(id))
  const ends = new Set([...old, ...added])
  let risky: RiskyCommit | undefined
  if (added.length + removed.length > 0 && project.host.at(child(gitDir, 'objects'))) {
    await withNewObjects(workspace, gitDir, async (git, scratch) => {
      const onHost = new Set(linesOf(await git([...endingAs('host', scratch), 'rev-list', '--all', '--reflog'])))
      const hostEnds = endsIn(project.host)
      for (const id of added) if (onHost.has(id) && !hostEnds.has(id)) ends.delete(id)
      const asInWorkspace: Git = (args, options) => git([...endingAs('source', scratch), ...args], options)
      for (const id of removed) {
        const behind = (await historyOf(asInWorkspace, id))?.filter((line) => !onHost.has(line.split(' ')[0] ?? ''))
        const [found] =
          behind && !isNamed
            ? await riskyCommits(repository, asInWorkspace, behind).then(
                (all) => all.values(),
                (error: unknown) => [{ ...unreadable(repository, error), commit: id }],
              )
            : []
        risky ??= found
        if (behind && !found) ends.delete(id)
      }
    })
  }
  if (ends.size === old.size && [...ends].every((id) => old.has(id)))
    return { tree: graft(offered, state.base, [key]), risky }
  const file = ends.size > 0 ? newFile(store, lines([...ends].sort()), state.head.at(key)) : undefined
  return { tree: new Draft(offered).set(key, file).finish(), risky }
}

/**
 * Lists a commit's history as the workspace has it, or returns undefined if part of it is missing. A commit leaves
 * `shallow` when a fetch brings its parents, but also when the workspace prunes it.
 */
async function historyOf(git: Git, commit: string): Promise<string[] | undefined> {
  // With `--reverse`, Git walks the whole history before it prints, so it prints nothing if the walk fails.
  const history = linesOf(await git(['rev-list', ...OLDEST_FIRST, commit], { accept: [128] }))
  return history.length > 0 ? history : undefined
}
