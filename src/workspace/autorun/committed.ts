// A stash, a restore or a checkout on the host writes what Git has. So what apply holds back must not get there through Git.
import { hash } from 'node:crypto'
import { child, isWithin } from '../../model/paths.ts'
import { MiB } from '../../model/units.ts'
import { Draft } from '../../tree/draft.ts'
import { newFile } from '../../tree/git/directory.ts'
import { formatIndex } from '../../tree/git/index-file.ts'
import { positionOf } from '../../tree/git/refs.ts'
import { readIndex, staged } from '../../tree/git/staging.ts'
import { PROJECT } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import { type CommittedFile, newFilesIn } from '../new-in-commits.ts'
import type { Workspace } from '../workspace.ts'
import { withoutAutorun } from './hold.ts'

/** Hooks and settings are small. */
const LARGEST_FILE = MiB

/** For each of `commits` that has any, its new files that are among `held`, or that would be if the work tree had them. */
export async function autorunInCommits(
  workspace: Workspace,
  commits: string[],
  held: Key[],
  env: NodeJS.ProcessEnv,
): Promise<Map<string, Key[]>> {
  const { store, layout, state } = workspace
  const isHeld = ({ key }: CommittedFile): boolean => covers(held, key)
  const found = await newFilesIn(workspace, held.length > 0 ? commits : [], { matches: isHeld })
  const { commit = '' } = positionOf(store, state.head, layout.gitDir)
  if (found.has(commit) || !commits.includes(commit)) return found

  // The checked-out commit may have a version that the workspace has changed or deleted since.
  const draft = new Draft(state.head)
  const matches = async ({ key, id, size, read }: CommittedFile): Promise<boolean> => {
    const entry = state.head.at(key)
    if (size > LARGEST_FILE || entry?.type === 'link' || entry?.type === 'dir') return false
    if (entry?.size === size && blobId(store.read(entry), id.length) === id) return false
    draft.set(key, newFile(store, await read(), entry))
    return true
  }
  const [others] = (await newFilesIn(workspace, [commit], { matches })).values()
  const { heldBack = [] } = others ? await withoutAutorun(workspace, [state.base, draft.finish()], [], env) : {}
  const risky =
    others?.filter((key) =>
      covers(
        heldBack.map((each) => each.key),
        key,
      ),
    ) ?? []
  return risky.length > 0 ? found.set(commit, risky) : found
}

/** `offered`, with an index that stages nothing new among `held`. */
export function withoutStaged({ store, layout, state }: Workspace, offered: Tree, held: Key[]): Tree {
  const key = child(layout.gitDir, 'index')
  const file = offered.at(key)
  const index = held.length > 0 && file?.type === 'file' ? readIndex(store, file) : undefined
  if (!index || file?.type !== 'file') return offered
  const before = readIndex(store, state.base.at(key))?.paths
  const paths = new Map(index.paths)
  let hasChanged = false
  for (const [path, entries] of index.paths) {
    const old = before?.get(path)
    if (staged(old) === staged(entries) || !covers(held, child(PROJECT, path))) continue
    if (old) paths.set(path, old)
    else paths.delete(path)
    hasChanged = true
  }
  const written = hasChanged && store.write(formatIndex({ ...index, paths }))
  return written ? new Draft(offered).set(key, { ...file, stamp: '', ...written }).finish() : offered
}

function covers(held: Key[], key: Key): boolean {
  return held.some((each) => isWithin(key, each))
}

function blobId(bytes: Buffer, length: number): string {
  return hash(length === 40 ? 'sha1' : 'sha256', Buffer.concat([Buffer.from(`blob ${bytes.length}\0`), bytes]))
}
