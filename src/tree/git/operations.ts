// Git operations that stop halfway, such as a rebase at a conflict. One side may start one, and the other carry it on.
import { type BytePath, child } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import type { Layout } from '../layout.ts'
import { type Key, same, type Tree } from '../tree.ts'
import { operationInProgress } from './directory.ts'
import { STAGE } from './index-file.ts'
import { positionOf, samePosition } from './refs.ts'
import { readIndex } from './staging.ts'
import { checkoutOf } from './work-trees.ts'

/** The entries of a Git directory that say how far an operation has come. */
const PROGRESS = ['rebase-merge', 'rebase-apply', 'sequencer', 'MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD']
const COMPANIONS = /^(MERGE_(MODE|MSG|RR|AUTOSTASH)|SQUASH_MSG|REBASE_HEAD|AUTO_MERGE|BISECT_\w+)$/

/** Whether Git removes this entry of a Git directory when an operation or a bisection ends. */
export function isOperationState(name: BytePath): boolean {
  return PROGRESS.includes(name) || COMPANIONS.test(name)
}

/** Whether Git deletes this ref when a rebase or a bisection ends. */
export function isOperationRef(name: string): boolean {
  return /^refs\/(rewritten|bisect)\//.test(name)
}

/** Whether two Git directories have stopped at the same point of the same operation. */
export function stoppedAlike(a: Tree, b: Tree): boolean {
  return PROGRESS.every((name) => same(a.entries.get(name), b.entries.get(name)))
}

/**
 * Whether the change from `from` to `to` works on the operation that has stopped in `from`: it moves the operation on,
 * commits, or touches a file in conflict.
 */
export function carriesOn(blobs: Blobs, layout: Layout, gitDir: Key, [from, to]: [Tree, Tree]): boolean {
  if (!operationInProgress(from.subtree(gitDir))) return false
  if (!stoppedAlike(from.subtree(gitDir), to.subtree(gitDir))) return true
  if (!samePosition(positionOf(blobs, from, gitDir), positionOf(blobs, to, gitDir))) return true
  const [before = [], after = []] = [from, to].map((tree) =>
    [...(readIndex(blobs, tree.at(child(gitDir, 'index')))?.paths ?? [])].flatMap(([path, entries]) =>
      entries.some(({ flags }) => flags & STAGE) ? path : [],
    ),
  )
  const top = checkoutOf(blobs, layout, from, gitDir)
  return (
    before.length !== after.length || before.some((path) => !same(from.at(child(top, path)), to.at(child(top, path))))
  )
}
