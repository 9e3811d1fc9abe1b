// A workspace has two lines of nodes in the graph. The `project` line joins the host's line through sync and apply. The
// `outside` line has what was written outside the project. It only ever joins other workspaces' lines, so that an apply
// does not carry that ancestry to the host.
import { child, nameOf, parentOf } from '../model/paths.ts'
import type { Blobs } from '../tree/content.ts'
import { bothDirectories, topDifferences } from '../tree/diff.ts'
import { Draft, graft } from '../tree/draft.ts'
import { isInGit } from '../tree/git/directory.ts'
import { changedReflogs, changedRefs, readAllRefs } from '../tree/git/refs.ts'
import { stackAround } from '../tree/git/reftable/stack.ts'
import { isSharedIndex, joinedIndex } from '../tree/git/split-index.ts'
import { sameIndex } from '../tree/git/staging.ts'
import { OUTSIDE, SNAPSHOT_ZONES } from '../tree/layout.ts'
import type { Entry } from '../tree/tree.ts'
import { type Key, same, Tree } from '../tree/tree.ts'
import type { State } from './state.ts'

export const LINES = ['project', 'outside'] as const
export type Line = (typeof LINES)[number]

/** The latest node of each of a workspace's lines. */
export type Tips = Record<Line, number>
export type Parents = Record<Line, number[]>

const [OUTSIDE_BASE, OUTSIDE_HEAD] = [`${OUTSIDE}/base`, `${OUTSIDE}/head`]

/** The project and its repository, without what lies outside. */
export function projectOf(tree: Tree): Tree {
  return tree.entries.has(OUTSIDE) ? graft(tree, Tree.empty, [OUTSIDE]) : tree
}

/** `tree`, with the project and its repository as `from` has them. */
export function withProject(tree: Tree, from: Tree): Tree {
  return graft(tree, from, SNAPSHOT_ZONES)
}

export function sameProject(a: Tree, b: Tree): boolean {
  return a === b || SNAPSHOT_ZONES.every((zone) => same(a.entries.get(zone), b.entries.get(zone)))
}

/**
 * Returns the tree that represents a state in one line. Outside the project a state has only the paths that were
 * written, so that line stores the base too, which tells a deleted file from one that was never touched.
 */
export function treeFor(line: Line, { base, head }: State): Tree {
  if (line === 'project') return projectOf(head)
  return new Draft(Tree.empty).set(OUTSIDE_BASE, base.at(OUTSIDE)).set(OUTSIDE_HEAD, head.at(OUTSIDE)).finish()
}

/** The inverse of `treeFor`. The base has only what lies outside the project. */
export function stateFrom(trees: Record<Line, Tree>): State {
  return {
    base: new Draft(Tree.empty).set(OUTSIDE, trees.outside.at(OUTSIDE_BASE)).finish(),
    head: new Draft(trees.project).set(OUTSIDE, trees.outside.at(OUTSIDE_HEAD)).finish(),
  }
}

export function sameIn(line: Line, a: State, b: State): boolean {
  if (line === 'project') return sameProject(a.head, b.head)
  return (['base', 'head'] as const).every((side) => same(a[side].entries.get(OUTSIDE), b[side].entries.get(OUTSIDE)))
}

export function eachLine<T>(value: (line: Line) => T): Record<Line, T> {
  return { project: value('project'), outside: value('outside') }
}

/** Returns the topmost keys at which two trees differ. It ignores an index that Git has only refreshed, and tables that hold the same refs. */
export function differingKeys(blobs: Blobs, one: Tree, other: Tree): Key[] {
  const keys = topDifferences(one, other).flatMap((difference) => {
    const { key } = difference
    const stack = isInGit(key) && stackAround(key, [one, other])
    if (stack) return differingInStack(blobs, stack, one, other)
    const indexIn = (tree: Tree): Entry | undefined => joinedIndex(blobs, tree.subtree(parentOf(key)))
    if (isInGit(key) && isSharedIndex(nameOf(key))) return []
    const isRefreshed = isInGit(key) && nameOf(key) === 'index' && sameIndex(blobs, indexIn(one), indexIn(other))
    return isRefreshed || bothDirectories(difference) ? [] : key
  })
  return [...new Set(keys)]
}

/** The key of a reftable whose refs or reflogs differ, and that of its HEAD if that does. */
function differingInStack(blobs: Blobs, stack: Key, one: Tree, other: Tree): Key[] {
  const gitDir = parentOf(stack)
  const [a, b] = [one.subtree(gitDir), other.subtree(gitDir)]
  const refs = changedRefs(readAllRefs(blobs, a), readAllRefs(blobs, b))
  if (refs.includes('HEAD')) return [stack, child(gitDir, 'HEAD')]
  return refs.length > 0 || changedReflogs(blobs, a, b).length > 0 ? [stack] : []
}
