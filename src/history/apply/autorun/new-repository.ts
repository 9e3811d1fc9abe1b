// Judges a repository that the host does not have yet by the files at HEAD, at its branches and in its stashes. Its older
// commits, tags and remote-tracking refs are like those of any clone: Git writes them out only if a person picks one.
import { type Git, linesOf } from '../../../git/index.ts'
import { PawlError } from '../../../model/errors.ts'
import { child } from '../../../model/paths.ts'
import { type MovedRef, withNewObjects } from '../../../review/index.ts'
import { commonDirOf } from '../../../tree/git/directory.ts'
import { positionOf, readRefs, STASH } from '../../../tree/git/refs.ts'
import type { Key } from '../../../tree/tree.ts'
import { DELETED, heldKeys, lines, type Repository, type RiskyCommit, topOf, type Version } from './committed.ts'

const LISTED = /^(\d+) \w+ (\w+)\t(.*)$/s
/** A stash keeps the index in its second parent, and untracked files in its third. */
const [STAGED, UNTRACKED] = ['^2', '^3']

export function isNew({ workspace, gitDir }: Pick<Repository, 'workspace' | 'gitDir'>): boolean {
  return !workspace.project.host.at(child(commonDirOf(gitDir), 'objects'))
}

/** Whether Git failed in a new repository. A clone may lack objects, as one made with `--filter=tree:0` does. */
export function isUnreadable(repository: Repository, error: unknown): error is PawlError {
  return error instanceof PawlError && error.code === 'refused' && isNew(repository)
}

/** Finds the `refs` of a new repository that would write out a file that apply holds back. */
export async function riskyCheckouts(repository: Repository, refs: MovedRef[]): Promise<Map<MovedRef, RiskyCommit>> {
  const { workspace, gitDir, offered } = repository
  const found = new Map<MovedRef, RiskyCommit>()
  const local = localRefs(repository)
  const revisions = refs
    .filter(({ name }) => local.has(name))
    .flatMap((ref) => {
      const parts = ref.name === STASH ? ['', STAGED, UNTRACKED] : ['']
      return ref.brings.flatMap((tip) => parts.map((part) => ({ ref, tip, part })))
    })
  if (revisions.length === 0) return found
  await withNewObjects(workspace, gitDir, async (git) => {
    const head = positionOf(workspace.store, offered, gitDir).commit ?? 'HEAD'
    const input = lines([head, ...revisions.map(({ tip, part }) => tip + part)].map((name) => `${name}^{commit}`))
    const peeled = linesOf(await git(['cat-file', '--batch-check=%(objectname)'], { input }))
    const [current, ...commits] = peeled.map((line) => (/^[0-9a-f]+$/.test(line) ? line : undefined))
    const top = topOf(repository)
    const checkedOut = current ? await filesIn(git, top, current) : []
    const written = new Map<string, Version[]>()
    for (const [at, commit] of commits.entries()) {
      if (!commit) continue
      const files = commit === current ? checkedOut : await filesIn(git, top, commit)
      const kept = new Set(files.map(({ key }) => key))
      // A switch also deletes the files that only HEAD has, and one of them may hold a prohibition.
      const gone = revisions[at]?.part === UNTRACKED ? [] : checkedOut.filter(({ key }) => !kept.has(key))
      if (gone.length > 0 || !written.has(commit))
        written.set(commit, [...files, ...gone.map(({ key }) => ({ key, mode: DELETED, id: '' }))])
    }
    const held = await heldKeys(repository, git, written)
    for (const [at, { ref }] of revisions.entries()) {
      const commit = commits[at] ?? ''
      const keys = held.get(commit) ?? []
      if (keys.length > 0 && !found.has(ref)) found.set(ref, { commit, keys })
    }
  })
  return found
}

/** The names of HEAD, the branches and the stash, and of any other ref that one of them points to. */
function localRefs({ workspace, gitDir, offered }: Repository): Set<string> {
  const common = offered.subtree(gitDir)
  const worktrees = [...common.subtree('worktrees').entries.keys()].map((name) =>
    common.subtree(child('worktrees', name)),
  )
  const all = [common, ...worktrees].flatMap((each) => [...readRefs(workspace.store, each)])
  const reached = new Set([
    'HEAD',
    STASH,
    ...all.map(([name]) => name).filter((name) => name.startsWith('refs/heads/')),
  ])
  const symbolic = all.filter(([, value]) => value.startsWith('ref: '))
  // A set's iterator also visits what the loop adds, so this follows whole chains.
  for (const from of reached)
    for (const [name, value] of symbolic) if (name === from) reached.add(value.slice('ref: '.length))
  return reached
}

async function filesIn(git: Git, top: Key, commit: string): Promise<Version[]> {
  return linesOf(await git(['ls-tree', '-rz', '--full-tree', commit]), '\0').map((line) => {
    const [, mode = '', id = '', path = ''] = LISTED.exec(line) ?? []
    return { key: child(top, path), mode: Number.parseInt(mode, 8), id }
  })
}
