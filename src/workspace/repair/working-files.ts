// How a workspace's working files relate to the store: which plain file shows a key, and whether they can be made again.
import { hasDisk } from '../../engines/native/disk.ts'
import { type BytePath, below, child, innermost } from '../../model/paths.ts'
import type { LowerFile } from '../../store/damage/lower-files.ts'
import { Wanted } from '../../store/damage/wanted.ts'
import { unlessDamaged } from '../../store/packs.ts'
import { withProgress } from '../../store/progress.ts'
import { openLayer } from '../../store/snapshot/layers.ts'
import { compare } from '../../tree/diff.ts'
import { type FileEntry, type Key, same, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../workspace.ts'

export type LowerFileFinder = (key: Key) => LowerFile | undefined

/** Gives a function that finds the file which a native workspace shows at a key until a command writes there. */
export function lowerFileFinder(workspace: Workspace, floor: Tree): LowerFileFinder {
  const { store, settings, image } = workspace
  const roots = (!image && settings.disk?.world.roots) || []
  const layer = openLayer(store, settings.disk?.layer)
  return (key) => {
    const root = innermost(roots, (each) => each.key, key)
    const entry = root && !root.live ? floor.at(key) : undefined
    if (!root || !entry || entry.type === 'dir') return undefined
    const snapshot = layer?.tree.at(key)
    const directory =
      layer && same(snapshot, entry) && snapshot?.mtime === entry.mtime
        ? child(store.path('layers', layer.id), root.key)
        : deltaOf(workspace, roots.indexOf(root))
    return { root: directory, path: below(key, root.key), key, entry }
  }
}

/** The directories that hold what a native workspace has besides its snapshot. */
export function workingDirectories(workspace: Workspace): BytePath[] {
  return (workspace.settings.disk?.world.roots ?? []).flatMap(({ live }, at) => [
    child(workspace.directory, `files/upper-${at}`),
    ...(live ? [] : [deltaOf(workspace, at)]),
  ])
}

/** Whether the store can give back all that the head has besides the snapshot. It reads all of that. */
export async function isRebuildable(workspace: Workspace): Promise<boolean> {
  return (await damagedFiles(workspace))?.length === 0
}

/** Call before working files are dropped. Where they hold the only good copy of a file of the head, it stores that again. */
export async function salvage(workspace: Workspace): Promise<void> {
  const { store, settings, image, directory } = workspace
  if (!settings.disk || image || !hasDisk(directory)) return
  const wanted = new Wanted(store)
  for (const [key, file] of (await damagedFiles(workspace)) ?? []) wanted.add(file, key)
  if (wanted.isEmpty) return
  for (const each of workingDirectories(workspace)) await wanted.searchBelow(each)
}

/** Undefined if a directory of the head cannot be read. */
async function damagedFiles({ store, settings, state }: Workspace): Promise<[Key, FileEntry][] | undefined> {
  const files: [Key, FileEntry][] = []
  const isListed = unlessDamaged(() => {
    // The head is read afresh, since the one in memory says nothing of the store.
    compare(
      openLayer(store, settings.disk?.layer ?? settings.layer)?.tree ?? Tree.empty,
      store.tree(state.head.id),
      ({ key, after }) => {
        if (after?.type === 'file') files.push([key, after])
        return after?.type === 'dir'
      },
    )
    return true
  })
  if (!isListed) return undefined
  return withProgress('checking', files.length, async (advance) => {
    const damaged: typeof files = []
    for (const [key, file] of files) {
      if (store.isDamaged(file)) damaged.push([key, file])
      await advance()
    }
    return damaged
  })
}

/** It ends in a dot, because the delta's own name is a symbolic link. */
function deltaOf({ directory }: Workspace, at: number): BytePath {
  return child(directory, `files/delta-${at}/.`)
}
