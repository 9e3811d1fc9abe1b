import { PawlError } from '../../model/errors.ts'
import { toText } from '../../model/paths.ts'
import type { Store } from '../../store/index.ts'
import { commonDirOf } from '../../tree/git/directory.ts'
import { type Position, positionOf } from '../../tree/git/refs.ts'
import { usesReftable } from '../../tree/git/reftable.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import type { Git } from '../git.ts'
import { withScratchRepository } from './scratch-repository.ts'

/** The exit status of `git show-ref --exists` for a ref that is absent, as opposed to one that cannot be read. */
const NO_SUCH_REF = 2

/**
 * The commit that a checkpoint has checked out, to be the parent of a new one. It is undefined only on a branch that
 * has no commit yet: a commit without a parent would delete every other file, so anything unreadable is refused.
 */
export async function headCommit(
  store: Store,
  root: Tree,
  gitDir: Key,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const [own, repository] = [root.subtree(gitDir), root.subtree(commonDirOf(gitDir))]
  if (!own.entries.has('HEAD')) return undefined
  const ask = <T>(tables: Tree, use: (git: Git) => Promise<T>): Promise<T> =>
    withScratchRepository({ store, env, repository, parts: [['reftable', tables.at('reftable')]] }, ({ git }) =>
      use(git),
    )
  const throughGit = async (): Promise<Position> => {
    // A linked worktree has HEAD in tables of its own, and shares the branches.
    const branch = (await ask(own, (git) => git(['symbolic-ref', '-q', 'HEAD'], { accept: [1] }))).trim()
    const name = toText(branch) || 'HEAD'
    const commit = await ask(branch ? repository : own, async (git) => {
      await git(['show-ref', '--exists', name], { accept: [NO_SUCH_REF] })
      return (await git(['rev-parse', '-q', '--verify', name], { accept: [1] })).trim()
    })
    return { branch: branch || undefined, commit: commit || undefined }
  }
  const { branch, commit } = usesReftable(repository)
    ? await throughGit().catch((cause: Error) => {
        throw unreadable(cause.message, 'the reftable format needs Git 2.45 or later, first on the PATH')
      })
    : positionOf(store, root, gitDir)
  if (!commit && (!branch || repository.at(branch)?.type === 'file'))
    throw unreadable(`${branch ?? 'HEAD'} names no commit`, 'look at it with `git status` in the workspace')
  return commit
}

function unreadable(why: string, hint: string): PawlError {
  return new PawlError('refused', `cannot commit: cannot read which commit is checked out (${why})`, { hint })
}
