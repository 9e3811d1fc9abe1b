// The three versions of the project's repository in a sync or an apply: the base's, the workspace's and the host's.
import { type Histories, withHistories } from '../../git/index.ts'
import { child, readable } from '../../model/paths.ts'
import { graft } from '../../tree/draft.ts'
import { commonDirOf, editGitDir } from '../../tree/git/directory.ts'
import { operationInProgress } from '../../tree/git/operations.ts'
import { type Position, positionOf, type Refs, readAllRefs, readRefs, writeRefs } from '../../tree/git/refs.ts'
import { readIndex } from '../../tree/git/staging.ts'
import { pathOf } from '../../tree/layout.ts'
import { each, type Three } from '../../tree/merge-types.ts'
import { takeChanges } from '../../tree/partial.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** `ours` is the workspace, and `theirs` the host. */
export type Sides = Three<Tree>

export const HEADS = 'refs/heads/'
const MOST_REMEMBERED = 100
const forkPoints = new Map<string, string | undefined>()

export function sidesOf({ state }: Workspace, host: Tree): Sides {
  return { base: state.base, ours: state.head, theirs: host }
}

export function positionsOf({ store, layout }: Workspace, sides: Sides): Three<Position> {
  return each(sides, (tree) => positionOf(store, tree, layout.gitDir))
}

export function repositoryIn({ layout }: Workspace, tree: Tree): Tree {
  return tree.subtree(commonDirOf(layout.gitDir))
}

export function refsIn(workspace: Workspace, tree: Tree): Refs {
  return readRefs(workspace.store, repositoryIn(workspace, tree))
}

export function shortName(branch: string): string {
  return readable(branch.slice(HEADS.length))
}

/**
 * Whether pawl can move branches and checkouts here. It cannot write a split index or a sparse index, and
 * leaves alone a repository that has no commit yet, or is halfway through a rebase or merge.
 */
export function canMoveBranches(workspace: Workspace, trees: Tree[]): boolean {
  const { store, layout } = workspace
  return trees.every(
    (tree) =>
      !operationInProgress(store, tree.subtree(layout.gitDir)) &&
      positionOf(store, tree, layout.gitDir).commit !== undefined &&
      readIndex(store, tree.at(child(layout.gitDir, 'index')))?.sparse === false,
  )
}

export function withRef(workspace: Workspace, tree: Tree, name: string, value: string | undefined): Tree {
  return withRefIn(workspace, tree, commonDirOf(workspace.layout.gitDir), name, value)
}

export function withRefIn(
  { store }: Workspace,
  tree: Tree,
  gitDir: Key,
  name: string,
  value: string | undefined,
): Tree {
  if (readAllRefs(store, tree.subtree(gitDir)).get(name) === value) return tree
  return editGitDir(tree, gitDir, (own) => writeRefs(store, own, { refs: new Map([[name, value]]) }))
}

/** Points HEAD, and its branch if it has one, at a commit. The index and the files stay. */
export function withPosition(workspace: Workspace, tree: Tree, { branch, commit }: Position): Tree {
  const moved = withRefIn(workspace, tree, workspace.layout.gitDir, 'HEAD', branch ? `ref: ${branch}` : commit)
  return branch ? withRef(workspace, moved, branch, commit) : moved
}

/** Lets Git work on `commits`, which the host or the workspace has. */
export function withCommits<T>(
  workspace: Workspace,
  { ours, theirs }: Pick<Sides, 'ours' | 'theirs'>,
  commits: (string | undefined)[],
  use: (histories: Histories) => Promise<T>,
): Promise<T> {
  const { store, layout, project } = workspace
  const request = {
    store,
    gitDir: pathOf(project.locate(layout), commonDirOf(layout.gitDir)),
    host: repositoryIn(workspace, theirs),
    source: repositoryIn(workspace, ours),
    commits: commits.flatMap((id) => id ?? []),
  }
  return withHistories(request, use)
}

/**
 * The latest commit in the history of `tip` that the host has, or once had. The workspace's own commits come after it,
 * also when the host has since amended or rebased.
 */
export async function forkPoint(
  workspace: Workspace,
  sides: Sides,
  tip: string,
  known: (string | undefined)[],
): Promise<string | undefined> {
  const others = [...new Set(known.flatMap((id) => id ?? []))]
  if (others.includes(tip)) return tip
  const key = [workspace.id, tip, ...others].join()
  if (!forkPoints.has(key)) {
    const found = await withCommits(workspace, sides, [tip, ...others], (git) => git.forkPoint(tip, others))
    if (forkPoints.size >= MOST_REMEMBERED) forkPoints.clear()
    forkPoints.set(key, found)
  }
  return forkPoints.get(key)
}

/** Returns `tree` with the objects of `other` too. */
export function withObjectsFrom({ layout }: Workspace, tree: Tree, other: Tree): Tree {
  const objects = child(commonDirOf(layout.gitDir), 'objects')
  return takeChanges(tree, graft(tree, other, [objects]), (key) => !tree.at(key))
}
