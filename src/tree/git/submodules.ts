// Finds the repositories that a submodule pointer could be checked out from, and the pointers that could lead into one.
import { child, parentOf } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import type { Layout } from '../layout.ts'
import { type Key, Tree } from '../tree.ts'
import { changedGitDirs, commonDirOf, isGitDir, NESTING } from './directory.ts'
import { GITLINK, STAT } from './index-file.ts'
import { readIndex } from './staging.ts'
import { gitDirNamedBy } from './work-trees.ts'

/**
 * The repositories from which Git could fill the submodules of `gitDir` at `workTrees`. That includes all those that
 * `gitDir` stores, because `.gitmodules` chooses among them and can change at any time.
 */
export function submoduleRepositories(blobs: Blobs, layout: Layout, root: Tree, gitDir: Key, workTrees: Key[]): Key[] {
  const common = commonDirOf(gitDir)
  const stored = NESTING.map((name) => child(common, name))
    .flatMap((key) => changedGitDirs(Tree.empty, root.subtree(key), key))
    .map(({ key }) => commonDirOf(key))
  const checkedOut = workTrees.flatMap((key) => gitDirOf(blobs, layout, root, key) ?? [])
  return [...stored.filter((key) => key !== common), ...checkedOut.map(commonDirOf)]
}

/** The commits that submodules point to in the indexes of the repositories around `gitDir`. */
export function pointersAround(blobs: Blobs, layout: Layout, root: Tree, gitDir: Key): string[] {
  const around = new Set([layout.gitDir])
  for (let at = parentOf(gitDir); at !== ''; at = parentOf(at)) {
    const found = isGitDir(at, root.subtree(at)) ? at : gitDirOf(blobs, layout, root, at)
    if (found) around.add(found)
  }
  return [...around]
    .flatMap((key) => [...(readIndex(blobs, root.at(child(key, 'index')))?.paths.values() ?? [])].flat())
    .flatMap(({ id, stat }) => (stat.readUInt32BE(STAT.mode) === GITLINK ? id : []))
}

function gitDirOf(blobs: Blobs, layout: Layout, root: Tree, workTree: Key): Key | undefined {
  const key = child(workTree, '.git')
  const gitDir = gitDirNamedBy(blobs, layout, root, key) ?? key
  return isGitDir(gitDir, root.subtree(gitDir)) ? gitDir : undefined
}
