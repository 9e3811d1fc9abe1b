// Prepares a project's repository for export to another machine: self-contained, and without logins.

import { child } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { Draft } from '../draft.ts'
import { GIT, type Layout, PROJECT } from '../layout.ts'
import { directory, Tree } from '../tree.ts'
import { withoutLogins } from './config.ts'
import { copyRefs, withRefStorage } from './copy-refs.ts'
import { commonDirOf, newFile, readText } from './directory.ts'
import { usesReftable } from './reftable/stack.ts'

const OWN_GIT = child(PROJECT, '.git')

/** Moves the repository of a linked worktree or a submodule, which lies elsewhere, into the project's own `.git`. */
export function withOwnRepository(blobs: Blobs, { gitDir }: Layout, tree: Tree): Tree {
  const common = tree.at(commonDirOf(gitDir))
  if (!tree.at(GIT)) return tree
  const root = new Draft(tree).set(GIT, undefined)
  if (common?.type !== 'dir') return root.finish()
  const own = new Draft(common.tree).set('worktrees', undefined)
  const shared = [...tree.subtree(gitDir).entries.keys()].filter((name) => name.startsWith('sharedindex.'))
  for (const name of ['index', ...shared]) own.set(name, tree.at(child(gitDir, name)))
  const config = common.tree.at('config')
  const settings = readText(blobs, config).replace(/^\s*(worktree|bare|refstorage)\s*=.*\n?/gim, '')
  if (config) own.set('config', { ...newFile(blobs, Buffer.from(settings, 'latin1'), config), mtime: config.mtime })
  const repository = copyRefs(blobs, withRefFiles(blobs, own.finish()), tree.subtree(gitDir), (name) => name === 'HEAD')
  return root.set(OWN_GIT, directory(repository, common)).finish()
}

/** Turns a reftable into files, which the Git of any machine can read. */
function withRefFiles(blobs: Blobs, gitDir: Tree): Tree {
  if (!usesReftable(gitDir)) return gitDir
  const empty = new Draft(Tree.empty).set('refs', directory(Tree.empty)).finish()
  return copyRefs(blobs, withRefStorage(blobs, gitDir, empty), gitDir)
}

/** Removes the logins from the project's Git config. Returns `tree` itself if there are none. */
export function withoutGitLogins(blobs: Blobs, tree: Tree): Tree {
  const key = child(OWN_GIT, 'config')
  const config = tree.at(key)
  const text = readText(blobs, config)
  if (!config || withoutLogins(text) === text) return tree
  const cleaned = newFile(blobs, Buffer.from(withoutLogins(text), 'latin1'), config)
  return new Draft(tree).set(key, { ...cleaned, mtime: config.mtime }).finish()
}
