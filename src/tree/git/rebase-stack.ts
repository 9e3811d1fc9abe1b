// Keeps a workspace's view of a reftable outside the project readable. That view is made of the host's own tables and
// the workspace's list, so it would break once the host has compacted a table that the list names.
import { CONTESTED } from '../../model/metadata.ts'
import { child, parentOf } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { graft } from '../draft.ts'
import { mergeTrees } from '../merge.ts'
import { each } from '../merge-types.ts'
import { type Key, same, Tree } from '../tree.ts'
import { copyRefs } from './copy-refs.ts'
import { editGitDir } from './directory.ts'
import { readAllRefs } from './refs.ts'
import { TABLES_LIST } from './reftable/stack.ts'

type Versions = Record<'base' | 'head', Tree>

/**
 * Puts the workspace's changes to the reftable at `stack` on top of the tables that `host` has now. A ref that both
 * sides have moved keeps its old value in the base, so that apply still finds the conflict.
 */
export function rebaseStack(blobs: Blobs, stack: Key, versions: Versions, host: Tree): Versions {
  const { base, head } = versions
  const taking = (from: Versions): Versions => ({
    base: graft(base, from.base, [stack]),
    head: graft(head, from.head, [stack]),
  })
  if (same(base.at(stack), head.at(stack))) return taking({ base: host, head: host })
  const list = base.at(child(stack, TABLES_LIST))
  const hasSameList = (tree: Tree): boolean => {
    const other = tree.at(child(stack, TABLES_LIST))
    return list?.type === 'file' && other?.type === 'file' && list.content === other.content
  }
  if (list?.type !== 'file' || list.stamp === CONTESTED || hasSameList(host)) return versions

  const sides = each({ base, ours: host, theirs: head }, (tree) => graft(Tree.empty, tree, [stack]))
  const { tree: merged, conflicts } = mergeTrees(sides, { blobs, objects: 'keep', prefer: 'theirs' })
  if (conflicts.some((conflict) => !conflict.with)) return versions
  const gitDir = parentOf(stack)
  const valueIn = (tree: Tree, name: string): string | undefined => readAllRefs(blobs, tree.subtree(gitDir)).get(name)
  const isOverridden = (name: string): boolean => valueIn(merged, name) !== valueIn(sides.ours, name)
  const rebased = editGitDir(sides.ours, gitDir, (own) =>
    copyRefs(blobs, own, sides.base.subtree(gitDir), isOverridden),
  )
  return hasSameList(rebased) ? versions : taking({ base: rebased, head: merged })
}
