// Finding Git directories in a tree, and reading and writing their small files.
import { nowNs } from '../../model/metadata.ts'
import { child, parentOf } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { compare, type Difference } from '../diff.ts'
import { Draft } from '../draft.ts'
import { GIT, isOutside } from '../layout.ts'
import { directory, type Entry, type FileEntry, type Key, type Tree, treeOf } from '../tree.ts'

const IN_GIT = new RegExp(`^${GIT}(/|$)|/\\.git/`)

/**
 * Whether a key lies inside a Git directory. A `.git` file, as in a submodule, does not. Outside the project
 * only the touched part of a repository is known, so there its files are just files.
 */
export function isInGit(key: Key): boolean {
  return IN_GIT.test(key) && !isOutside(key)
}

/** Whether `tree` is the Git directory of a repository, of a submodule, or of a linked worktree. */
export function isGitDir(key: Key, tree: Tree): boolean {
  const { entries } = tree
  return isInGit(`${key}/`) && entries.has('HEAD') && (entries.has('objects') || entries.has('commondir'))
}

/** The directory that holds the refs and objects of a Git directory. */
export function commonDirOf(gitDir: Key): Key {
  return /\/worktrees\/[^/]+$/.test(gitDir) ? parentOf(parentOf(gitDir)) : gitDir
}

/** The subdirectories of a Git directory that hold other Git directories. */
export const NESTING = ['modules', 'worktrees']

/** The Git directories that differ between two trees, nested ones too. */
export function changedGitDirs(before: Tree, after: Tree, at: Key = ''): Difference[] {
  const found: Difference[] = []
  const visit = (difference: Difference): boolean => {
    const [old, fresh] = [treeOf(difference.before), treeOf(difference.after)]
    if (!isGitDir(difference.key, old) && !isGitDir(difference.key, fresh)) return true
    found.push(difference)
    for (const name of NESTING) compare(old.subtree(name), fresh.subtree(name), visit, child(difference.key, name))
    return false
  }
  compare(before, after, visit, at)
  return found
}

/** Whether `name` is a temporary file of Git's, which means nothing to another copy of the repository. */
export function isScratch(name: Key): boolean {
  return /^((ORIG|FETCH|REBASE)_HEAD|AUTO_MERGE|MERGE_RR|\w+_(EDIT)?MSG|gc\.(log|pid)|info\/refs|rr-cache\/.*|.*\.lock)$/.test(
    name,
  )
}

/** Returns `root` with its Git directory at `key` changed by `edit`. */
export function editGitDir(root: Tree, key: Key, edit: (gitDir: Tree) => Tree): Tree {
  const entry = root.at(key)
  if (entry?.type !== 'dir') return root
  const edited = edit(entry.tree)
  return edited === entry.tree ? root : new Draft(root).set(key, directory(edited, entry)).finish()
}

/** The commits at which a shallow repository's history ends. Lines that Git would refuse are left out. */
export function shallowEnds(blobs: Blobs, gitDir: Tree): string[] {
  return readText(blobs, gitDir.at('shallow')).match(/^([0-9a-f]{40}|[0-9a-f]{64})$/gm) ?? []
}

export function readText(blobs: Blobs, entry: Entry | undefined): string {
  return entry?.type === 'file' ? blobs.read(entry).toString('latin1') : ''
}

export function newFile(blobs: Blobs, data: string | Buffer, like?: Entry): FileEntry {
  const bytes = typeof data === 'string' ? Buffer.from(data, 'latin1') : data
  const mode = like?.type === 'file' ? like.mode : 0o644
  return { type: 'file', mode, owner: like?.owner, mtime: nowNs(), stamp: '', ...blobs.write(bytes) }
}
