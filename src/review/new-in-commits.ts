// Finds the refs and files that the workspace's commits would bring into the host's repository.

import { type Git, linesOf, withObjectsOf } from '../git/index.ts'
import { type BytePath, child } from '../model/paths.ts'
import { changedGitDirs, commonDirOf } from '../tree/git/directory.ts'
import { changedRefs, readReflog, readRefs, reflogTarget, STASH } from '../tree/git/refs.ts'
import { PROJECT, pathOf } from '../tree/layout.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

const LISTED = /^\d+ blob (\w+) +(\d+)\t(.*)$/s

export interface CommittedFile {
  key: Key
  size: number
  read(): Promise<Buffer>
}

/** Says which files `newFilesIn` looks for. */
export interface Search {
  /** The directory to search, relative to the project. */
  directory: BytePath
  /** Called for each file whose content no ref of the host has. */
  matches(file: CommittedFile): boolean | Promise<boolean>
}

export interface MovedRef {
  gitDir: Key
  name: string
  /** The object that the ref has moved to. */
  target: string
  /** The objects that the ref brings: its target and, for the stash, each new entry below the top one. */
  brings: string[]
}

/** The refs that have moved in `tree`, in the project's repository and in those nested in it. */
export function movedRefs({ store, state }: Workspace, tree: Tree): MovedRef[] {
  return changedGitDirs(state.base, tree).flatMap(({ key: gitDir }) => {
    const [before, after] = [state.base.subtree(gitDir), tree.subtree(gitDir)]
    const refs = readRefs(store, after)
    const stashesIn = (side: Tree): string[] =>
      readReflog(store, side, STASH).flatMap((line) => reflogTarget(line) ?? [])
    const known = new Set(stashesIn(before))
    // A stash can be slipped in below the top one, which leaves the ref as it was.
    const stashes = stashesIn(after).filter((id) => !known.has(id))
    const names = new Set([...changedRefs(readRefs(store, before), refs), ...(stashes.length > 0 ? [STASH] : [])])
    return [...names].flatMap((name) => {
      const target = refs.get(name)
      if (!target || target.startsWith('ref: ')) return []
      return { gitDir, name, target, brings: [target, ...(name === STASH ? stashes : [])] }
    })
  })
}

/** Calls `use` with a Git that sees the host's refs in `gitDir`, and both the host's and the workspace's objects. */
export function withNewObjects<T>(
  workspace: Workspace,
  gitDir: Key,
  use: (git: Git, scratch: BytePath) => Promise<T>,
): Promise<T> {
  const { store, layout, state, project } = workspace
  const repository = commonDirOf(gitDir)
  const [host, source] = [project.host.subtree(repository), state.head.subtree(repository)]
  const path = pathOf(project.locate(layout), repository)
  return withObjectsOf({ store, env: project.gitEnvironment, gitDir: path, host }, source, use)
}

/** Returns the files in each commit that are new to the host and match `search`. Commits with none are left out. */
export async function newFilesIn(workspace: Workspace, commits: string[], search: Search): Promise<Map<string, Key[]>> {
  const found = new Map<string, Key[]>()
  if (commits.length === 0) return found
  await withNewObjects(workspace, workspace.layout.gitDir, async (git) => {
    // A ref that leads nowhere is refused later, with its own message.
    const run = (...args: string[]): Promise<string> => git(args, { accept: [128] })
    for (const commit of commits) {
      const listing = await run('ls-tree', '-rlz', '--full-tree', commit, '--', search.directory)
      const unshared = ['--objects', '--no-object-names', '--missing=allow-any', commit, '--not', '--all']
      const fresh = new Set(listing ? linesOf(await run('rev-list', ...unshared)) : [])
      for (const line of linesOf(listing, '\0')) {
        const [, id = '', size, path = ''] = LISTED.exec(line) ?? []
        const read = async (): Promise<Buffer> => Buffer.from(await git(['cat-file', 'blob', id]), 'latin1')
        const key = child(PROJECT, path)
        if (fresh.has(id) && (await search.matches({ key, size: Number(size), read })))
          found.set(commit, [...(found.get(commit) ?? []), key])
      }
    }
  })
  return found
}
