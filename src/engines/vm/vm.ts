// One workspace's virtual machine. It outlasts any one QEMU process, since each wake from hibernation starts a new one.

import type { Duplex } from 'node:stream'
import { PawlError } from '../../model/errors.ts'
import { aside, cli, prose } from '../../model/hints.ts'
import { Mutex } from '../../model/locks.ts'
import { PORTS } from '../../protocol/guest.ts'
import { HostLink } from '../../protocol/link.ts'
import type { DiskRecord } from '../disk-record.ts'
import type { EngineContext } from '../engine.ts'
import { encloseGuest } from '../native/tenant-groups.ts'
import { VmFiles } from './files.ts'
import type { CachedReplies, HibernatingVm } from './guest-channel.ts'
import { type Needs, whyUnmet } from './needs.ts'
import { machineArguments } from './qemu/hardware.ts'
import { Qemu } from './qemu/qemu.ts'
import { forgetTarget, LOADING, loadMachine, saveDisk, saveMachine } from './qemu/saving.ts'
import { Watchdog } from './qemu/watchdog.ts'
import { Relocation } from './relocation.ts'
import { useSnapshotDisk } from './snapshot-disk.ts'

export class Vm implements HibernatingVm {
  readonly files: VmFiles
  readonly needs: Needs
  readonly relocation: Relocation
  cachedReplies: CachedReplies | undefined
  /** Called when the machine has woken, with its processes still frozen. */
  onWake: (() => void) | undefined
  private readonly context: EngineContext
  private readonly disk: DiskRecord
  private readonly changing = new Mutex()
  private link = new HostLink()
  private live: { qemu: Qemu; watchdog: Watchdog; port: Duplex } | undefined

  /** The machine counts as hibernated until `wake` or `adopt`. */
  constructor(context: EngineContext, disk: DiskRecord, needs: Needs) {
    this.context = context
    this.disk = disk
    this.needs = needs
    this.relocation = new Relocation(context.layout.project, disk.movedFrom)
    this.files = new VmFiles(context)
    this.cachedReplies = this.files.rest?.looks ?? {}
    this.watchStream()
  }

  get stream(): Duplex {
    return this.link.stream
  }

  get pid(): number | undefined {
    return this.live?.qemu.pid
  }

  /** Takes over a QEMU from an earlier daemon, which may have left it stopped or in the middle of a save. */
  async adopt(qemu: Qemu): Promise<void> {
    const watchdog = await this.connect(qemu)
    const { status } = await qemu.run<{ status: string }>('query-status')
    if (status === 'shutdown') await watchdog.explainEnd()
    else await qemu.run('cont')
    await forgetTarget(qemu)
    this.cachedReplies = undefined
  }

  /** Starts QEMU from the saved files. If they cannot be loaded, the machine stays hibernated. */
  wake(): Promise<void> {
    return this.changing.run(async () => {
      if (this.live) return
      if (this.stream.destroyed)
        throw this.stream.errored ?? new PawlError('unavailable', 'the virtual machine has stopped')
      const qemu = await this.launch()
      try {
        await this.connect(qemu)
        await this.files.endRest()
        await qemu.run('cont')
      } catch (error) {
        this.fail((error as Error).message)
        throw this.stream.errored ?? error
      }
      this.cachedReplies = undefined
      this.onWake?.()
    })
  }

  /** Puts QEMU under the limit on CPU that its tenant has now. */
  enclose(pid = this.pid): void {
    const { tenantResources } = this.context
    if (tenantResources) encloseGuest(tenantResources, pid)
  }

  /** Gives the supervisor a new connection. */
  reconnect(): void {
    const port = this.live?.port.removeAllListeners('data')
    this.stream.removeAllListeners('close')
    this.link = new HostLink()
    this.watchStream()
    if (port) this.link.attach(port)
  }

  /** Brings the saved files up to date. `around` wraps the part during which the guest is stopped. */
  save(around: (pause: () => Promise<void>) => Promise<void>): Promise<void> {
    return this.changing.run(async () => {
      const { live } = this
      if (live) await saveMachine(live.qemu, this.files.saved, (save) => around(() => this.stopped(save, true)))
    })
  }

  /** Saves the machine and ends QEMU. The guest's processes must be frozen. If the save fails, it stays awake. */
  hibernate(cachedReplies: CachedReplies): Promise<void> {
    return this.changing.run(async () => {
      const { live, link, files } = this
      if (!live) return
      this.cachedReplies = cachedReplies
      try {
        await Promise.race([link.hush(), live.qemu.closed])
        await this.stopped(async () => {
          await saveMachine(live.qemu, files.saved, (save) => save())
          await files.writeSavedState({ state: 'hibernated', looks: cachedReplies })
        }, false)
      } catch (error) {
        this.cachedReplies = undefined
        if (!this.stream.destroyed) await files.endRest()
        link.speak()
        throw error
      }
      await this.kill()
      files.clearRunning()
    })
  }

  /** Saves the disk for the next start. The guest must have flushed it. */
  keepDisk(): Promise<void> {
    return this.changing.run(async () => {
      if (this.live) await saveDisk(this.live.qemu, this.files.saved)
      await this.files.writeSavedState({ state: 'stopped' })
    })
  }

  async end(): Promise<void> {
    const killing = this.kill()
    this.stream.destroy()
    await killing
  }

  fail(why: string): void {
    if (this.stream.destroyed) return
    const message = `the virtual machine has stopped: ${why}. Its checkpoints are whole; its processes and their last writes are lost.`
    this.stream.destroy(new PawlError('unavailable', message, { hint: 'the next command starts it again' }))
    void this.kill()
  }

  letGo(): void {
    this.live?.watchdog.stop()
    this.live?.qemu.letGo()
    this.live = undefined
    this.stream.destroy()
  }

  /** Kills QEMU when the stream closes, as it does when the channel gets a frame that it cannot read. */
  private watchStream(): void {
    this.stream.on('error', () => undefined).once('close', () => void this.kill())
  }

  private async launch(): Promise<Qemu> {
    const { context, disk, files, needs } = this
    const unresumable = (why: string): PawlError =>
      new PawlError(
        'unsupported',
        prose`${aside('cannot wake the workspace: ')}its memory ${why}.${aside(' Its files are whole.')}`,
        {
          hint: prose`try again once that is mended, or give up its processes with ${cli`stop`}`,
        },
      )
    const why = whyUnmet(needs)
    if (why) throw unresumable(why)
    await Qemu.killIn(files.running)
    await useSnapshotDisk(
      context.store,
      files.disk('snapshot'),
      context.store.tree(disk.floor),
      this.relocation.toGuest(disk.world),
    )
    files.prepareToRun()
    try {
      const qemu = await Qemu.launch(files.running, [...machineArguments(needs, false), ...LOADING])
      this.enclose(qemu.pid)
      await loadMachine(qemu, files.saved)
      return qemu
    } catch (error) {
      await Qemu.killIn(files.running)
      files.clearRunning()
      throw error instanceof PawlError && files.rest?.state === 'hibernated'
        ? unresumable(`did not load (${error.message})`)
        : error
    }
  }

  private async connect(qemu: Qemu): Promise<Watchdog> {
    const port = await qemu.port(PORTS.stream).catch((error) => qemu.kill().then(() => Promise.reject(error)))
    const watchdog = new Watchdog(qemu, (why) => this.fail(why))
    this.live = { qemu, watchdog, port }
    this.link.attach(port)
    return watchdog
  }

  /** Runs `work`, which stops the guest, with the watchdog excused. Resumes it if `resumes`, and after a failure. */
  private async stopped(work: () => Promise<void>, resumes: boolean): Promise<void> {
    const { live } = this
    if (!live) return work()
    const resume = async (): Promise<void> => {
      live.watchdog.excuse(false)
      await live.qemu.run('cont')
    }
    live.watchdog.excuse(true)
    await work().catch((error) => resume().then(() => Promise.reject(error)))
    if (resumes) await resume()
  }

  private async kill(): Promise<void> {
    const { live } = this
    this.live = undefined
    live?.watchdog.stop()
    await live?.qemu.kill()
  }
}
