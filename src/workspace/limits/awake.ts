// Holds each tenant to its limits on what is awake: the number of workspaces, and the memory of virtual machines.

import { setTimeout as sleep } from 'node:timers/promises'
import type { Awake, OtherHosts, TenantLimits } from '../../control/index.ts'
import { cli, prose } from '../../model/hints.ts'
import { overLimit } from '../../model/limits.ts'
import { Mutex } from '../../model/locks.ts'
import { LOCAL_TENANT } from '../../model/names.ts'
import { outsideRequest } from '../../model/request-context.ts'
import { count, formatBytes } from '../../model/units.ts'
import type { Limits } from '../../protocol/live.ts'
import type { Workspace } from '../workspace.ts'

const NOTHING: Awake = { count: 0, memory: 0 }
const RETRY_MS = 1000

export class AwakeWorkspaces {
  private readonly limits: TenantLimits
  private readonly otherHosts: OtherHosts | undefined
  /** By tenant, the workspaces that are running or about to. */
  private readonly awake = new Map<string, Set<Workspace>>()
  private readonly waking = new Set<Workspace>()
  /** Keeps the reports to other hosts in order. */
  private readonly sharing = new Mutex()

  constructor(limits: TenantLimits, otherHosts: OtherHosts | undefined) {
    this.limits = limits
    this.otherHosts = otherHosts
  }

  /** Calls `wake` if the tenant has room for the workspace, and keeps that room free meanwhile. */
  async admit<T>(workspace: Workspace, wake: () => Promise<T>): Promise<T> {
    if (this.waking.has(workspace)) return wake()
    const { tenant } = workspace
    const limits = await this.limits.of(tenant)
    const take = (elsewhere: Awake): void => {
      if (!this.awake.get(tenant)?.has(workspace)) checkRoom(workspace, limits, this.here(tenant, elsewhere))
      this.waking.add(workspace)
      this.note(workspace)
    }
    const others = this.awake.get(tenant)?.has(workspace) ? undefined : this.othersOf(tenant)
    const wanted = { count: 1, memory: guestMemory(workspace) }
    try {
      if (others) await this.sharing.run(() => others.shareAwake(tenant, this.here(tenant, wanted), take))
      else take(NOTHING)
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
    else if (awake.delete(workspace)) void outsideRequest(() => this.giveBack(tenant))
    if (awake.size > 0) this.awake.set(tenant, awake)
    else this.awake.delete(tenant)
  }

  /** What is awake of a tenant on this host, added to `more`. */
  private here(tenant: string, more = NOTHING): Awake {
    const all = [...(this.awake.get(tenant) ?? [])]
    return { count: all.length + more.count, memory: all.reduce((sum, each) => sum + memoryOf(each), more.memory) }
  }

  private othersOf(tenant: string): OtherHosts | undefined {
    return tenant === LOCAL_TENANT ? undefined : this.otherHosts
  }

  /** Tells the other hosts that there is room again, however long they are out of reach. */
  private async giveBack(tenant: string): Promise<void> {
    const others = this.othersOf(tenant)
    while (others) {
      try {
        return await this.sharing.run(() => others.shareAwake(tenant, this.here(tenant)))
      } catch {
        await sleep(RETRY_MS, undefined, { ref: false })
      }
    }
  }
}

/** Throws unless the limits have room for `workspace` beside what is `taken`. */
function checkRoom(workspace: Workspace, { awake, memory }: Limits, taken: Awake): void {
  const outcome = `${workspace.name} stays asleep, and has lost nothing.`
  const remedy = prose`put another to sleep with ${cli`pause -w NAME`} or ${cli`stop -w NAME`}`
  if (awake !== null && taken.count >= awake) throw overLimit(count(awake, 'awake workspace'), outcome, remedy)
  const wanted = guestMemory(workspace)
  if (memory !== null && wanted > 0 && taken.memory + wanted > memory)
    throw overLimit(`${formatBytes(memory)} of memory`, outcome, remedy)
}

function memoryOf(workspace: Workspace): number {
  return guestMemory(workspace) || (workspace.workingCopy?.instance.measure().memory ?? 0)
}

/** The memory that a virtual machine has while it is awake. A native workspace reserves none. */
function guestMemory({ engine, workingCopy, resources }: Workspace): number {
  return workingCopy?.instance.memory?.needs.memory ?? engine.fixedSize?.sizeFor(resources).memory ?? 0
}
