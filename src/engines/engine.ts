import type { Duplex } from 'node:stream'
import type { BytePath } from '../model/paths.ts'
import type { EngineName } from '../protocol/api.ts'
import type { Channel } from '../protocol/channel.ts'
import type { Preserved, Resources } from '../protocol/live.ts'
import type { SupervisorCalls, SupervisorEvents } from '../protocol/supervisor.ts'

/** A supervisor that is running, and its workspace's directory in PAWL_HOME. */
export interface Instance {
  directory: BytePath
  channel: Channel<SupervisorCalls, SupervisorEvents>
}

/** What differs between ways of running a supervisor. `test/support/conformance.ts` says how each must behave. */
export interface Engine {
  readonly name: EngineName
  readonly preserves: Record<'fork' | 'pause' | 'stop' | 'resize', Preserved>
  /** The stream to a supervisor that an earlier daemon started, if it still runs. */
  find(directory: BytePath): Promise<Duplex | undefined>
  /** Both are idempotent. While it is paused its processes use no CPU, and its files can still be read and edited. */
  pause(instance: Instance): Promise<void>
  resume(instance: Instance): Promise<void>
  /** Replaces the limits. Gives the reason if they cannot be enforced on this host, which is no error. */
  limit(instance: Instance, resources: Resources): Promise<string | undefined>
  /** Ends a supervisor and its processes without its help. Does nothing if there is none. */
  abort(directory: BytePath): Promise<void>
  /** Gives back what the host lent to a supervisor that has ended. */
  release(directory: BytePath): Promise<void>
}
