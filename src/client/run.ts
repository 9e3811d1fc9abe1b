// The channels on which commands run. A channel to the local daemon is kept for a moment, for the next command.
import type { Socket } from 'node:net'
import { errnoOf } from '../model/errors.ts'
import { Channel, type Handlers } from '../protocol/channel.ts'
import type { RunCalls, RunEvents } from '../protocol/run.ts'
import type { Connection } from './connection.ts'

/** How long a channel waits for another command before it is closed. */
const IDLE_MS = 5000

/** For each connection, at most one idle channel for each workspace, by the workspace's path in the API. */
const idleChannels = new WeakMap<Connection, Map<string, RunChannel>>()

export class RunChannel extends Channel<RunCalls, RunEvents> {
  private readonly socket: Socket
  private readonly events: Handlers<RunEvents>
  private readonly idle: Map<string, RunChannel>
  private readonly path: string
  private idleTimer: NodeJS.Timeout | undefined

  private constructor(socket: Socket, events: Handlers<RunEvents>, idle: Map<string, RunChannel>, path: string) {
    super(socket, 'the daemon', events)
    this.socket = socket
    this.events = events
    this.idle = idle
    this.path = path
  }

  /** Returns a channel on which a command can be run in a workspace: an idle one, or else a new one. */
  static async open(connection: Connection, workspace: number, events: Handlers<RunEvents>): Promise<RunChannel> {
    const path = `/workspaces/${workspace}/run` as const
    await connection.waitForHolds(path)
    const idle = idleChannels.get(connection) ?? new Map<string, RunChannel>()
    idleChannels.set(connection, idle)
    const kept = idle.get(path)
    idle.delete(path)
    if (!kept?.isOpen) return new RunChannel(await connection.upgrade(path), { ...events }, idle, path)
    clearTimeout(kept.idleTimer)
    kept.socket.ref()
    Object.assign(kept.events, events)
    return kept
  }

  /**
   * Whether the channel was kept for a daemon that has ended since. The kernel gives these errors only if the other end
   * left something unread. So if the request to run was all that was sent, the command did not start.
   */
  get wasStale(): boolean {
    return this.idleTimer !== undefined && ['ECONNRESET', 'EPIPE'].includes(errnoOf(this.socket.errored) ?? '')
  }

  /** Keeps the channel for the workspace's next command. An idle channel does not keep the process alive. */
  keep(): void {
    this.idle.get(this.path)?.close()
    this.idle.set(this.path, this)
    this.socket.unref()
    this.idleTimer = setTimeout(() => {
      if (this.idle.get(this.path) !== this) return
      this.idle.delete(this.path)
      this.close()
    }, IDLE_MS).unref()
  }
}
