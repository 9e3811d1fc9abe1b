// Finds the work tree that belongs to a Git directory, and the Git directory that a `.git` file leads to.
import { posix } from 'node:path'
import { type BytePath, child, isWithin, nameOf, parentOf } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { keyOf, type Layout, PROJECT, pathOf } from '../layout.ts'
import type { Key, Tree } from '../tree.ts'
import { parseConfig } from './config.ts'
import { commonDirOf, isGitDir, readText } from './directory.ts'

/** Where a repository's files are checked out. For a linked worktree, this is the repository's main work tree. */
export function workTreeOf(blobs: Blobs, layout: Layout, root: Tree, gitDir: Key): Key {
  const repository = commonDirOf(gitDir)
  if (repository === commonDirOf(layout.gitDir)) return PROJECT
  if (nameOf(repository) === '.git') return parentOf(repository)
  const setting = parseConfig(readText(blobs, root.at(child(repository, 'config')))).findLast(
    ({ section, name }) => section === '[core]' && name === 'worktree',
  )
  const configured = setting && keyOf(layout, posix.resolve(pathOf(layout, repository), setting.value))
  if (configured && isWithin(configured, PROJECT) && !/\/\.git(\/|$)/.test(configured)) return configured
  // A submodule that is not checked out has no `core.worktree`. Git names a submodule after its path.
  let parent = parentOf(repository)
  while (parent !== '' && !isGitDir(parent, root.subtree(parent))) parent = parentOf(parent)
  if (parent === '') return PROJECT
  return child(workTreeOf(blobs, layout, root, parent), repository.slice(`${parent}/modules/`.length))
}

/** The Git directory that the `.git` file at `key` names, as a submodule's or a linked worktree's does. */
export function gitDirNamedBy(blobs: Blobs, layout: Layout, root: Tree, key: Key): Key | undefined {
  const target = /^gitdir: (.+)\n?$/.exec(readText(blobs, root.at(key)))?.[1]
  return target && keyOf(layout, posix.resolve(pathOf(layout, parentOf(key)), target))
}

/** The work tree of a linked worktree's Git directory. Undefined for any other Git directory. */
export function linkedWorkTree(blobs: Blobs, layout: Layout, root: Tree, gitDir: Key): Key | undefined {
  const target = gitDir === commonDirOf(gitDir) ? '' : readText(blobs, root.at(child(gitDir, 'gitdir'))).trim()
  return target ? keyOf(layout, posix.dirname(posix.resolve(pathOf(layout, gitDir), target))) : undefined
}

/** The work tree that goes with a Git directory's own HEAD and index. */
export function checkoutOf(blobs: Blobs, layout: Layout, root: Tree, gitDir: Key): Key {
  if (gitDir === layout.gitDir) return PROJECT
  return linkedWorkTree(blobs, layout, root, gitDir) ?? workTreeOf(blobs, layout, root, gitDir)
}

/** The path of the work tree that goes with a Git directory, also if it lies outside the project. */
export function workTreePath(blobs: Blobs, layout: Layout, root: Tree, gitDir: Key): BytePath {
  const linked = linkedWorkTree(blobs, layout, root, gitDir)
  return linked ? pathOf(layout, linked) : posix.dirname(pathOf(layout, gitDir))
}

/** Returns a function that finds the Git directory of the innermost checkout around a key of the project. */
export function checkoutFinder(blobs: Blobs, layout: Layout, root: Tree): (key: Key) => Key | undefined {
  const known = new Map<Key, Key | undefined>([[PROJECT, layout.gitDir]])
  const around = (key: Key): Key | undefined => {
    const directory = parentOf(key)
    if (!known.has(directory) && isWithin(directory, PROJECT)) {
      const dotGit = child(directory, '.git')
      known.set(directory, root.at(dotGit) ? (gitDirNamedBy(blobs, layout, root, dotGit) ?? dotGit) : around(directory))
    }
    return known.get(directory)
  }
  return around
}
