import { constants } from 'node:os'
import type { Duplex } from 'node:stream'
import { Beneath, descriptorPath } from '../linux/beneath.ts'
import { Editor } from '../linux/editor.ts'
import { tagChildren } from '../linux/processes/processes.ts'
import { Doorbell } from '../linux/seccomp/doorbell.ts'
import { statsBeneath } from '../linux/stats-beneath.ts'
import { tolerate } from '../model/errors.ts'
import { Mutex } from '../model/locks.ts'
import { type BytePath, below, parentOf } from '../model/paths.ts'
import { type Gate, isRestricted } from '../model/rules.ts'
import { Channel, type Handlers } from '../protocol/channel.ts'
import {
  type Launch,
  type MountPlan,
  SUPERVISOR_PROTOCOL,
  type SupervisorCalls,
  type SupervisorEvents,
  type Tag,
} from '../protocol/supervisor.ts'
import { type FreezeMethod, Freezer } from './freezer.ts'
import { freezeBySeizing } from './freezing/seizing.ts'
import { stampOfReplicas } from './host/replica-stamp.ts'
import { IdleDetector } from './idle-detector.ts'
import type { BuiltMounts } from './keeper/build-mounts.ts'
import type { Command } from './keeper/command.ts'
import type { KeeperCalls } from './keeper/keeper.ts'
import { Observer } from './observer.ts'
import { OutboundConnections } from './outbound-connections.ts'
import { ProcessTable } from './process-table.ts'
import { Runs, type Starter } from './runs.ts'
import { seed } from './seed.ts'
import { Thread } from './thread.ts'
import type { TracerEvent } from './tracer/dispatcher.ts'
import type { TracerCalls } from './tracer/tracer.ts'
import { Uppers } from './uppers.ts'

const { SIGINT, SIGTERM, SIGKILL } = constants.signals
const ENDING_SIGNALS = [SIGINT, SIGTERM, SIGKILL]
const RELEASE_AFTER_MS = 2000

/** The parts of a supervisor that differ in a virtual machine. */
export interface SupervisorOverrides {
  freezeMethod(processTable: ProcessTable): FreezeMethod
  /** Returns the handlers for the daemon's calls. `init` is the first process of the workspace. */
  handlers(usual: Handlers<SupervisorCalls>, init: number): Handlers<SupervisorCalls>
}

const NATIVE: SupervisorOverrides = { freezeMethod: freezeBySeizing, handlers: (usual) => usual }

/** Holds one workspace's mounts and processes, and serves one daemon at a time. */
export class Supervisor {
  private readonly keeper = new Thread<KeeperCalls>('keeper')
  /** The second keeper thread, which starts checks. It is created for the first check. */
  private prober: { thread: Thread<KeeperCalls>; listener: number } | undefined
  private readonly tracer = new Thread<TracerCalls, TracerEvent>('tracer')
  private readonly outbound = new OutboundConnections(this.tracer)
  private readonly watched = new Set<Tag>()
  private readonly launching = new Mutex()
  /** Whether each command needs the gates updated: obsolete ones remain, or a built directory follows the host. */
  private gatesNeedUpdates = false
  private hasUnmountedGates = false
  /** The overlays in the built directories, as the tracer last named them. */
  private builtOverlays: BytePath[] = []
  /** The top directories of the plan's overlays. */
  private tops: BytePath[] = []
  private preparedFor: Tag | undefined
  /** The stamp of the replicas at their last update. While it is unchanged, they need no update. */
  private caughtUpAt: string | undefined
  private releasing: NodeJS.Timeout | undefined
  private editsUnderWay = 0
  /** Whether the overlays may have cached some of the host's files since they were last refreshed while nothing ran. */
  private hasCachedFiles = false
  private channel: Channel<SupervisorEvents, SupervisorCalls> | undefined
  private ready:
    | { handlers: Handlers<SupervisorCalls>; runs: Runs; observer: Observer; processTable: ProcessTable }
    | undefined

  async start(plan: MountPlan, exit: () => void, overrides = NATIVE): Promise<void> {
    const { listener, ...builtMounts } = await this.keeper.call('build', plan)
    const { init } = builtMounts
    this.tops = plan.overlays.map(({ target }) => target)
    const open = descriptorPath(builtMounts.openRoot)
    const doorbell = new Doorbell()
    const root = `/proc/${init}/root`
    const processTable = new ProcessTable(root)
    await Promise.all([
      this.tracer.call('attach', { plan, builtMounts, listener, doorbell: doorbell.shared }),
      this.outbound.open(open, processTable),
    ])
    this.tracer.wake = () => doorbell.ring()
    const freezer = new Freezer(overrides.freezeMethod(processTable))
    const runs = new Runs(root, {
      start: (launch, command) => this.startCommand(builtMounts, launch, command),
      clear: (tag) => processTable.kill([tag]).then(() => freezer.untilThawed()),
    })
    const idleDetector = new IdleDetector(
      processTable,
      (tag) => (runs.find(tag)?.isStepwise ?? this.watched.has(tag)) && void this.channel?.tell('quiet', { tag }),
    )
    this.outbound.onWrite = (tag) => idleDetector.wrote(tag)
    const uppers = new Uppers(plan.overlays)
    const observer = new Observer({ processTable, uppers, runs, freezer, tracer: this.tracer })
    const handlers: Handlers<SupervisorCalls> = {
      ...this.fileHandlers(processTable, observer, uppers, new Beneath(open)),
      ...this.runHandlers(processTable, runs, idleDetector),
      ...this.outbound.tunnels.handlers,
      prepare: ({ tag }) => this.launching.run(() => this.prepare(builtMounts, tag)),
      provide: ({ name, bytes }) => this.outbound.provide(name, bytes),
      seed: ({ path, bytes }) => seed(open, path, bytes),
      reach: ({ id, port }) => this.outbound.reach(id, port),
      hello: () => ({ version: SUPERVISOR_PROTOCOL, frozen: freezer.isPaused }),
      freeze: ({ frozen }) => (frozen ? freezer.freeze('pause') : freezer.thaw('pause')),
      usage: () => ({ cpuMs: processTable.cpuMs() }),
      ports: () => processTable.ports(),
      enclose: ({ files }) => this.tracer.call('enclose', { files, spared: init }),
      exit: () => {
        setImmediate(exit)
        return { pids: [process.pid, init] }
      },
    }
    this.ready = { handlers: overrides.handlers(handlers, init), runs, observer, processTable }
  }

  /** Resolves when the keeper and tracer threads have loaded, so that a VM template is saved with them ready. */
  async untilLoaded(): Promise<void> {
    await Promise.all([this.keeper.loaded, this.tracer.loaded])
  }

  /** Serves a daemon in place of the previous one. Resolves when it has disconnected. */
  async serve(stream: Duplex): Promise<void> {
    if (!this.ready) return
    this.channel?.close()
    const channel = new Channel<SupervisorEvents, SupervisorCalls>(stream, 'the daemon', this.ready.handlers)
    this.channel = channel
    this.outbound.use(channel)
    await channel.closed
    this.ready.runs.detachAll()
    // The daemon may have died in the middle of a checkpoint.
    await this.ready.observer.proceed()
    await Promise.all([this.tracer.call('release', {}), this.tracer.call('closeCalls', {})])
  }

  get isServing(): boolean {
    return this.channel?.isOpen === true
  }

  private runHandlers(processTable: ProcessTable, runs: Runs, idleDetector: IdleDetector) {
    return {
      runs: () => runs.rows(),
      launch: (launch) =>
        runs.launch(launch, {
          output: async (stream, bytes) => this.channel?.tell('output', { tag: launch.tag, stream, bytes }),
          suspended: () => void this.channel?.tell('suspended', { tag: launch.tag }),
        }),
      wait: ({ tag }) => runs.get(tag).ended,
      calling: (calling) => this.tracer.call('calling', { calling, present: processTable.pids(calling.run) }),
      forget: ({ tag, late, keepWatching }) => {
        if (late) return runs.forgetLate(tag)
        runs.forget(tag)
        if (keepWatching) return
        if (this.watched.delete(tag)) void this.tracer.call('watch', { tag, on: false })
        idleDetector.forget(tag)
      },
      close: ({ tag }) => runs.close(tag),
      detach: ({ tag }) => runs.find(tag)?.detach(),
      output: ({ tag, late, ...wanted }) => (late ? runs.lateOutput(tag, wanted) : runs.get(tag).output(wanted)),
      tail: ({ tag, from, paces }) => runs.find(tag)?.tail(from, paces) ?? null,
      screen: ({ tag }) => runs.find(tag)?.screen?.read() ?? null,
      input: ({ tag, bytes }) => runs.find(tag)?.input(bytes),
      closeOutput: ({ tag, stream }) => runs.find(tag)?.closeOutput(stream),
      resize: ({ tag, ...size }) => runs.find(tag)?.resize(size),
      signal: ({ tag, signal, leaderOnly }) => {
        if (ENDING_SIGNALS.includes(signal)) runs.letEnd([tag])
        runs.find(tag)?.signal(signal, leaderOnly)
      },
      kill: async ({ tags }) => {
        runs.letEnd(tags)
        await this.tracer.call('doom', { tags: tags ?? [...new Set(processTable.processes().map(({ tag }) => tag))] })
        // Wait for a command that is just starting, so that the kill finds it.
        await this.launching.run(() => undefined)
        await processTable.kill(tags)
      },
      processes: ({ withWriting }) =>
        processTable
          .processes()
          .map((row) => (withWriting ? { ...row, writing: processTable.writtenBy(row.pid) } : row)),
    } satisfies Partial<Handlers<SupervisorCalls>>
  }

  private fileHandlers(processTable: ProcessTable, observer: Observer, uppers: Uppers, view: Beneath) {
    const editor = new Editor(view, { live: true })
    return {
      gate: async (wanted) => {
        const fresh = await this.gate(wanted)
        return { behind: processTable.behind(fresh.filter(({ rule }) => isRestricted(rule)).map(({ path }) => path)) }
      },
      observe: (how) => {
        this.hasCachedFiles = true
        this.releaseHostFilesSoon()
        return observer.observe(how)
      },
      proceed: () => observer.proceed(),
      peek: () => observer.peek(),
      release: () => this.tracer.call('release', {}),
      read: (range) => uppers.read(range),
      edit: async ({ edits, bytes }) => {
        let at = 0
        this.editsUnderWay++
        try {
          for (const edit of edits) {
            const data = edit.op === 'write' ? bytes.subarray(at, at + edit.length) : undefined
            at += data?.length ?? 0
            if (edit.op === 'rmdir' && this.builtOverlays.includes(edit.path)) await this.tracer.call('vacate', edit)
            const apply = (): boolean => editor.apply({ ...edit, path: below(edit.path, '/') }, data) ?? true
            if (tolerate(['EOVERFLOW'], apply)) continue
            view.forget()
            await this.tracer.call('copyUp', { directory: edit.op === 'settle' ? edit.path : parentOf(edit.path) })
            apply()
          }
        } finally {
          this.editsUnderWay--
          view.forget()
          // Replacing a file from outside the gates' namespace takes its gate off.
          await this.gate()
        }
      },
      stat: ({ paths }) => statsBeneath(view, paths),
      synced: (sync) => this.tracer.call('synced', sync),
    } satisfies Partial<Handlers<SupervisorCalls>>
  }

  private async gate(wanted: Parameters<TracerCalls['gate']>[0] = {}): Promise<Gate[]> {
    const { fresh, needsUpdates, hasUnmounted, overlays } = await this.tracer.call('gate', wanted)
    this.builtOverlays = overlays
    this.caughtUpAt = undefined
    this.gatesNeedUpdates = needsUpdates
    this.hasUnmountedGates = hasUnmounted
    this.releaseHostFilesSoon()
    return fresh
  }

  /**
   * Starts a command with its step's tag. The child inherits the tag from a resource limit of this whole process, so
   * only one command starts at a time.
   */
  private startCommand(
    builtMounts: BuiltMounts,
    { tag, probed, stepwise }: Launch,
    command: Command,
  ): ReturnType<Starter['start']> {
    return this.launching.run(async () => {
      if (command.jobControl) await this.tracer.call('wrap', { tag })
      if (stepwise && this.watched.add(tag)) await this.tracer.call('watch', { tag, on: true })
      if (this.preparedFor !== tag) await this.prepare(builtMounts, tag)
      this.preparedFor = undefined
      if (!this.tops.includes(command.cwd)) await this.tracer.call('copyUp', { directory: command.cwd })
      const keeper = probed ? await this.proberFor(builtMounts, tag) : this.keeper
      tagChildren(tag)
      return keeper.call('start', command)
    })
  }

  /** Lets the next command see the host as it is now. */
  private async prepare(builtMounts: BuiltMounts, tag: Tag): Promise<void> {
    const stamp = stampOfReplicas(builtMounts.replicas)
    if (this.gatesNeedUpdates) await this.gate()
    else if (stamp === undefined || stamp !== this.caughtUpAt) {
      const { hasOverlays } = await this.tracer.call('catchUp', {})
      this.caughtUpAt = hasOverlays ? undefined : stamp
    }
    await this.keeper.call('refresh', { overlays: this.builtOverlays })
    // The refresh can reveal a file that the overlay's cached names hid when its gate was to be mounted.
    if (this.hasUnmountedGates) await this.gate()
    this.preparedFor = tag
  }

  /**
   * A deleted file keeps its disk space for as long as a mount or an overlay's cache refers to it. So the caches are
   * dropped once nothing runs, and the large files that are mounted are checked until none is left.
   */
  private releaseHostFilesSoon(): void {
    const release = async (): Promise<void> => {
      this.releasing = undefined
      if (this.hasCachedFiles && this.ready?.processTable.isEmpty) {
        this.hasCachedFiles = false
        this.preparedFor = undefined
        await this.keeper.call('refresh', { overlays: this.builtOverlays })
      }
      // An update of the mounts would put back one that an edit has just vacated. Each edit ends by starting this timer.
      if (this.editsUnderWay > 0) return
      const { hasLargeFiles } = await this.tracer.call('unmountDeleted', {})
      if (hasLargeFiles) this.releaseHostFilesSoon()
    }
    // After a failure the next command does the same, and reports what is wrong.
    this.releasing ??= setTimeout(() => this.launching.run(release).catch(() => undefined), RELEASE_AFTER_MS).unref()
  }

  private async proberFor(builtMounts: BuiltMounts, tag: Tag): Promise<Thread<KeeperCalls>> {
    if (!this.prober) {
      const thread = new Thread<KeeperCalls>('keeper')
      this.prober = { thread, listener: await thread.call('join', builtMounts) }
    }
    await this.tracer.call('probe', { tag, listener: this.prober.listener })
    return this.prober.thread
  }
}
