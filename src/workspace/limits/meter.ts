// Measures what each tenant's workspaces use, and records it in the control plane. Each batch is stored together with
// the readings that it goes up to, so a daemon that takes over running workspaces goes on exactly from there.
import type { UsageBatch, UsageEntry, UsageStore } from '../../control/index.ts'
import { Mutex } from '../../model/locks.ts'
import { LOCAL_TENANT } from '../../model/names.ts'
import { outsideRequest } from '../../model/request-context.ts'
import { HOUR_MS } from '../../model/units.ts'
import { logged } from '../../store/index.ts'
import type { Workspace } from '../workspace.ts'

/** The interval between two recordings while anything is awake. A crash can lose this much. */
const RECORD_MS = 5000

type Mark = UsageBatch['marks'][number]

export class Meter {
  /** Called before each recording, so that a long transfer counts while it lasts. */
  readonly samplers = new Set<() => void>()
  private readonly store: UsageStore
  private readonly host: string
  private readonly exists: (id: number) => boolean
  /** By workspace, how far it is counted. */
  private marks = new Map<number, Mark>()
  /** The workspaces that this daemon saw running when it last looked. */
  private readonly running = new Set<Workspace>()
  private readonly diskLevels = new Map<string, number>()
  /** By tenant, the bytes of its requests since the last recording. */
  private readonly traffic = new Map<string, { bytesIn: number; bytesOut: number }>()
  private entries: UsageEntry[] = []
  private seq = 0
  /** A batch that may or may not have been stored. It is sent again as it is. */
  private unconfirmed: UsageBatch | undefined
  private readonly recording = new Mutex()
  private timer: NodeJS.Timeout | undefined
  private isStopped = false

  constructor(store: UsageStore, host: string, exists: (id: number) => boolean) {
    this.store = store
    this.host = host
    this.exists = exists
  }

  /** Call when the daemon starts, before it connects to any workspace. */
  async start(): Promise<void> {
    const { seq, marks } = await this.store.last(this.host)
    this.seq = seq
    this.marks = new Map(marks.filter(({ workspace }) => this.exists(workspace)).map((mark) => [mark.workspace, mark]))
  }

  /** Records what is left. Call before the store is closed. */
  async stop(): Promise<void> {
    await this.record().catch(logged('could not record usage'))
    this.isStopped = true
  }

  /** Counts what a workspace has used since the last call. Call whenever its condition may have changed. */
  sample(workspace: Workspace): void {
    const { id, tenant, workingCopy, condition } = workspace
    if (tenant === LOCAL_TENANT) return
    const [last, at, isAwake] = [this.marks.get(id), Date.now(), condition === 'running']
    const reading = condition === 'stopped' ? undefined : workingCopy?.instance.measure()
    const { counter = '', cpuMs = 0, memory = 0 } = reading ?? { ...last, memory: 0 }
    const isSame = counter === last?.counter
    const counted = isSame ? last.cpuMs : 0
    // While no daemon ran, the workspace was awake if the same processes ran before and after.
    const wasAwake = this.running.has(workspace) || (isAwake && isSame && last.isAwake)
    if (last && wasAwake) this.addAwakeTime(tenant, last.at, at, (last.memory + memory) / 2)
    const { sent = 0, received = 0 } = workingCopy?.tunnels.takeByteCounts() ?? {}
    if (cpuMs > counted || sent + received > 0)
      this.add({ tenant, at, cpuSeconds: Math.max(0, cpuMs - counted) / 1000, bytesIn: sent, bytesOut: received })
    if (last || condition !== 'stopped')
      this.marks.set(id, { workspace: id, at, isAwake, counter, cpuMs: Math.max(cpuMs, counted), memory })
    if (isAwake) this.running.add(workspace)
    else this.running.delete(workspace)
    if (isAwake) this.schedule()
  }

  /** Call once a workspace's supervisor has ended, and with it the counters that were read. */
  forget(workspace: Workspace): void {
    this.sample(workspace)
    this.marks.delete(workspace.id)
  }

  /** Notes how much disk space a tenant takes from now on. It goes on counting without further calls. */
  noteDisk(tenant: string, diskBytes: number): void {
    if (this.diskLevels.get(tenant) === diskBytes) return
    this.diskLevels.set(tenant, diskBytes)
    this.add({ tenant, at: Date.now(), diskBytes })
  }

  /** Counts bytes that a tenant sent to the API, and got from it. */
  addTraffic(tenant: string, bytesIn: number, bytesOut: number): void {
    if (tenant === LOCAL_TENANT || bytesIn + bytesOut === 0) return
    const sum = this.traffic.get(tenant) ?? { bytesIn: 0, bytesOut: 0 }
    this.traffic.set(tenant, { bytesIn: sum.bytesIn + bytesIn, bytesOut: sum.bytesOut + bytesOut })
    this.schedule()
  }

  /** Counts what the daemon's own programs have used for a tenant. */
  addWork(tenant: string, used: Pick<UsageEntry, 'cpuSeconds' | 'memoryByteSeconds'>): void {
    if (used.cpuSeconds || used.memoryByteSeconds) this.add({ tenant, at: Date.now(), ...used })
  }

  /** Stores everything up to now. */
  record(): Promise<void> {
    return this.recording.run(async () => {
      if (this.isStopped) return
      await this.send()
      for (const workspace of [...this.running]) this.sample(workspace)
      for (const sample of this.samplers) sample()
      for (const [tenant, bytes] of this.traffic) this.entries.push({ tenant, at: Date.now(), ...bytes })
      this.traffic.clear()
      if (this.entries.length === 0) return
      this.unconfirmed = { seq: ++this.seq, entries: this.entries, marks: [...this.marks.values()] }
      this.entries = []
      await this.send()
    })
  }

  private async send(): Promise<void> {
    if (this.unconfirmed) await this.store.record(this.host, this.unconfirmed)
    this.unconfirmed = undefined
  }

  /** Splits the time at each full hour, so that every part is counted in its own. */
  private addAwakeTime(tenant: string, from: number, to: number, memory: number): void {
    for (let at = from; at < to; ) {
      const end = Math.min(to, at - (at % HOUR_MS) + HOUR_MS)
      const awakeSeconds = (end - at) / 1000
      this.add({ tenant, at, awakeSeconds, memoryByteSeconds: memory * awakeSeconds })
      at = end
    }
  }

  private add(entry: UsageEntry): void {
    this.entries.push(entry)
    this.schedule()
  }

  /** No timer runs once every workspace sleeps and everything is stored. */
  private schedule(): void {
    const record = async (): Promise<void> => {
      await this.record().catch(logged('could not record usage'))
      this.timer = undefined
      if (this.running.size + this.entries.length + this.traffic.size > 0 || this.unconfirmed) this.schedule()
    }
    if (!this.isStopped) this.timer ??= setTimeout(() => outsideRequest(record), RECORD_MS).unref()
  }
}
