// Checks a change of a tenant's limits, and carries it over to the workspaces that exist.
import { changedLimits } from '../../control/index.ts'
import { qemuProgram, resourcesIn, sizeFor, tryTenantLimits } from '../../engines/index.ts'
import type { LimitChanges, Limits } from '../../protocol/live.ts'
import { applyLimits } from '../../runtime/index.ts'
import { logged } from '../../store/index.ts'
import { endOfLife, updateSettings, type Workspace } from '../../workspace/index.ts'
import type { DaemonServices } from '../route.ts'

/** Refuses a limit that this machine cannot enforce. `before` is what holds until now. */
export function checkEnforceable(changes: LimitChanges, before: Limits): void {
  const asked = changedLimits({}, changes)
  if (asked.engine === 'vm') qemuProgram()
  const { engine, memory } = { ...before, ...asked }
  const { cpus, processes } = resourcesIn(asked)
  // A virtual machine's memory is fixed, so its limit needs no control group.
  const needsGroup = engine !== 'vm' && ('memory' in asked || changes.engine !== undefined)
  tryTenantLimits({ cpus, processes, memory: needsGroup ? (memory ?? undefined) : undefined })
  if (engine === 'vm' && memory !== null) sizeFor({ memory })
}

/** Applies the limits that a tenant has now. Throws if its processes use more memory than that already. */
export async function putInForce(
  { registry, quotas, daemon }: Pick<DaemonServices, 'registry' | 'quotas' | 'daemon'>,
  tenant: string,
  changes: LimitChanges,
): Promise<void> {
  const limits = await registry.limits.of(tenant)
  const workspaces = registry.ofTenant(tenant)
  if (workspaces.length === 0) return
  await quotas.refresh(tenant)
  for (const workspace of workspaces.filter(({ condition }) => condition !== 'stopped'))
    await workspace.withLock('none', (locked) => locked.workingCopy && applyLimits(locked, locked.workingCopy))
  if (changes.ttlSeconds === undefined) return
  await lengthenLives(workspaces, limits)
  daemon.expiryChanged()
}

export async function lengthenLives(workspaces: Workspace[], limits: Limits): Promise<void> {
  for (const workspace of workspaces)
    await lengthenLife(workspace, limits).catch(logged('could not change the time to live', workspace))
}

/** A shorter time to live is only for new workspaces, because it could otherwise remove work at once. */
async function lengthenLife(workspace: Workspace, limits: Limits): Promise<void> {
  const [before, endsAt] = [workspace.ownership.endsAt, endOfLife(limits, Date.parse(workspace.info.createdAt))]
  if (before !== undefined && (endsAt === undefined || endsAt > before))
    await workspace.withLock('none', (locked) => updateSettings(locked, { ownership: { endsAt } }))
}
