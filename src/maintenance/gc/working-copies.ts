// Drops the working files of idle workspaces. They are made again from the store when they are next needed.
import { diskUse } from '../../linux/directories.ts'
import { toPawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { discardWorkingCopy, isRebuildable } from '../../runtime/index.ts'
import { isDamage } from '../../store/index.ts'
import type { FullyCaptured, Workspace } from '../../workspace/index.ts'

export interface Discarded {
  freed: number
  notices: Notice[]
  /** The disk is full, so the workspace's writes stay uncaptured until the collection has made room. */
  isDiskFull?: true
}

export async function discardIfIdle(workspace: Workspace): Promise<Discarded> {
  try {
    return await workspace.withLock('full', discard)
  } catch (error) {
    if (isDamage(error)) return kept(workspace)
    if (toPawlError(error).code === 'disk-full') return { freed: 0, notices: [], isDiskFull: true }
    if (workspace.removed) return { freed: 0, notices: [] }
    throw error
  }
}

async function discard(workspace: FullyCaptured): Promise<Discarded> {
  if (workspace.workingCopy?.idle === false) return { freed: 0, notices: [] }
  if (workspace.workingState.disk && !(await isRebuildable(workspace))) return kept(workspace)
  const before = await diskUse(workspace.directory)
  await discardWorkingCopy(workspace, { isRebuildable: true })
  return { freed: before - (await diskUse(workspace.directory)), notices: [] }
}

function kept({ name }: Workspace): Discarded {
  const message = `kept the working files of ${name}, because their stored copy is damaged`
  return { freed: 0, notices: [worded({ code: 'damaged', message, hint: prose`mend it with ${cli`fsck --repair`}` })] }
}
