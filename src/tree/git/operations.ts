// Git operations that stop halfway, such as a rebase at a conflict. One side may start one, and the other carry it on.
import { type BytePath, child } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import type { Layout } from '../layout.ts'
import { type Key, same, type Tree } from '../tree.ts'
import { STAGE } from './index-file.ts'
import { positionOf, readAllRefs, samePosition } from './refs.ts'
import { readIndex } from './staging.ts'
import { checkoutOf } from './work-trees.ts'

/** The entries and refs of a Git directory that show an unfinished operation, each with the operation's name. */
export const OPERATIONS = {
  'rebase-merge': 'rebase',
  'rebase-apply': 'rebase',
  MERGE_HEAD: 'merge',
  CHERRY_PICK_HEAD: 'cherry-pick',
  REVERT_HEAD: 'revert',
}

/** The entries and refs of a Git directory that say how far an operation has come. */
const PROGRESS = ['rebase-merge', 'rebase-apply', 'sequencer', 'MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD']
const COMPANIONS = /^(MERGE_(MODE|MSG|RR|AUTOSTASH)|SQUASH_MSG|REBASE_HEAD|AUTO_MERGE|BISECT_\w+)$/

export function operationInProgress(blobs: Blobs, gitDir: Tree): string | undefined {
  if (gitDir.at('rebase-apply/applying')) return 'am'
  const refs = readAllRefs(blobs, gitDir)
  return Object.entries(OPERATIONS).find(([name]) => gitDir.entries.has(name) || refs.has(name))?.[1]
}

/** Whether Git removes this entry or ref of a Git directory when an operation or a bisection ends. */
export function isOperationState(name: BytePath): boolean {
  return PROGRESS.includes(name) || COMPANIONS.test(name)
}

/** Whether Git deletes this ref when a rebase or a bisection ends. */
export function isOperationRef(name: string): boolean {
  return /^refs\/(rewritten|bisect)\//.test(name)
}

/** Whether two Git directories have stopped at the same point of the same operation. */
export function stoppedAlike(blobs: Blobs, a: Tree, b: Tree): boolean {
  const [ofA, ofB] = [readAllRefs(blobs, a), readAllRefs(blobs, b)]
  return PROGRESS.every((name) => same(a.entries.get(name), b.entries.get(name)) && ofA.get(name) === ofB.get(name))
}

/**
 * Whether the change from `from` to `to` works on the operation that has stopped in `from`: it moves the operation on,
 * commits, or touches a file in conflict.
 */
export function carriesOn(blobs: Blobs, layout: Layout, gitDir: Key, [from, to]: [Tree, Tree]): boolean {
  if (!operationInProgress(blobs, from.subtree(gitDir))) return false
  if (!stoppedAlike(blobs, from.subtree(gitDir), to.subtree(gitDir))) return true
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
