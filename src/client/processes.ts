import { PawlError } from '../model/errors.ts'
import { parseSize } from '../model/units.ts'
import { type Forward, LATEST, type Notice, type ProcessInfo, type Step, type WorkspaceInfo } from '../protocol/api.ts'
import type { Transition } from '../protocol/live.ts'
import { Attachment } from './attachment.ts'
import { Changes } from './changes.ts'
import type { Connection } from './connection.ts'
import type { Reference } from './evidence.ts'
import {
  type BackgroundOptions,
  type Command,
  type ExecOptions,
  type ExecResult,
  exec,
  type Process,
  startInBackground,
  stepPath,
  waitFor,
} from './exec.ts'
import { Link } from './link.ts'
import { Services } from './services.ts'

/** The methods of a workspace that start its processes, follow them, limit them and stop them. */
export class Processes extends Changes {
  readonly #link: Link

  constructor(connection: Connection, info: WorkspaceInfo) {
    super(connection, info)
    this.#link = new Link(connection, info)
  }

  get services(): Services {
    return new Services(this.#link)
  }

  /** Starts a command as one step, and returns at once. */
  exec(command: Command, options: BackgroundOptions): Promise<Process>
  /** Runs a command as one step. It resolves whatever the exit status, once the checkpoint is stored. */
  exec(command: Command, options?: ExecOptions & { background?: false }): Promise<ExecResult>
  exec(
    command: Command,
    options: BackgroundOptions | (ExecOptions & { background?: false }) = {},
  ): Promise<Process | ExecResult> {
    return options.background ? startInBackground(this.#link, command, options) : exec(this.#link, command, options)
  }

  /**
   * Attaches to a step's command, by default the latest that is still running. Without `offset`, the output begins with
   * the terminal's current screen, or with the first byte if there is no terminal.
   */
  attach(step: Reference = LATEST, options: { offset?: number | undefined } = {}): Promise<Attachment> {
    return Attachment.open(this.#link, stepPath(step), options.offset)
  }

  wait(step: Reference, options: { signal?: AbortSignal } = {}): Promise<Step> {
    return waitFor(this.#link, step, options.signal)
  }

  processes(): Promise<ProcessInfo[]> {
    return this.#link.get('processes')
  }

  /**
   * Forwards a port on the host's loopback to `port` in the workspace, until the workspace stops. A `hostPort` of 0
   * takes any free port.
   */
  forward(port: number, options: { hostPort?: number | undefined } = {}): Promise<Forward> {
    return this.#link.post('forwards', { port, ...options })
  }

  async kill(step: Reference): Promise<void> {
    await this.#link.post(`${stepPath(step)}/kill`, {})
  }

  /** Runs `setup:` from pawl.yaml again, even if it has already run. */
  setup(): Promise<{ notices: Notice[] }> {
    return this.#link.post('setup', { ambient: this.#link.connection.ambient })
  }

  pause(): Promise<Transition> {
    return this.#link.post('pause')
  }

  resume(): Promise<Transition> {
    return this.#link.post('resume', { ambient: this.#link.connection.ambient })
  }

  /**
   * Sets the workspace's CPU and memory limits. `memory` is a number of bytes, or a size such as `2GiB`. Null resets a
   * limit to the one in the policy.
   */
  async resize({
    cpus,
    memory,
  }: {
    cpus?: number | null | undefined
    memory?: number | string | null | undefined
  }): Promise<Transition> {
    const bytes = typeof memory === 'string' ? parseSize(memory) : memory
    if (bytes === undefined && memory !== undefined)
      throw new PawlError('invalid', `${JSON.stringify(memory)} is no size`, { hint: 'write it like 512MiB or 2GiB' })
    return this.#link.post('resize', { cpus, memory: bytes })
  }

  stop(options: { force?: boolean | undefined } = {}): Promise<Transition> {
    return this.#link.post('stop', options)
  }
}
