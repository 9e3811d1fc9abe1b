// Checks a change of a tenant's limits, and carries it over to the workspaces that exist.
import { qemuProgram } from '../../engines/index.ts'
import type { LimitChanges, Limits } from '../../protocol/live.ts'
import { logged } from '../../store/index.ts'
import { endOfLife, updateSettings, type Workspace } from '../../workspace/index.ts'
import type { DaemonServices } from '../route.ts'

/** Refuses a limit that this machine cannot enforce. */
export function checkEnforceable(changes: LimitChanges): void {
  if (changes.engine === 'vm') qemuProgram()
}

export async function putInForce(
  { registry, daemon }: DaemonServices,
  tenant: string,
  changes: LimitChanges,
): Promise<void> {
  const limits = await registry.limits.of(tenant)
  if (changes.ttlSeconds === undefined) return
  for (const workspace of registry.ofTenant(tenant))
    await lengthenLife(workspace, limits).catch(logged('could not change the time to live', workspace))
  daemon.expiryChanged()
}

/** A shorter time to live is only for new workspaces, because it could otherwise remove work at once. */
async function lengthenLife(workspace: Workspace, limits: Limits): Promise<void> {
  const [before, endsAt] = [workspace.ownership.endsAt, endOfLife(limits, Date.parse(workspace.info.createdAt))]
  if (before !== undefined && (endsAt === undefined || endsAt > before))
    await workspace.withLock('none', (locked) => updateSettings(locked, { ownership: { endsAt } }))
}
