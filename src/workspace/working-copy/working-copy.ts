import type { Duplex } from 'node:stream'
import type { Dial, Instance, Root, SupervisorChannel } from '../../engines/index.ts'
import type { Handlers } from '../../protocol/channel.ts'
import type { SupervisorEvents, Tag } from '../../protocol/supervisor.ts'
import { Tunnels } from '../../protocol/tunnels.ts'
import type { Tree } from '../../tree/tree.ts'
import { CaptureState } from './capture-state.ts'
import { RulesInForce } from './rules-in-force.ts'
import type { Running } from './running.ts'
import { type Reader, RunningSteps } from './running-steps.ts'
import { StartedServices } from './started-services.ts'

export type SupervisorRequests = Pick<
  Handlers<SupervisorEvents>,
  'ask' | 'withdraw' | 'dial' | 'lookUp' | 'visit' | 'quiet'
>

/** A working copy while its supervisor runs: the daemon's connection to it, and what it knows of the work there. */
export class WorkingCopy {
  readonly instance: Instance
  readonly channel: SupervisorChannel
  readonly roots: Root[]
  /** The tree in the lower layers of the snapshot's overlays, which shows wherever no command has written. */
  readonly lowerTree: Tree
  readonly tunnels = new Tunnels('even')
  readonly steps = new RunningSteps()
  readonly captures = new CaptureState()
  readonly inForce = new RulesInForce()
  readonly services = new StartedServices()
  #paused = false
  #usedAt = Date.now()
  readonly #provided = new Set<string>()
  #useListener: (() => void) | undefined

  constructor(dial: Dial, roots: Root[], lowerTree: Tree, requests: (workingCopy: WorkingCopy) => SupervisorRequests) {
    this.roots = roots
    this.lowerTree = lowerTree
    this.instance = dial({
      output: async ({ tag, stream: name, bytes }) =>
        void (await (this.steps.runs.get(tag)?.client ?? this.steps.readers.get(tag))?.output(name, bytes)),
      suspended: ({ tag }) => this.steps.runs.get(tag)?.client?.suspended(),
      listening: ({ tag, port }) => this.steps.runOf(tag)?.client?.listening?.(port),
      ...this.tunnels.handlers,
      ...requests(this),
    })
    this.channel = this.instance.channel
    this.instance.listenForWake?.(() => this.noteUse())
    this.tunnels.use(this.channel)
  }

  /** Nothing runs, and the head has everything in the working files. */
  get idle(): boolean {
    return this.captures.idle
  }

  get paused(): boolean {
    return this.#paused
  }

  /** When the workspace was last used or active, in milliseconds since the epoch. */
  get usedAt(): number {
    return this.#usedAt
  }

  /** The names of the files that the supervisor has in pawl's own directory. */
  get provided(): ReadonlySet<string> {
    return this.#provided
  }

  /** Records a command that is about to be launched, and so may write at any moment. */
  noteLaunch(tag: Tag, run: Running): void {
    this.captures.noteLaunch()
    this.steps.addRun(tag, run)
  }

  /** Records a reader that is about to be launched. The next capture drops what the tracer has seen of it. */
  noteReader(tag: Tag, reader: Reader): void {
    this.captures.noteLaunch()
    this.steps.addReader(tag, reader)
  }

  notePause(): void {
    this.#paused = true
  }

  noteResume(): void {
    this.#paused = false
  }

  /** Resets the idle time. */
  noteActivity(): void {
    this.#usedAt = Date.now()
  }

  /** Resets the idle time, and tells the listener, which resumes a paused workspace. */
  noteUse(): void {
    this.noteActivity()
    this.#useListener?.()
  }

  /** Sets the one listener of `noteUse`. */
  listenForUse(listener: () => void): void {
    this.#useListener = listener
  }

  /** Records a file that the supervisor has already, so that `provide` does not send it. */
  noteProvided(name: string): void {
    this.#provided.add(name)
  }

  /**
   * Connects to a port in the workspace, or returns undefined if nothing listens there. Traffic on the connection
   * counts as use of the workspace.
   */
  async reach(port: number): Promise<Duplex | undefined> {
    if (!this.channel.isOpen) return undefined
    const id = this.tunnels.nextId()
    const tunnel = this.tunnels.open(id, () => this.noteUse())
    this.noteUse()
    return (await this.channel.tell('reach', { id, port })) ? tunnel : undefined
  }

  /** Puts a file into pawl's own directory in the workspace, unless one of that name is there. */
  async provide(name: string, content: () => Buffer | string): Promise<void> {
    if (this.provided.has(name)) return
    await this.channel.call('provide', { name, bytes: Buffer.from(content()) })
    this.noteProvided(name)
  }
}
