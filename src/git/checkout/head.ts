import { PawlError } from '../../model/errors.ts'
import type { Store } from '../../store/index.ts'
import { commonDirOf } from '../../tree/git/directory.ts'
import { canReadRefs, positionOf } from '../../tree/git/refs.ts'
import type { Key, Tree } from '../../tree/tree.ts'

/**
 * The commit that a checkpoint has checked out, to be the parent of a new one. It is undefined only on a branch that
 * has no commit yet: a commit without a parent would delete every other file, so anything unreadable is refused.
 */
export function headCommit(store: Store, root: Tree, gitDir: Key): string | undefined {
  const [own, repository] = [root.subtree(gitDir), root.subtree(commonDirOf(gitDir))]
  if (!own.entries.has('HEAD')) return undefined
  if (!canReadRefs(store, own) || !canReadRefs(store, repository))
    throw unreadable('its reftable is damaged or too large')
  const { branch, commit } = positionOf(store, root, gitDir)
  if (!commit && (!branch || repository.at(branch)?.type === 'file'))
    throw unreadable(`${branch ?? 'HEAD'} names no commit`)
  return commit
}

function unreadable(why: string): PawlError {
  return new PawlError('refused', `cannot commit: cannot read which commit is checked out (${why})`, {
    hint: 'look at it with `git status` in the workspace',
  })
}
