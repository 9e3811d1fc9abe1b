import { cliIn, prose } from '../model/hints.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import { updateSettings, type WorkingCopy, type Workspace } from '../workspace/index.ts'

/** Applies the resource limits if they have changed. `limitNotices` says whether they are enforced. */
export async function applyLimits(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  own = workspace.config.resources,
): Promise<void> {
  const resources = { ...workspace.policy.resources, ...own }
  const asked = JSON.stringify(resources)
  if (asked === workingCopy.inForce.limits?.asked) return
  const obstacle = await workingCopy.instance.limit(resources)
  workingCopy.inForce.noteLimitsApplied({ asked, obstacle })
  if (obstacle || workspace.workingState.limitsInstead)
    updateSettings(workspace, { workingState: { limitsInstead: obstacle?.instead } })
}

export function limitNotices({ subject, engine }: Workspace, { inForce: { limits } }: WorkingCopy): Notice[] {
  if (!limits?.obstacle) return []
  const hint = engine.fixedSize
    ? prose`start it again with ${cliIn(subject)`resize`}, which ends its processes`
    : limits.obstacle.hint
  return [
    worded({ code: 'limit-not-enforced', message: `\`resources\` are not enforced: ${limits.obstacle.reason}`, hint }),
  ]
}
