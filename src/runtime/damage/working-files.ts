// Finds the file on disk behind a key, checks that the store can rebuild the working files, and repairs it from them.
import { hasDisk } from '../../engines/index.ts'
import { type BytePath, below, child, innermost } from '../../model/paths.ts'
import { damagedAmong, type LowerFile, openLayer, unlessDamaged, Wanted } from '../../store/index.ts'
import { compare } from '../../tree/diff.ts'
import type { Planned } from '../../tree/edits.ts'
import { keyOf } from '../../tree/layout.ts'
import { type FileEntry, type Key, same, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

type KeyedFile = [Key, FileEntry]

export type LowerFileFinder = (key: Key) => LowerFile | undefined

/**
 * Returns a function that finds the lower-layer file that a native workspace shows at a key until a command writes
 * there.
 */
export function lowerFileFinder(workspace: Workspace, lowerTree: Tree): LowerFileFinder {
  const { store, workingState, engine } = workspace
  const roots = (engine.hasPlainFiles && workingState.disk?.world.roots) || []
  const layer = openLayer(store, workingState.disk?.layer)
  return (key) => {
    const root = innermost(roots, (each) => each.key, key)
    const entry = root && !root.live ? lowerTree.at(key) : undefined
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
  return (workspace.workingState.disk?.world.roots ?? []).flatMap(({ live }, at) => [
    child(workspace.directory, `files/upper-${at}`),
    ...(live ? [] : [deltaOf(workspace, at)]),
  ])
}

/** Whether the store has an intact copy of every file that the head adds to the snapshot. It reads them all. */
export async function isRebuildable(workspace: Workspace): Promise<boolean> {
  return (await damagedFiles(workspace))?.length === 0
}

/**
 * Repairs the store from the working files, where they hold the only good copy of a file of the head. Call before they
 * are dropped. Returns false if a directory of the head is damaged, because it then cannot tell which files to look
 * for.
 */
export async function salvage(workspace: Workspace): Promise<boolean> {
  if (!hasPlainFiles(workspace)) return true
  const damaged = await damagedFiles(workspace)
  await storeAgain(workspace, damaged ?? [])
  return damaged !== undefined
}

/**
 * As `salvage`, for the files that `plan` replaces. Call before making its edits to working files that show `showing`.
 */
export async function salvageReplaced(workspace: Workspace, showing: Tree, plan: Planned[]): Promise<void> {
  const { store, layout } = workspace
  if (!hasPlainFiles(workspace)) return
  const replaced = plan.flatMap(({ op, path }): KeyedFile[] => {
    const key = keyOf(layout, path)
    const entry = op === 'settle' ? undefined : showing.at(key)
    // A file whose content is kept in the snapshot survives the edit, so it need not be read.
    const isAtRisk =
      entry?.type === 'file' &&
      (store.storedChunks(entry) || store.externalContents.copiesOf(entry.content).length === 0)
    return isAtRisk ? [[key, entry]] : []
  })
  await storeAgain(workspace, await damagedAmong(store, replaced, ([, file]) => file))
}

/** Whether the workspace has working files that the daemon can read directly. It cannot read a guest's disk. */
function hasPlainFiles({ workingState, engine, directory }: Workspace): boolean {
  return workingState.disk !== undefined && engine.hasPlainFiles && hasDisk(directory)
}

async function storeAgain(workspace: Workspace, damaged: KeyedFile[]): Promise<void> {
  if (damaged.length === 0) return
  const wanted = new Wanted(workspace.store)
  for (const [key, file] of damaged) wanted.add(file, key)
  for (const each of workingDirectories(workspace)) await wanted.searchBelow(each)
}

/** Lists the damaged files that the head adds to the snapshot. Returns undefined if a directory cannot be read. */
export async function damagedFiles({ store, workingState, state }: Workspace): Promise<KeyedFile[] | undefined> {
  const files: KeyedFile[] = []
  const isListed = unlessDamaged(() => {
    // Load the head again, because the copy in memory does not show whether the stored one is damaged.
    compare(
      openLayer(store, workingState.disk?.layer ?? workingState.layer)?.tree ?? Tree.empty,
      store.tree(state.head.id),
      ({ key, after }) => {
        if (after?.type === 'file') files.push([key, after])
        return after?.type === 'dir'
      },
    )
    return true
  })
  return isListed ? damagedAmong(store, files, ([, file]) => file) : undefined
}

/**
 * The path of an overlay's delta, the lower layer that has what the snapshot lacks. It ends in a dot, because the
 * delta's own name is a symbolic link.
 */
function deltaOf({ directory }: Workspace, at: number): BytePath {
  return child(directory, `files/delta-${at}/.`)
}
