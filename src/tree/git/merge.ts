// Merges a Git directory by meaning: refs as a map, the index per entry, reflogs and stashes as lists.

import { child, nameOf } from '../../model/paths.ts'
import { compare } from '../diff.ts'
import { Draft, graft } from '../draft.ts'
import { changedSide, each, type Merging, type Side, type Three } from '../merge-types.ts'
import { directory, type Entry, type Key, namesIn, same, Tree, treeOf } from '../tree.ts'
import { changedGitDirs, isScratch, newFile } from './directory.ts'
import {
  changedRefs,
  positionIn,
  REF_FILES,
  readReflog,
  readRefs,
  reflogIdentity,
  reflogTarget,
  STASH,
  writeRefs,
} from './refs.ts'
import { usesReftable } from './reftable.ts'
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

  const isReftable = Object.values(trees).some(usesReftable)
  const refsFrom = isReftable ? sideWithRefs(merging, trees) : 'ours'
  if (!refsFrom) {
    // The index must match the refs, so no other part of the repository is merged either.
    merging.conflicts.push({ key })
    return merging.prefer === 'theirs' ? theirs : ours
  }
  const draft = new Draft(trees.ours)
  for (const name of namesIn(trees.base, trees.theirs)) {
    const parts = each(trees, (tree) => tree.entries.get(name))
    if (same(parts.base, parts.theirs) || name === 'logs' || REF_FILES.includes(name)) continue
    draft.set(name, mergePart(merging, child(key, name), parts, trees, common))
  }
  if (!isReftable) return directory(mergeRefs(merging, key, trees, draft.finish()), ours)
  return directory(graft(draft.finish(), trees[refsFrom], [...REF_FILES, 'logs']), ours)
}

/** Picks the side to take all refs from, because pawl cannot write a reftable. Undefined if both sides changed them. */
function sideWithRefs({ blobs }: Merging, trees: Three<Tree>): Side | undefined {
  const storage = each(trees, (tree) => graft(Tree.empty, tree, REF_FILES).digest)
  const meaning = each(trees, (tree) => `${usesReftable(tree)} ${[...readRefs(blobs, tree)].sort().join()}`)
  const areReadable = Object.values(trees).every((tree) => readRefs(blobs, tree).has('HEAD'))
  return changedSide(storage) ?? (areReadable ? changedSide(meaning) : undefined)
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

function mergeRefs(merging: Merging, key: Key, trees: Three<Tree>, onto: Tree): Tree {
  const { blobs, host } = merging
  const refs = each(trees, (tree) => readRefs(blobs, tree))
  const pinned = merging.pinned?.(key, trees.ours)
  const updates = new Map<string, string | undefined>()
  const unmoved = new Set<string>()
  for (const name of changedRefs(refs.base, refs.theirs)) {
    const values = each(refs, (side) => side.get(name))
    if (name === STASH || values.ours === values.theirs) continue
    const blocked = pinned?.has(name) || (values.theirs && clashes(name, refs))
    const side = (blocked ? undefined : changedSide(values)) ?? resolveRefConflict(merging, key, name, values, updates)
    if (side === 'theirs' && (!blocked || host?.side !== 'ours')) updates.set(name, values.theirs)
    else unmoved.add(name)
  }
  const logged = mergeReflogs(merging, trees, onto, unmoved)
  if (refs.base.get(STASH) !== refs.theirs.get(STASH)) {
    const top = reflogTarget(readReflog(blobs, logged, STASH).at(-1))
    if (top !== refs.ours.get(STASH)) updates.set(STASH, top)
  }
  return writeRefs(blobs, logged, updates)
}

/** Whether a new ref collides with one of ours, as `refs/heads/a` does with `refs/heads/a/b`. Git cannot have both. */
function clashes(name: string, refs: Three<ReadonlyMap<string, string>>): boolean {
  if (refs.ours.has(name)) return false
  const survives = (other: string): boolean => refs.theirs.has(other) || !refs.base.has(other)
  const nests = (other: string): boolean => other.startsWith(`${name}/`) || name.startsWith(`${other}/`)
  return [...refs.ours.keys()].some((other) => nests(other) && survives(other))
}

/**
 * Picks the side for a ref that conflicts or must not move. In a merge with the host, the host wins, and the other
 * side's commit stays reachable through a ref under `host.parking`.
 */
function resolveRefConflict(
  merging: Merging,
  gitDir: Key,
  name: string,
  values: Three<string | undefined>,
  updates: Map<string, string | undefined>,
): Side {
  const { host } = merging
  if (name.startsWith('refs/remotes/')) return host?.side ?? 'ours'
  if (!host) {
    merging.conflicts.push({ key: child(gitDir, name) })
    return merging.prefer ?? 'ours'
  }
  const displaced = values[host.side === 'ours' ? 'theirs' : 'ours']
  if (displaced && !displaced.startsWith('ref: ')) {
    const parking = child(host.parking, name.replace(/^refs\//, ''))
    updates.set(parking, displaced)
    merging.parked.push(parking)
  }
  return host.side
}

function mergeReflogs({ blobs }: Merging, trees: Three<Tree>, onto: Tree, unmoved: Set<string>): Tree {
  const draft = new Draft(onto, trees.theirs)
  compare(trees.base.subtree('logs'), trees.theirs.subtree('logs'), ({ key: name, before, after }) => {
    if (unmoved.has(name) || (before?.type !== 'file' && after?.type !== 'file')) return true
    const key = child('logs', name)
    const ours = trees.ours.at(key)
    if (same(ours, before)) {
      draft.set(key, after)
    } else if (after?.type !== 'dir' && ours?.type !== 'dir') {
      const lines = mergeLists(each(trees, (tree) => readReflog(blobs, tree, name)))
      draft.set(key, lines.length > 0 ? newFile(blobs, `${lines.join('\n')}\n`, ours ?? after) : undefined)
    }
    return false
  })
  return draft.finish()
}

function mergeLists(lists: Three<string[]>): string[] {
  const has = each(lists, (lines) => new Set(lines.map(reflogIdentity)))
  const dropped = (line: string): boolean => has.base.has(reflogIdentity(line)) && !has.theirs.has(reflogIdentity(line))
  const added = (line: string): boolean => !has.base.has(reflogIdentity(line)) && !has.ours.has(reflogIdentity(line))
  return [...lists.ours.filter((line) => !dropped(line)), ...lists.theirs.filter(added)]
}
