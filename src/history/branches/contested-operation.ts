// The host and the workspace can both go on from one stopped rebase or merge. The two results cannot be merged: their
// base is half of that operation, so a side that gave it up would seem to have reverted the files that it brought.
import { shown } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, type Hint, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { child } from '../../model/paths.ts'
import { graft } from '../../tree/draft.ts'
import { isOwnCheckout } from '../../tree/git/checkouts.ts'
import { changedGitDirs, commonDirOf } from '../../tree/git/directory.ts'
import { isOperationState, operationInProgress, stoppedAlike } from '../../tree/git/operations.ts'
import { positionOf, ROOT_REFS, readAllRefs, readRefs, samePosition } from '../../tree/git/refs.ts'
import { readIndex, staged } from '../../tree/git/staging.ts'
import { checkoutOf } from '../../tree/git/work-trees.ts'
import { each } from '../../tree/merge-types.ts'
import { type Key, namesIn, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { type Sides, withRefIn } from './sides.ts'

/** Says which operation the two sides took different ways, and how to choose one. Undefined if there is none. */
export function contestedOperation(workspace: Workspace, sides: Sides): { why: string; hint: Hint } | undefined {
  const [gitDir] = contestedIn(workspace, sides)
  if (!gitDir) return undefined
  const { store, layout, subject } = workspace
  const operation = operationInProgress(store, sides.base.subtree(gitDir))
  const where = gitDir === layout.gitDir ? '' : ` in ${shown(layout, gitDir)}`
  return {
    why: `both the host and the workspace went on from the stopped ${operation}${where}, in different ways`,
    hint: prose`take the workspace's result with ${cliIn(subject)`apply --force`}, or drop all its work with ${cliIn(subject)`discard`}`,
  }
}

export function checkNoContestedOperation(workspace: Workspace, verb: string, sides: Sides): void {
  const contested = contestedOperation(workspace, sides)
  if (contested)
    throw new PawlError('refused', prose`cannot ${verb}: ${contested.why}.${NOTHING_CHANGED}`, { hint: contested.hint })
}

/**
 * Returns the sides with a base from which the workspace's result wins. That base has the host's checkout: its HEAD, its
 * index, and each file for which the three sides do not stage the same. Other files merge as usual.
 */
export function overridingOperations(workspace: Workspace, sides: Sides): Sides {
  const { store, layout } = workspace
  let { base } = sides
  for (const gitDir of contestedIn(workspace, sides)) {
    const indexes = Object.values(each(sides, (tree) => readIndex(store, tree.at(child(gitDir, 'index')))?.paths))
    const top = checkoutOf(store, layout, sides.base, gitDir)
    const files = [...new Set(indexes.flatMap((paths) => [...(paths?.keys() ?? [])]))]
      .filter((path) => new Set(indexes.map((paths) => staged(paths?.get(path)))).size > 1)
      .map((path) => child(top, path))
      // A submodule is a checkout of its own.
      .filter((key) => !sides.theirs.at(child(key, '.git')))
    const state = namesIn(sides.base.subtree(gitDir)).filter(isOperationState)
    base = graft(base, sides.theirs, [...files, ...['index', ...state].map((name) => child(gitDir, name))])
    const refs = readAllRefs(store, sides.theirs.subtree(gitDir))
    for (const name of ['HEAD', ...ROOT_REFS.filter(isOperationState)])
      base = withRefIn(workspace, base, gitDir, name, refs.get(name))
    base = withHostBranch(workspace, { ...sides, base }, gitDir)
  }
  return { ...sides, base }
}

function withHostBranch(workspace: Workspace, { base, ours, theirs }: Sides, gitDir: Key): Tree {
  const { store } = workspace
  const [{ branch }, key] = [positionOf(store, ours, gitDir), commonDirOf(gitDir)]
  return branch ? withRefIn(workspace, base, key, branch, readRefs(store, theirs.subtree(key)).get(branch)) : base
}

function contestedIn({ store, layout }: Workspace, sides: Sides): Key[] {
  return changedGitDirs(sides.base, sides.theirs).flatMap(({ key }) => {
    const { base, ours, theirs } = each(sides, (tree) => tree.subtree(key))
    if (!isOwnCheckout(layout, key) || !operationInProgress(store, base)) return []
    if (stoppedAlike(store, base, ours) || stoppedAlike(store, base, theirs)) return []
    const positions = each(sides, (tree) => positionOf(store, tree, key))
    return stoppedAlike(store, ours, theirs) && samePosition(positions.ours, positions.theirs) ? [] : key
  })
}
