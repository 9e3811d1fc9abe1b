// Lists the files of the layers and deltas that workspaces mount, and writes a damaged one again from the store.
import { chmodSync, closeSync, fsyncSync, ftruncateSync, lstatSync, mkdirSync, openSync } from 'node:fs'
import { removeTree } from '../../linux/directories.ts'
import { setMetadata, writeFully } from '../../linux/editor.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, native, parentOf } from '../../model/paths.ts'
import { lowerFileFinder } from '../../runtime/index.ts'
import type { Project } from '../../sources/index.ts'
import {
  creation,
  isExposedToEdits,
  isHole,
  type Layer,
  type LowerFile,
  materialize,
  openLayer,
  readableEntries,
  type Store,
  unlessDamaged,
} from '../../store/index.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { type FileEntry, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** The layers that a project's workspaces mount, or would mount at their next start. */
export function layersInUse(store: Store, project: Project, workspaces: Workspace[]): Layer[] {
  const ids = [
    project.layer?.id,
    ...workspaces.flatMap(({ workingState }) => [workingState.layer, workingState.disk?.layer]),
  ]
  return [...new Set(ids)].flatMap((id) => openLayer(store, id) ?? [])
}

/** Every file of the workspaces' deltas. */
export function* deltaFiles(store: Store, workspaces: Workspace[]): Generator<LowerFile> {
  for (const workspace of workspaces) {
    const { disk } = workspace.workingState
    if (!disk || !workspace.engine.hasPlainFiles || !workspace.engine.isWhole(workspace, disk)) continue
    const lowerTree = store.tree(disk.floor)
    const find = lowerFileFinder(workspace, lowerTree)
    for (const [key] of readableEntries(lowerTree, openLayer(store, disk.layer)?.tree ?? Tree.empty)) {
      const file = unlessDamaged(() => find(key))
      if (file && !file.root.startsWith(store.path('layers'))) yield file
    }
  }
}

/**
 * Writes a damaged file again from the packs, which must have a good copy. Returns whether it was mended in place, in
 * which case running commands and the other layers that share the file see the repair at once.
 */
export async function rewrite(store: Store, { root, path, key, entry }: LowerFile): Promise<boolean> {
  const place = child(root, path)
  const stats = tolerate(VANISHED, () => lstatSync(native(place)))
  // A file that may be a hard link to the host's is replaced, and never written to.
  const mayBeHosts =
    stats?.nlink !== 1 && (isInGit(key) ? key.includes('/objects/') : isExposedToEdits(key, stats?.size ?? 0))
  if (entry.type === 'file' && stats?.isFile() && !mayBeHosts) {
    overwrite(store, place, entry)
    return true
  }
  const directory = native(parentOf(place))
  mkdirSync(directory, { recursive: true })
  const { mode } = lstatSync(directory)
  chmodSync(directory, mode | 0o700)
  await removeTree(place)
  await materialize(store, root, creation(path, entry))
  chmodSync(directory, mode)
  return false
}

function overwrite(store: Store, path: BytePath, entry: FileEntry): void {
  chmodSync(native(path), 0o600)
  const fd = openSync(native(path), 'w')
  try {
    let offset = 0
    for (const chunk of store.chunks(entry)) {
      if (!isHole(chunk)) writeFully(fd, chunk, offset)
      offset += chunk.length
    }
    ftruncateSync(fd, entry.size)
    setMetadata(fd, entry)
    fsyncSync(fd)
  } finally {
    closeSync(fd)
  }
}
