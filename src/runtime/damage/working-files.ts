// How a workspace's working files relate to the store: which plain file shows a key, and whether they can be made again.
import { hasDisk } from '../../engines/index.ts'
import { type BytePath, below, child, innermost } from '../../model/paths.ts'
import { type LowerFile, openLayer, type Store, unlessDamaged, Wanted, withProgress } from '../../store/index.ts'
import { compare } from '../../tree/diff.ts'
import type { Planned } from '../../tree/edits.ts'
import { keyOf } from '../../tree/layout.ts'
import { type FileEntry, type Key, same, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

type KeyedFile = [Key, FileEntry]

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

/**
 * Call before working files are dropped. Where they hold the only good copy of a file of the head, it stores that again.
 * It gives false if a directory of the head is damaged, because it then cannot tell which files to look for.
 */
export async function salvage(workspace: Workspace): Promise<boolean> {
  if (!hasPlainFiles(workspace)) return true
  const damaged = await damagedFiles(workspace)
  await storeAgain(workspace, damaged ?? [])
  return damaged !== undefined
}

/** Call before the edits of `plan` are made to working files that show `showing`. It salvages the files that they replace. */
export async function salvageReplaced(workspace: Workspace, showing: Tree, plan: Planned[]): Promise<void> {
  const { store, layout } = workspace
  if (!hasPlainFiles(workspace)) return
  const replaced = plan.flatMap(({ op, path }): KeyedFile[] => {
    const key = keyOf(layout, path)
    const entry = op === 'settle' ? undefined : showing.at(key)
    // A file that the snapshot lends stays in the snapshot, so it need not be read.
    const isAtRisk =
      entry?.type === 'file' && (store.chunkIds(entry) || store.externalContents.of(entry.content).length === 0)
    return isAtRisk ? [[key, entry]] : []
  })
  await storeAgain(workspace, await damagedAmong(store, replaced))
}

/** Whether the workspace has working files that the daemon can read by itself, which a guest's disk is not. */
function hasPlainFiles({ settings, image, directory }: Workspace): boolean {
  return settings.disk !== undefined && !image && hasDisk(directory)
}

async function storeAgain(workspace: Workspace, damaged: KeyedFile[]): Promise<void> {
  if (damaged.length === 0) return
  const wanted = new Wanted(workspace.store)
  for (const [key, file] of damaged) wanted.add(file, key)
  for (const each of workingDirectories(workspace)) await wanted.searchBelow(each)
}

/** Lists the damaged files among those that the head adds to the snapshot. It gives undefined if a directory cannot be read. */
export async function damagedFiles({ store, settings, state }: Workspace): Promise<KeyedFile[] | undefined> {
  const files: KeyedFile[] = []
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
  return isListed ? damagedAmong(store, files) : undefined
}

function damagedAmong(store: Store, files: KeyedFile[]): Promise<KeyedFile[]> {
  return withProgress('checking', files.length, async (advance) => {
    const damaged: KeyedFile[] = []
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
