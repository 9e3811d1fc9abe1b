// Holds each tenant to its limits on what is awake: the number of workspaces, and the memory of virtual machines.

import type { TenantLimits } from '../../control/index.ts'
import { cli, prose } from '../../model/hints.ts'
import { overLimit } from '../../model/limits.ts'
import { count, formatBytes } from '../../model/units.ts'
import type { Workspace } from '../workspace.ts'

export class AwakeWorkspaces {
  private readonly limits: TenantLimits
  /** By tenant, the workspaces that are running or about to. */
  private readonly awake = new Map<string, Set<Workspace>>()
  private readonly waking = new Set<Workspace>()

  constructor(limits: TenantLimits) {
    this.limits = limits
  }

  /** Calls `wake` if the tenant has room for the workspace, and keeps that room free meanwhile. */
  async admit<T>(workspace: Workspace, wake: () => Promise<T>): Promise<T> {
    if (this.waking.has(workspace)) return wake()
    const { awake, memory } = await this.limits.of(workspace.tenant)
    const others = [...(this.awake.get(workspace.tenant) ?? [])]
    if (!others.includes(workspace)) {
      const outcome = `${workspace.name} stays asleep, and has lost nothing.`
      const remedy = prose`put another to sleep with ${cli`pause -w NAME`} or ${cli`stop -w NAME`}`
      if (awake !== null && others.length >= awake) throw overLimit(count(awake, 'awake workspace'), outcome, remedy)
      const wanted = guestMemory(workspace)
      if (memory !== null && wanted > 0 && others.reduce((sum, each) => sum + memoryOf(each), wanted) > memory)
        throw overLimit(`${formatBytes(memory)} of memory`, outcome, remedy)
    }
    this.waking.add(workspace)
    this.note(workspace)
    try {
      return await wake()
    } finally {
      this.waking.delete(workspace)
      this.note(workspace)
    }
  }

  /** The memory that a tenant's awake virtual machines have. */
  reservedBy(tenant: string): number {
    return [...(this.awake.get(tenant) ?? [])].reduce((sum, each) => sum + guestMemory(each), 0)
  }

  /** Call whenever the workspace's condition may have changed. */
  note(workspace: Workspace): void {
    const { tenant } = workspace
    const awake = this.awake.get(tenant) ?? new Set()
    if (workspace.condition === 'running' || this.waking.has(workspace)) awake.add(workspace)
    else awake.delete(workspace)
    if (awake.size > 0) this.awake.set(tenant, awake)
    else this.awake.delete(tenant)
  }
}

function memoryOf(workspace: Workspace): number {
  return guestMemory(workspace) || (workspace.workingCopy?.instance.measure().memory ?? 0)
}

/** The memory that a virtual machine has while it is awake. A native workspace reserves none. */
function guestMemory({ engine, workingCopy, resources }: Workspace): number {
  return workingCopy?.instance.memory?.needs.memory ?? engine.fixedSize?.sizeFor(resources).memory ?? 0
}
