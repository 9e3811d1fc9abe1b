// Prepares a project's repository for export to another machine: self-contained, and without logins.

import { child } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { Draft } from '../draft.ts'
import { GIT, type Layout, PROJECT } from '../layout.ts'
import { directory, Tree } from '../tree.ts'
import { withoutLogins } from './config.ts'
import { commonDirOf, newFile, readText } from './directory.ts'
import { readRefs, writeRefs } from './refs.ts'
import { usesReftable } from './reftable.ts'

const OWN_GIT = child(PROJECT, '.git')
/** The files that belong to one worktree, and not to the repository that all worktrees share. */
const OF_A_WORKTREE = ['HEAD', 'index', 'logs/HEAD']

/** Moves the repository of a linked worktree or a submodule, which lies elsewhere, into the project's own `.git`. */
export function withOwnRepository(blobs: Blobs, { gitDir }: Layout, tree: Tree): Tree {
  const common = tree.at(commonDirOf(gitDir))
  if (!tree.at(GIT)) return tree
  const root = new Draft(tree).set(GIT, undefined)
  if (common?.type !== 'dir') return root.finish()
  const own = new Draft(common.tree).set('worktrees', undefined)
  const shared = [...tree.subtree(gitDir).entries.keys()].filter((name) => name.startsWith('sharedindex.'))
  for (const name of [...OF_A_WORKTREE, ...shared]) own.set(name, tree.at(child(gitDir, name)))
  const config = common.tree.at('config')
  const settings = readText(blobs, config).replace(/^\s*(worktree|bare|refstorage)\s*=.*\n?/gim, '')
  if (config) own.set('config', { ...newFile(blobs, Buffer.from(settings, 'latin1'), config), mtime: config.mtime })
  if (!usesReftable(common.tree)) return root.set(OWN_GIT, directory(own.finish(), common)).finish()
  // A worktree's HEAD is in a separate reftable that cannot be joined to the shared one, so write loose refs instead.
  const refs = new Map([common.tree, tree.subtree(gitDir)].flatMap((each) => [...readRefs(blobs, each)]))
  const loose = own.set('reftable', undefined).set('refs', directory(Tree.empty)).finish()
  return root.set(OWN_GIT, directory(writeRefs(blobs, loose, refs), common)).finish()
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
