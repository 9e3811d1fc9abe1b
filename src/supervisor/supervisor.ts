import type { Duplex } from 'node:stream'
import { Beneath, descriptorPath } from '../linux/beneath.ts'
import { Doorbell } from '../linux/doorbell.ts'
import { Editor } from '../linux/editor.ts'
import { tagChildren } from '../linux/processes.ts'
import { PawlError } from '../model/errors.ts'
import { Mutex } from '../model/locks.ts'
import { type BytePath, below } from '../model/paths.ts'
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
import { Census } from './census.ts'
import type { KeeperCalls } from './keeper/keeper.ts'
import { Observer } from './observer.ts'
import { Outlets } from './outlets.ts'
import { Run } from './run.ts'
import { Thread } from './thread.ts'
import type { TracerEvent } from './tracer/dispatcher.ts'
import type { TracerCalls } from './tracer/tracer.ts'
import { Uppers } from './uppers.ts'

/** Holds one workspace's mounts and processes, and serves one daemon at a time. */
export class Supervisor {
  private readonly keeper = new Thread<KeeperCalls>('keeper')
  private readonly tracer = new Thread<TracerCalls, TracerEvent>('tracer')
  private readonly outlets = new Outlets(this.tracer)
  private readonly runs = new Map<Tag, Run>()
  private readonly launching = new Mutex()
  private root: BytePath = ''
  /** They come off before the next command, once their processes have left. */
  private hasLeftoverGates = false
  private channel: Channel<SupervisorEvents, SupervisorCalls> | undefined
  private handlers: Handlers<SupervisorCalls> | undefined

  async start(plan: MountPlan, exit: () => void): Promise<void> {
    const { listener, ...world } = await this.keeper.call('build', plan)
    const { init } = world
    const open = descriptorPath(world.openRoot)
    const doorbell = new Doorbell()
    this.root = `/proc/${init}/root`
    await Promise.all([
      this.tracer.call('attach', { plan, world, listener, doorbell: doorbell.shared }),
      this.outlets.open(open),
    ])
    this.tracer.wake = () => doorbell.ring()
    this.handlers = this.makeHandlers(new Census(this.root), new Uppers(plan.overlays), new Beneath(open), () => {
      setImmediate(exit)
      return { pids: [process.pid, init] }
    })
    process.on('SIGCHLD', () => {
      for (const run of this.runs.values()) run.poll()
    })
  }

  serve(stream: Duplex): void {
    if (!this.handlers) return
    this.channel?.close()
    this.channel = new Channel(stream, 'the daemon', this.handlers)
    this.outlets.use(this.channel)
    void this.channel.closed.then(() => {
      for (const run of this.runs.values()) run.abandon()
      return this.tracer.call('release', {})
    })
  }

  private makeHandlers(
    census: Census,
    uppers: Uppers,
    view: Beneath,
    exit: () => { pids: number[] },
  ): Handlers<SupervisorCalls> {
    const observer = new Observer(census, uppers, this.tracer)
    const editor = new Editor(view, { live: true })
    return {
      ...this.outlets.tunnels.handlers,
      gate: async ({ gates }) => {
        const fresh = await this.gate(gates)
        return { behind: census.behind(fresh.filter(({ rule }) => isRestricted(rule)).map(({ path }) => path)) }
      },
      provide: ({ name, bytes }) => this.outlets.provide(name, bytes),
      reach: ({ id, port }) => this.outlets.reach(id, port),
      hello: () => ({
        version: SUPERVISOR_PROTOCOL,
        runs: [...this.runs].map(([tag, { ending }]) => ({ tag, ending })),
      }),
      launch: (launch) => this.launch(launch),
      wait: ({ tag }) => this.runOf(tag).ended,
      forget: ({ tag }) => void this.runs.delete(tag),
      output: ({ tag }) => this.runOf(tag).transcript.read(),
      input: ({ tag, bytes }) => this.runs.get(tag)?.input(bytes),
      closeOutput: ({ tag, stream }) => this.runs.get(tag)?.closeOutput(stream),
      resize: ({ tag, ...size }) => this.runs.get(tag)?.resize(size),
      signal: ({ tag, signal }) => this.runs.get(tag)?.signal(signal),
      kill: async ({ tags }) => {
        await this.tracer.call('doom', { tags: tags ?? [...new Set(census.processes().map(({ tag }) => tag))] })
        await census.kill(tags)
      },
      processes: () => census.processes(),
      observe: (how) => observer.observe(how),
      peek: () => observer.peek(),
      release: () => this.tracer.call('release', {}),
      read: (range) => uppers.read(range),
      edit: async ({ edits, bytes }) => {
        let at = 0
        try {
          for (const edit of edits) {
            const data = edit.op === 'write' ? bytes.subarray(at, at + edit.length) : undefined
            at += data?.length ?? 0
            editor.apply({ ...edit, path: below(edit.path, '/') }, data)
          }
        } finally {
          view.forget()
          // Replacing a file from outside the gates' namespace takes its gate off.
          await this.gate()
        }
      },
      synced: (sync) => this.tracer.call('synced', sync),
      exit,
    }
  }

  private async gate(gates?: Gate[]): Promise<Gate[]> {
    const { fresh, hasLeftovers } = await this.tracer.call('gate', { gates })
    this.hasLeftoverGates = hasLeftovers
    return fresh
  }

  private runOf(tag: Tag): Run {
    const run = this.runs.get(tag)
    if (!run) throw new PawlError('not-found', `step ${tag} is not running`)
    return run
  }

  private launch({ tag, streams, ...command }: Launch): Promise<void> {
    const run = new Run(this.root, streams, {
      output: async (stream, bytes) => this.channel?.tell('output', { tag, stream, bytes }),
      suspended: () => void this.channel?.tell('suspended', { tag }),
    })
    this.runs.set(tag, run)
    // The tag is a limit of this whole process, so one command starts at a time.
    return this.launching.run(async () => {
      if (streams.terminal) await this.tracer.call('wrap', { tag })
      if (this.hasLeftoverGates) await this.gate()
      tagChildren(tag)
      run.started(await this.keeper.call('start', { ...command, ...run.wiring }))
    })
  }
}
