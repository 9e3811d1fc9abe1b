import { availableParallelism, totalmem } from 'node:os'
import { tryTenantLimits } from '../../engines/index.ts'
import { PawlError } from '../../model/errors.ts'
import { TENANT_PROCESSES, TENANT_SHARE } from '../../model/limits.ts'
import { MiB } from '../../model/units.ts'
import type { Limits } from '../../protocol/live.ts'

/** A tenant's default share of this machine. It leaves out what the machine cannot enforce. */
export function machineShare(): Partial<Limits> {
  const machine = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY)
  const ifEnforceable = (name: 'cpus' | 'memory' | 'processes', amount: number): number | null => {
    try {
      tryTenantLimits({ [name]: amount })
      return amount
    } catch (error) {
      if (error instanceof PawlError) return null
      throw error
    }
  }
  return {
    cpus: ifEnforceable('cpus', Math.max(1, Math.floor(availableParallelism() * TENANT_SHARE))),
    memory: ifEnforceable('memory', Math.floor((machine * TENANT_SHARE) / MiB) * MiB),
    processes: ifEnforceable('processes', TENANT_PROCESSES),
  }
}
