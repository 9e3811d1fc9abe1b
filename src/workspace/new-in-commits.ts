// What the workspace's commits would bring into the host's repository, as far as a checkout of them would write it.
import { type BytePath, child } from '../model/paths.ts'
import { linesOf } from '../record/git.ts'
import { withObjectsOf } from '../record/objects.ts'
import { commonDirOf } from '../tree/git/directory.ts'
import { changedRefs, readRefs } from '../tree/git/refs.ts'
import { PROJECT, pathOf } from '../tree/layout.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Workspace } from './workspace.ts'

const LISTED = /^\d+ blob (\w+) +(\d+)\t(.*)$/s

export interface CommittedFile {
  key: Key
  /** The id of its blob. */
  id: string
  size: number
  read(): Promise<Buffer>
}

export interface Search {
  /** Relative to the project. By default all of it. */
  directory?: BytePath
  /** Called for each file whose content no ref of the host has. */
  matches(file: CommittedFile): boolean | Promise<boolean>
}

/** The objects to which the refs of the project's repository have moved in `head`. What a fetch brought is not among them. */
export function movedRefTargets({ store, layout, state }: Workspace, head: Tree): string[] {
  const targets = [...new Set([layout.gitDir, commonDirOf(layout.gitDir)])].flatMap((key) => {
    if (state.base.subtree(key).digest === head.subtree(key).digest) return []
    const refs = readRefs(store, head.subtree(key))
    return changedRefs(readRefs(store, state.base.subtree(key)), refs).flatMap(
      (name) => (!name.startsWith('refs/remotes/') && refs.get(name)) || [],
    )
  })
  return [...new Set(targets)].filter((target) => !target.startsWith('ref: '))
}

/** For each of these commits that has any, the new files in it that match. */
export async function newFilesIn(workspace: Workspace, commits: string[], search: Search): Promise<Map<string, Key[]>> {
  const { store, layout, state, project } = workspace
  const repository = commonDirOf(layout.gitDir)
  const [host, source] = [project.host.subtree(repository), state.head.subtree(repository)]
  const found = new Map<string, Key[]>()
  if (commits.length === 0 || !host.at('objects')) return found
  await withObjectsOf(store, pathOf(layout, repository), host, source, async (git) => {
    // A ref that leads nowhere is refused later, with its own message.
    const run = (...args: string[]): Promise<string> => git(args, { accept: [128] })
    for (const commit of commits) {
      const listing = await run('ls-tree', '-rlz', '--full-tree', commit, '--', search.directory ?? '.')
      const unshared = ['--objects', '--no-object-names', '--missing=allow-any', commit, '--not', '--all']
      const fresh = new Set(listing ? linesOf(await run('rev-list', ...unshared)) : [])
      for (const line of linesOf(listing, '\0')) {
        const [, id = '', size, path = ''] = LISTED.exec(line) ?? []
        const read = async (): Promise<Buffer> => Buffer.from(await git(['cat-file', 'blob', id]), 'latin1')
        const key = child(PROJECT, path)
        if (fresh.has(id) && (await search.matches({ key, id, size: Number(size), read })))
          found.set(commit, [...(found.get(commit) ?? []), key])
      }
    }
  })
  return found
}
