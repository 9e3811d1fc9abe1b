import type { Notice } from '../protocol/api.ts'
import type { WorkingCopy, Workspace } from '../workspace/index.ts'

/** Applies the resource limits if they have changed. Returns a notice, once, if they cannot be enforced. */
export async function applyLimits(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  own = workspace.config.resources,
): Promise<Notice[]> {
  const resources = { ...workspace.policy.resources, ...own }
  const asked = JSON.stringify(resources)
  if (asked === workingCopy.inForce.limits?.asked) return []
  const obstacle = await workingCopy.instance.limit(resources)
  workingCopy.inForce.noteLimitsApplied({ asked, obstacle })
  return limitNotices(workspace, workingCopy)
}

export function limitNotices({ flag, engine }: Workspace, { inForce: { limits } }: WorkingCopy): Notice[] {
  if (!limits?.obstacle) return []
  const hint = engine.fixedSize
    ? `start it again with \`pawl resize${flag}\`, which ends its processes`
    : 'run the daemon as a user service, with `pawl daemon install`, which has them delegated'
  return [{ message: `\`resources\` are not enforced: ${limits.obstacle}`, hint }]
}
