import type { BytePath } from '../model/paths.ts'
import type { EngineName, Preserved } from '../protocol/api.ts'
import type { Channel, Handlers } from '../protocol/channel.ts'
import type { HomeEntry } from '../protocol/home-directory.ts'
import type { Resources } from '../protocol/live.ts'
import type { SupervisorCalls, SupervisorEvents } from '../protocol/supervisor.ts'
import type { Layer, Store } from '../store/index.ts'
import type { Layout } from '../tree/layout.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Image } from './vm/images/catalog.ts'
import type { Numbering } from './vm/numbering.ts'
import type { MountOptions, World } from './world.ts'

export const FILES_ONLY: Preserved = { files: true, processes: false, terminals: false, reboot: true }
export const IN_MEMORY: Preserved = { files: true, processes: true, terminals: true, reboot: false }
export const WHOLE_MACHINE: Preserved = { ...IN_MEMORY, reboot: true }

/** What an engine knows of a workspace. */
export interface EngineContext {
  readonly store: Store
  /** Its directory in PAWL_HOME. */
  readonly directory: BytePath
  readonly layout: Layout
  readonly image: Image | undefined
  readonly resources: Resources
  readonly log: { readonly lastStep: number }
}

/** Why a file cannot be stored: its size, its depth, no room on the disk, a read error, or another file of its database. */
export type UnstoredReason = 'size' | 'depth' | 'room' | 'io' | 'companion'

/** A file that only the working files have. For `depth` it is a directory, and stands for all that is in it. */
export interface Unstored {
  key: Key
  reason: UnstoredReason
}

/** The working files on disk, which outlast the supervisor. */
export interface DiskRecord {
  /** The boot of the host in which they were made. */
  boot: string
  world: World
  /** The layout, record level and rules that `world` was made for. */
  purpose: string
  mountRules: Pick<MountOptions, 'hidden' | 'writable' | 'home'>
  layer: number | undefined
  /** What the lower layers show. */
  floor: string
  /** `stored`: the head has all that they hold. `ahead`: processes may have written more. `torn`: they are being rewritten. */
  condition: 'stored' | 'ahead' | 'torn'
  /** What they show, while that is not the head. Only a guest can bring its own up to date. */
  shows?: string | undefined
  /** The first few files that they have and the head lacks, because those could not be stored. */
  unstored?: Unstored[] | undefined
  numbering?: Numbering | undefined
  /** Where a guest has the project, if that has moved since its memory was saved. */
  movedFrom?: BytePath | undefined
}

export interface Blueprint {
  world: World
  layer: Layer | undefined
  base: Tree
  head: Tree
  /** The keys that rules close. */
  closed: Key[]
}

export type SupervisorChannel = Pick<
  Channel<SupervisorCalls, SupervisorEvents>,
  'call' | 'tell' | 'isOpen' | 'closed' | 'close'
>

/** A supervisor that the daemon is connected to. */
export interface Instance {
  readonly channel: SupervisorChannel
  /** Both are idempotent. While it is paused its processes use no CPU, and its files can still be read and edited. */
  pause(): Promise<void>
  resume(): Promise<void>
  /** Replaces the limits. Gives the reason if they do not hold, which is no error. */
  limit(resources: Resources): Promise<string | undefined>
  /** Ends it, with every process and mount. Only with `keep` need its working files stay whole. */
  end(keep: boolean): Promise<void>
}

export type Dial = (handlers: Handlers<SupervisorEvents>) => Instance

/** What differs between ways of running a supervisor. `test/support/conformance.ts` says how each must behave. */
export interface Engine {
  readonly name: EngineName
  readonly preserves: Record<'fork' | 'pause' | 'stop' | 'resize', Preserved>
  /** How long a supervisor may leave a call unanswered before a verb that insists ends it. */
  readonly patienceMs: number
  describe(context: EngineContext, mountOptions: MountOptions): World
  /** Makes the working files afresh. The trees that it names are saved. */
  build(context: EngineContext, blueprint: Blueprint): Promise<Pick<DiskRecord, 'layer' | 'floor' | 'shows'>>
  /** Whether the working files can be used: by a supervisor that still has them, or else by a new one. */
  isWhole(context: EngineContext, disk: DiskRecord): boolean
  drop(context: EngineContext): Promise<void>
  /** `home` has the entries to start with, for a world that builds its home directory. */
  start(context: EngineContext, disk: DiskRecord, home?: HomeEntry[]): Promise<Dial>
  isRunning(context: EngineContext): Promise<boolean>
  /** The supervisor that an earlier daemon started, if it is still there. */
  find(context: EngineContext, disk: DiskRecord): Promise<Dial | undefined>
  /** Ends a supervisor and its processes without its help. Does nothing if none runs. */
  abort(context: EngineContext): Promise<void>
  /** Gives back what the host lent to a supervisor that has ended. */
  release(context: EngineContext): Promise<void>
}
