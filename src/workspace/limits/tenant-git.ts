// Keeps the Git that the daemon runs for a tenant within that tenant's limits, and counts what it uses.
import { type HelperGroup, openHelperGroup, type Strain } from '../../engines/index.ts'
import { gitEnclosure } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { overLimit } from '../../model/limits.ts'
import { LOCAL_TENANT } from '../../model/names.ts'
import { count, formatBytes, MiB } from '../../model/units.ts'
import type { Limits } from '../../protocol/live.ts'
import type { Project } from '../../sources/index.ts'
import type { Registry } from '../registry.ts'

/** Virtual machines may have all of a tenant's memory, and their work must still be committed. */
const LEAST_GIT_MEMORY = 256 * MiB
const SAMPLE_MS = 1000

/** One tenant's verbs and Git commands that are under way. They share a control group, which the last one removes. */
interface Use {
  holders: number
  group?: HelperGroup
  /** How far the group is counted. */
  counted: { at: number; cpuMs: number }
}

export class TenantGit {
  private readonly registry: Registry
  private readonly uses = new Map<string, Use>()

  constructor(registry: Registry) {
    this.registry = registry
  }

  /** Runs a verb, and every Git that it starts is the tenant's. */
  during<T>(tenant: string, verb: () => Promise<T>): Promise<T> {
    if (tenant === LOCAL_TENANT) return gitEnclosure.run(undefined, verb)
    const run = <R>(start: (groups: string[]) => Promise<R>): Promise<R> =>
      this.holding(tenant, (use) => this.enclose(tenant, use, start))
    const room = async (): Promise<number> => this.room(tenant, await this.registry.limits.of(tenant))
    return this.holding(tenant, () => gitEnclosure.run({ run, room }, verb))
  }

  /** What the tenant's repositories, apart from `except`, leave of its limit on disk space. Running fetches count. */
  room(tenant: string, { disk }: Limits, except?: Project): number {
    if (disk === null) return Number.POSITIVE_INFINITY
    const others = this.registry.projects.ofTenant(tenant).filter((each) => each !== except)
    return Math.max(0, disk - others.reduce((sum, { source }) => sum + (source.remote?.bytes() ?? 0), 0))
  }

  private async holding<T>(tenant: string, work: (use: Use) => Promise<T>): Promise<T> {
    const use = this.uses.get(tenant) ?? { holders: 0, counted: { at: 0, cpuMs: 0 } }
    this.uses.set(tenant, use)
    use.holders++
    try {
      return await work(use)
    } finally {
      if (--use.holders === 0) {
        this.uses.delete(tenant)
        use.group?.remove()
      }
    }
  }

  private async enclose<T>(tenant: string, use: Use, start: (groups: string[]) => Promise<T>): Promise<T> {
    const { registry } = this
    const limits = await registry.limits.of(tenant)
    const group = openHelperGroup(registry.resourcesOf(tenant, Math.min(LEAST_GIT_MEMORY, limits.memory ?? 0)))
    if (!use.group) use.counted = { at: Date.now(), cpuMs: group.measure().cpuMs }
    use.group = group
    const sample = (): void => {
      const [at, { cpuMs, memory }] = [Date.now(), group.measure()]
      registry.meter.addWork(tenant, {
        cpuSeconds: (cpuMs - use.counted.cpuMs) / 1000,
        memoryByteSeconds: (memory * Math.min(at - use.counted.at, SAMPLE_MS)) / 1000,
      })
      use.counted = { at, cpuMs }
    }
    const [before, timer] = [group.strain(), setInterval(sample, SAMPLE_MS)]
    try {
      return await start(group.files)
    } catch (error) {
      const hasGitFailed = error instanceof PawlError && error.code === 'refused'
      throw (hasGitFailed && limitReached(limits, before, group.strain())) || error
    } finally {
      clearInterval(timer)
      sample()
    }
  }
}

function limitReached({ memory, processes }: Limits, before: Strain, after: Strain): PawlError | undefined {
  const limit =
    (memory && after.memoryKills > before.memoryKills && `${formatBytes(memory)} of memory`) ||
    (processes && after.refusedForks > before.refusedForks && count(processes, 'process', 'processes'))
  return limit ? overLimit(limit, 'Git was stopped.', prose`make room with ${cli`stop`}`) : undefined
}
