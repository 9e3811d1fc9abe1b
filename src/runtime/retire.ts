// Takes a workspace out of use, and keeps as much of it as its removal asks for.

import { mkdirSync } from 'node:fs'
import { removeTree } from '../linux/directories.ts'
import { native } from '../model/paths.ts'
import type { Keeping, Locked, Registry } from '../workspace/index.ts'
import { rescan } from './damage/rescan.ts'
import { salvage } from './damage/working-files.ts'
import { deleteWorkingCopy } from './teardown.ts'

/** Stores again what only the working files have a good copy of. Even an erased workspace may share that with a fork. */
async function rescue(workspace: Locked, keep: Keeping): Promise<void> {
  if (!(await salvage(workspace)) && keep === 'files') await rescan(workspace)
}

/** What `keep` does not cover leaves the store at the next collection. */
export async function retire(registry: Registry, workspace: Locked, keep: Keeping): Promise<void> {
  // Removal is the way out of a full disk, so a failure to store does not hold it up.
  await rescue(workspace, keep).catch(console.error)
  await deleteWorkingCopy(workspace)
  workspace.forwards.remove()
  await workspace.secrets.endAll()
  // Once the removal is stored it can be undone, and then the directory must be free.
  await removeTree(workspace.directory)
  try {
    registry.store.catalog.transaction(() => registry.removed.add(workspace, keep))
  } catch (error) {
    mkdirSync(native(workspace.directory), { recursive: true })
    throw error
  }
  registry.evict(workspace)
  workspace.emit({ type: 'removed' })
  workspace.project.rulebook.forget(workspace.id)
}
