import type { PawlError } from '../model/errors.ts'
import { cli, cliIn, prose } from '../model/hints.ts'
import { overLimit } from '../model/limits.ts'
import { count, formatBytes } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import type { Limits } from '../protocol/live.ts'
import { updateSettings, type WorkingCopy, type Workspace } from '../workspace/index.ts'

/** Applies the resource limits if they have changed. `limitNotices` says whether they are enforced. */
export async function applyLimits(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  own = workspace.config.resources,
): Promise<void> {
  const resources = workspace.resourcesWith(own)
  const asked = JSON.stringify([resources, workspace.tenantResources])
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

/** Refuses a size for one workspace that is more than its whole tenant may have. */
export function checkWithinLimits(limits: Limits, wanted: { cpus?: number | null; memory?: number | null }): void {
  const refuse = (limit: string): PawlError => overLimit(limit, 'Nothing was changed.', prose`ask for less`)
  if (limits.cpus !== null && (wanted.cpus ?? 0) > limits.cpus) throw refuse(count(limits.cpus, 'core'))
  if (limits.memory !== null && (wanted.memory ?? 0) > limits.memory)
    throw refuse(`${formatBytes(limits.memory)} of memory`)
}

/** Refuses a new command at the tenant's limit on processes. The kernel limits only forks, and would let it in. */
export function checkRoomForProcess({ limits: { processes } }: Workspace, { instance }: WorkingCopy): void {
  if (processes === null || (instance.strain?.().tenantProcesses ?? 0) < processes) return
  const remedy = prose`end some with ${cli`kill STEP`} or ${cli`stop`}`
  throw overLimit(count(processes, 'process', 'processes'), 'Nothing was run.', remedy)
}

/** Says which limits the kernel has enforced since the last call, because a process itself cannot tell. */
export function strainNotices({ limits, resources, tenantResources, workingCopy }: Workspace): Notice[] {
  const now = tenantResources && workingCopy?.instance.strain?.()
  if (!now) return []
  const { memoryKills = 0, refusedForks = 0 } = workingCopy?.inForce.swapStrain(now) ?? {}
  const notices: Notice[] = []
  const hint = 'run less at once, or ask the operator to raise the limit'
  if (now.memoryKills > memoryKills) {
    const amounts = [
      ...(resources.memory ? [`the workspace's limit of ${formatBytes(resources.memory)}`] : []),
      ...(limits.memory ? [`the tenant's limit of ${formatBytes(limits.memory)}`] : []),
    ]
    const where = amounts.length > 0 ? ` under ${amounts.join(' and ')}` : ''
    notices.push({ code: 'out-of-memory', message: `memory ran out${where}, and the kernel ended a process`, hint })
  }
  if (now.refusedForks > refusedForks && limits.processes !== null) {
    const message = `a process could not start, at the tenant's limit of ${count(limits.processes, 'process', 'processes')}`
    notices.push({ code: 'limit', message, hint })
  }
  return notices
}
