// Takes a workspace out of use, and keeps as much of it as its removal asks for.

import { mkdirSync } from 'node:fs'
import { removeTree } from '../linux/directories.ts'
import { native } from '../model/paths.ts'
import { eraseProvenance } from '../review/index.ts'
import { logged } from '../store/index.ts'
import { type KeptOnRemoval, type Locked, type Registry, rootsOf } from '../workspace/index.ts'
import { rescan } from './damage/rescan.ts'
import { salvage } from './damage/working-files.ts'
import { deleteWorkingCopy } from './teardown.ts'

/**
 * Repairs the store from the working files before they are deleted. This is done even if nothing is kept, because a
 * fork may share the damaged content.
 */
async function rescue(workspace: Locked, keep: KeptOnRemoval): Promise<void> {
  if (!(await salvage(workspace)) && keep === 'files') await rescan(workspace)
}

/** Removes a workspace. The next garbage collection deletes whatever `keep` does not cover. */
export async function retire(registry: Registry, workspace: Locked, keep: KeptOnRemoval): Promise<void> {
  // Removing a workspace is how a user frees a full disk, so a failure to store must not block it.
  await rescue(workspace, keep).catch(logged('could not rescue the working files', workspace))
  await deleteWorkingCopy(workspace)
  workspace.forwards.remove()
  await workspace.secrets.endAll()
  // Delete the directory first: once the removal is stored it can be undone, and the undo needs this path to be free.
  await removeTree(workspace.directory)
  try {
    registry.store.catalog.transaction(() => {
      if (keep === 'nothing') eraseProvenance(registry, workspace.id)
      registry.removed.add(workspace, keep)
    })
  } catch (error) {
    mkdirSync(native(workspace.directory), { recursive: true })
    throw error
  }
  // Another verb, such as a merge, may have read this workspace's state and not stored its own result yet.
  if (workspace.project.lock.holders > 1) registry.store.pins.addRoots(rootsOf(workspace))
  registry.evict(workspace)
  workspace.emit({ type: 'removed' })
  workspace.project.rulebook.forget(workspace.id)
  await registry.registrations.release()
}
