// What the work trees of a project have checked out, and when that stands in the way of a merge.
import { child, readable } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { type Layout, shownKey } from '../layout.ts'
import { changedSide, each, type Three } from '../merge-types.ts'
import { type Key, type Tree, treeOf } from '../tree.ts'
import { parseConfig } from './config.ts'
import { changedGitDirs, commonDirOf, readText } from './directory.ts'
import {
  changedRefs,
  nestedFinder,
  type Position,
  positionIn,
  positionOf,
  type Refs,
  readRefs,
  samePosition,
} from './refs.ts'

/** Whether the files that go with a Git directory's HEAD and index are in this project. */
export function isOwnCheckout(layout: Layout, gitDir: Key): boolean {
  return gitDir === layout.gitDir || (gitDir === commonDirOf(gitDir) && gitDir !== commonDirOf(layout.gitDir))
}

/** The branches of a repository that are checked out somewhere other than in this project, each with that Git directory. */
export function checkedOutElsewhere(blobs: Blobs, layout: Layout, gitDir: Key, repository: Tree): Map<string, Key> {
  if (gitDir !== commonDirOf(gitDir)) return new Map()
  const linked = [...repository.subtree('worktrees').entries].map(
    ([name, entry]) => [child(gitDir, `worktrees/${name}`), treeOf(entry)] as const,
  )
  const isBare = parseConfig(readText(blobs, repository.at('config'))).some(
    ({ section, name, value }) => section === '[core]' && name === 'bare' && value === 'true',
  )
  const found = new Map<string, Key>()
  for (const [key, tree] of isBare ? linked : [[gitDir, repository] as const, ...linked]) {
    const { branch } = positionIn(blobs, tree, repository)
    if (branch && !isOwnCheckout(layout, key)) found.set(branch, key)
  }
  return found
}

/** The project's own checkouts whose HEAD, or its branch, differs between two trees. */
export function movedCheckouts(blobs: Blobs, layout: Layout, before: Tree, after: Tree): Key[] {
  const changed = changedGitDirs(before, after).filter((difference) => difference.before && difference.after)
  return [...new Set([layout.gitDir, ...changed.map(({ key }) => key)])].filter(
    (key) => isOwnCheckout(layout, key) && !samePosition(positionOf(blobs, before, key), positionOf(blobs, after, key)),
  )
}

/** The branches that both sides have moved, to different commits. */
export function movedByBoth(refs: Three<Refs>): string[] {
  return changedRefs(refs.base, refs.theirs).filter((name) => {
    const values = each(refs, (side) => side.get(name))
    return name.startsWith('refs/heads/') && values.ours && values.theirs && !changedSide(values)
  })
}

/**
 * Finds a new branch that the workspace (ours) has checked out, and one that the host has made or moved and that Git
 * cannot have beside it. A merge would leave HEAD on a branch that does not exist.
 */
export function blockedCheckout(blobs: Blobs, layout: Layout, trees: Three<Tree>): string | undefined {
  for (const key of new Set([layout.gitDir, ...changedGitDirs(trees.base, trees.ours).map((changed) => changed.key)])) {
    const { branch } = positionOf(blobs, trees.ours, key)
    const refs = each(trees, (tree) => readRefs(blobs, tree.subtree(commonDirOf(key))))
    if (!branch || !refs.ours.has(branch) || refs.base.has(branch) || refs.theirs.has(branch)) continue
    const [other] = nestedFinder(changedRefs(refs.base, refs.theirs).filter((name) => refs.theirs.has(name)))(branch)
    if (other)
      return `the workspace is on ${branchName(branch)}${whereIs(layout, key)}, which Git cannot have beside the host's ${branchName(other)}`
  }
  return undefined
}

/**
 * Explains how the Git states of the workspace (ours) and the host (theirs) have diverged, so that they must not be
 * merged automatically. Returns undefined if they have not. `hasPendingWork` is called only when it matters.
 */
export function divergence(
  blobs: Blobs,
  layout: Layout,
  trees: Three<Tree>,
  hasPendingWork: () => boolean,
): string | undefined {
  for (const { key } of changedGitDirs(trees.base, trees.theirs)) {
    const [contested] = movedByBoth(each(trees, (tree) => readRefs(blobs, tree.subtree(key))))
    if (contested) return `both the host and the workspace moved ${branchName(contested)}${whereIs(layout, key)}`
  }
  for (const key of movedCheckouts(blobs, layout, trees.base, trees.theirs)) {
    const { base, ours, theirs } = each(trees, (tree) => positionOf(blobs, tree, key))
    if (samePosition(ours, theirs) || !trees.ours.at(key)) continue
    if (!samePosition(base, ours) || (ours.branch !== theirs.branch && hasPendingWork())) {
      return `the host is on ${describePosition(theirs)}${whereIs(layout, key)}, and the workspace has work on ${describePosition(ours)}`
    }
  }
  return blockedCheckout(blobs, layout, trees)
}

function whereIs(layout: Layout, gitDir: Key): string {
  return commonDirOf(gitDir) === commonDirOf(layout.gitDir) ? '' : ` in ${readable(shownKey(layout, gitDir))}`
}

function branchName(ref: string): string {
  return `branch ${readable(ref.slice('refs/heads/'.length))}`
}

export function describePosition({ branch, commit }: Position): string {
  return branch ? branchName(branch) : commit ? `commit ${commit.slice(0, 7)}` : 'no repository'
}
