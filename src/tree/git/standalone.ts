// A project's repository as it goes to another machine.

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
/** What a worktree has for itself, beside the repository that it shares. */
const OF_A_WORKTREE = ['HEAD', 'index', 'logs/HEAD']

/** A linked worktree or a submodule has its repository elsewhere. */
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
  // A worktree's HEAD lies in tables of its own, which cannot be joined to the shared ones. So the refs go as files.
  const refs = new Map([common.tree, tree.subtree(gitDir)].flatMap((each) => [...readRefs(blobs, each)]))
  const loose = own.set('reftable', undefined).set('refs', directory(Tree.empty)).finish()
  return root.set(OWN_GIT, directory(writeRefs(blobs, loose, refs), common)).finish()
}

/** Gives the same tree if its config has none. */
export function withoutGitLogins(blobs: Blobs, tree: Tree): Tree {
  const key = child(OWN_GIT, 'config')
  const config = tree.at(key)
  const text = readText(blobs, config)
  if (!config || withoutLogins(text) === text) return tree
  const cleaned = newFile(blobs, Buffer.from(withoutLogins(text), 'latin1'), config)
  return new Draft(tree).set(key, { ...cleaned, mtime: config.mtime }).finish()
}
