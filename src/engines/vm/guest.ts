// A supervisor in a virtual machine, as the daemon uses it.
import { randomBytes } from 'node:crypto'
import { bootId } from '../../linux/boot-id.ts'
import { cpuMsOf } from '../../linux/processes/processes.ts'
import type { BytePath } from '../../model/paths.ts'
import { count, formatBytes } from '../../model/units.ts'
import type { Handlers } from '../../protocol/channel.ts'
import type { ClockAndSeed } from '../../protocol/guest.ts'
import type { Resources } from '../../protocol/live.ts'
import type { SupervisorEvents, Tag } from '../../protocol/supervisor.ts'
import { logError } from '../../store/index.ts'
import type { Instance, Memory, Reading, Unenforced } from '../engine.ts'
import { type CachedReplies, GuestChannel, replyKey } from './guest-channel.ts'
import type { Tags } from './numbering.ts'
import { sizeFor } from './qemu/hardware.ts'
import type { Vm } from './vm.ts'

/** How often the guest's clock is set, because it stands still while the host sleeps. */
const CLOCK_SYNC_MS = 10_000

export function clockAndSeed(): ClockAndSeed {
  return { now: Date.now(), seed: randomBytes(32).toString('hex') }
}

export class Guest implements Instance {
  readonly channel: GuestChannel
  readonly memory: Memory
  private readonly vm: Vm
  private readonly tags: Tags
  private isPurged = false

  constructor(vm: Vm, tags: Tags, handlers: Handlers<SupervisorEvents>) {
    this.vm = vm
    this.tags = tags
    this.memory = { needs: vm.needs, files: vm.files, tags, save: (goOn) => this.save(goOn) }
    this.channel = new GuestChannel(vm, tags, handlers)
    const attune = (): unknown => this.isHibernated || this.channel.tell('attune', { ...clockAndSeed(), thaw: false })
    const timer = setInterval(attune, CLOCK_SYNC_MS).unref()
    void this.channel.closed.then(() => clearInterval(timer))
  }

  get isHibernated(): boolean {
    return this.vm.cachedReplies !== undefined
  }

  get failure(): Error | undefined {
    return this.vm.stream.errored ?? undefined
  }

  get imageFile(): string {
    return this.vm.files.disk('image')
  }

  wake(): Promise<void> {
    return this.vm.wake()
  }

  listenForWake(listener: () => void): void {
    this.vm.onWake = listener
  }

  ownStepOf(tag: Tag): number | undefined {
    return this.tags.ownStepOf(tag)
  }

  async sendFile(file: { path: BytePath; mode: number; bytes: Buffer }): Promise<void> {
    await this.channel.call('lend', file)
  }

  async pause(): Promise<void> {
    if (!this.isHibernated) await this.channel.call('freeze', { frozen: true })
  }

  async resume(): Promise<void> {
    if (this.isHibernated) await this.vm.wake()
    const { doomed } = this.tags
    if (!this.isPurged && doomed.length > 0) await this.channel.callAsIs('kill', { tags: doomed })
    this.isPurged = true
    await this.channel.callAsIs('attune', { ...clockAndSeed(), thaw: true })
  }

  /** Saves the paused machine and ends its QEMU. Caches some replies first, so it can be inspected without waking. */
  async hibernate(): Promise<void> {
    if (this.isHibernated) return
    const { channel } = this
    const cachedReplies: CachedReplies = {}
    const runs = await channel.call('runs', {})
    for (const method of ['hello', 'runs', 'processes', 'ports', 'usage'] as const)
      cachedReplies[replyKey(method, {})] = await channel.call(method, { version: 0 })
    for (const { tag } of runs) cachedReplies[replyKey('screen', { tag })] = await channel.call('screen', { tag })
    await this.vm.hibernate(cachedReplies)
  }

  private async save(goOn: boolean): Promise<number> {
    let pausedMs = 0
    await this.vm.save(async (pause) => {
      const began = performance.now()
      // Save with the processes frozen, so that in a copy they run only once it has its own clock and random seed.
      await this.pause()
      await pause().finally(() => goOn && this.resume())
      pausedMs = performance.now() - began
    })
    return Math.round(pausedMs)
  }

  /** Measures QEMU from outside, since a guest could report anything. */
  measure(): Reading {
    const { pid, needs } = this.vm
    if (pid === undefined) return { counter: '', cpuMs: 0, memory: 0 }
    return { counter: `${bootId()} process ${pid}`, cpuMs: cpuMsOf(`/proc/${pid}`), memory: needs.memory }
  }

  async limit(resources: Resources): Promise<Unenforced | undefined> {
    this.vm.enclose()
    const [wanted, { cpus, memory }] = [sizeFor(resources), this.vm.needs]
    const isSame = wanted.cpus === cpus && wanted.memory === memory
    return isSame
      ? undefined
      : {
          reason: `the guest keeps its ${count(cpus, 'core')} and ${formatBytes(memory)} for as long as it runs`,
          instead: { cpus, memory },
        }
  }

  /**
   * Ends the machine, and with `keep` saves its disk first. If that fails, the disk is later rebuilt from the store.
   */
  async end(keep: boolean): Promise<void> {
    const keepDisk = async (): Promise<void> => {
      await this.channel.call('exit', {})
      await this.vm.keepDisk()
    }
    if (keep)
      await keepDisk().catch((error) => {
        logError('could not keep the disk of a virtual machine', error)
        return this.vm.files.endRest()
      })
    await this.vm.end()
  }
}
