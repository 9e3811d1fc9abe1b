// Merges a Git directory by meaning: refs as a map, the index per entry, reflogs and stashes as lists.

import { child, nameOf } from '../../model/paths.ts'
import { compare } from '../diff.ts'
import { Draft, graft } from '../draft.ts'
import { each, type Merging, type Side, type Three } from '../merge-types.ts'
import { directory, type Entry, type Key, namesIn, same, Tree, treeOf } from '../tree.ts'
import { withRefStorage } from './copy-refs.ts'
import { changedGitDirs, isScratch } from './directory.ts'
import { canMergeRefs, mergeRefs } from './merge-refs.ts'
import { canReadRefs, positionIn, REF_STORAGE } from './refs.ts'
import { isSharedIndex, joinedIndex } from './split-index.ts'
import { mergeIndex } from './staging.ts'
import { summarizeGitDir } from './summary.ts'

type Entries = Three<Entry | undefined>

/** Merges three versions of a Git directory. For a linked worktree, `common` is the repository that it belongs to. */
export function mergeGitDir(merging: Merging, key: Key, entries: Entries, common?: Three<Tree>): Entry | undefined {
  const { base, ours, theirs } = entries
  if (same(base, theirs)) return ours
  const trees = each(entries, treeOf)
  if (ours?.type !== 'dir' || !theirs) {
    // A partly deleted repository is useless, so delete it whole or not at all.
    if (!base || (!ours && !theirs)) return ours ?? theirs
    if (isUnchanged(merging, key, trees.base, ours ? trees.ours : trees.theirs)) return undefined
    merging.conflicts.push({ key })
    return merging.prefer === 'theirs' ? theirs : ours
  }

  if (!canMergeRefs(merging, trees)) {
    // The index must match the refs, so no other part of the repository is merged either.
    merging.conflicts.push({ key })
    if (merging.prefer !== 'theirs' || !canReadRefs(merging.blobs, trees.theirs)) return ours
    const repaired = graft(withRefStorage(merging.blobs, trees.ours, trees.theirs), trees.theirs, ['index'])
    const parts = each(trees, (tree) => tree.entries.get('objects'))
    const objects = mergeObjects(merging, child(key, 'objects'), parts, trees)
    return directory(new Draft(repaired).set('objects', objects).finish(), ours)
  }
  const draft = new Draft(trees.ours)
  for (const name of namesIn(trees.base, trees.theirs)) {
    const parts = each(trees, (tree) => tree.entries.get(name))
    if (same(parts.base, parts.theirs) || REF_STORAGE.includes(name)) continue
    draft.set(name, mergePart(merging, child(key, name), parts, trees, common))
  }
  return directory(mergeRefs(merging, key, trees, draft.finish()), ours)
}

function isUnchanged(merging: Merging, key: Key, before: Tree, after: Tree): boolean {
  const rooted = (tree: Tree): Tree => new Draft(Tree.empty).set(key, directory(tree)).finish()
  return changedGitDirs(rooted(before), rooted(after)).every(
    (changed) => !summarizeGitDir(merging.blobs, treeOf(changed.before), treeOf(changed.after)),
  )
}

function mergePart(merging: Merging, key: Key, parts: Entries, dirs: Three<Tree>, common = dirs): Entry | undefined {
  const name = nameOf(key)
  if (name === 'objects') return mergeObjects(merging, key, parts, dirs)
  if (name === 'worktrees') return mergeWorktrees(merging, key, parts, dirs)
  // Our index may still need a shared part that the other side has deleted. Git removes unused ones by itself.
  if (isSharedIndex(name)) return parts.ours ?? parts.theirs
  if (name === 'index') {
    const joined = each(dirs, (gitDir) => joinedIndex(merging.blobs, gitDir))
    const merged = mergeIndex(merging.blobs, joined, indexWinner(merging, dirs, common))
    if (merged === joined.ours) return parts.ours
    if (merged !== 'conflict') return merged
    merging.conflicts.push({ key })
    return parts[merging.prefer ?? 'ours']
  }
  const before = merging.conflicts.length
  const merged = merging.mergeEntry(key, parts)
  const found = merging.conflicts.splice(before)
  merging.conflicts.push(...found.filter((conflict) => !isScratch(name + conflict.key.slice(key.length))))
  return merged
}

/**
 * Picks the side that wins where both changed an index entry. In a merge with the host, a side that alone moved to
 * another commit wins: the entry must agree with that commit, or the next commit would revert it.
 */
function indexWinner(merging: Merging, dirs: Three<Tree>, common: Three<Tree>): Side | undefined {
  const commit = (side: Side | 'base'): string | undefined => positionIn(merging.blobs, dirs[side], common[side]).commit
  const moved = (['ours', 'theirs'] as const).filter((side) => commit(side) !== commit('base'))
  return merging.host && moved.length === 1 ? moved[0] : (merging.host?.side ?? merging.prefer)
}

function mergeWorktrees(merging: Merging, key: Key, parts: Entries, dirs: Three<Tree>): Entry | undefined {
  const trees = each(parts, treeOf)
  const draft = new Draft(trees.ours)
  for (const name of namesIn(trees.base, trees.theirs)) {
    const entries = each(trees, (tree) => tree.entries.get(name))
    draft.set(name, mergeGitDir(merging, child(key, name), entries, dirs))
  }
  const merged = draft.finish()
  const like = [parts.ours, parts.theirs].find((entry) => entry?.type === 'dir')
  return merged.entries.size > 0 ? directory(merged, like) : undefined
}

function mergeObjects(merging: Merging, key: Key, parts: Entries, dirs: Three<Tree>): Entry | undefined {
  const { ours, theirs } = parts
  if (ours?.type !== 'dir' || !theirs) return ours ?? theirs
  if (merging.objects === 'keep') return ours
  const gitDir = key.slice(0, -'/objects'.length)
  if (merging.objects === 'follow' && isUnchanged(merging, gitDir, dirs.base, dirs.ours)) return theirs
  // Compare theirs with ours, not with the base: an earlier `follow` may have dropped objects that theirs needs again.
  const missing: Key[] = []
  compare(ours.tree, treeOf(theirs), (difference) => {
    if (!difference.before) missing.push(difference.key)
    return difference.before !== undefined && difference.after !== undefined
  })
  return directory(graft(ours.tree, treeOf(theirs), missing), ours)
}
