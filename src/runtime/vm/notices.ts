// Notices about a virtual machine. They are queued for the next response, because the user may not be there when they
// arise.

import { describeAccelerator, recoverImage } from '../../engines/index.ts'
import { cli, prose } from '../../model/hints.ts'
import { worded } from '../../model/wording.ts'
import { POLICY_FILE } from '../../policy/policy.ts'
import type { Notice } from '../../protocol/api.ts'
import { takeLeftovers } from '../../sources/index.ts'
import { type Locked, updateSettings, type Workspace } from '../../workspace/index.ts'
import { discardWorkingCopy } from '../teardown.ts'

export function tellOfStart({ image, log, pendingNotices }: Workspace): void {
  if (image && log.lastStep === 0) pendingNotices.push({ code: 'accelerator', message: describeAccelerator() })
}

export function tellOfLoss({ image, pendingNotices }: Workspace, cause: Error | null | undefined): void {
  const unknown =
    'the virtual machine was found stopped, as after a reboot of the host. Its checkpoints are whole; its processes and their last writes are lost.'
  if (image) pendingNotices.push({ code: 'processes-lost', message: cause?.message ?? unknown })
}

/**
 * Makes sure that the guest's image exists, since the cache may have been emptied. If only a newer image can be had,
 * the working copy is rebuilt on that. Call before the guest starts.
 */
export async function checkImage(workspace: Locked): Promise<void> {
  const image = workspace.image && (await recoverImage(workspace.image))
  if (!image || image.id === workspace.image?.id) return
  await discardWorkingCopy(workspace)
  updateSettings(workspace, { config: { image } })
  workspace.pendingNotices.push({
    code: 'image-replaced',
    message: `its image is gone, so the workspace's files now lie over a newer ${image.name}`,
  })
}

/**
 * Takes the queued notices for a workspace. Each is returned once, except the warning that the workspace is less
 * isolated than the policy asks, which is repeated.
 */
export function takeNotices({ pendingNotices, config, project, name, store }: Workspace): Notice[] {
  const isOutdated = config.engine === undefined && project.policy.engine === 'vm'
  const outdated = worded({
    code: 'other-engine',
    message: `${POLICY_FILE} asks for the vm engine, and this workspace was made before that with the native one`,
    hint: prose`make another with ${cli`create NAME`}, or start this one afresh with ${cli`rm ${name}`}`,
  })
  return [...pendingNotices.splice(0), ...takeLeftovers(store.catalog, project.id), ...(isOutdated ? [outdated] : [])]
}
