// The interface between the daemon and the engines that run workspaces.
import type { Hint } from '../model/hints.ts'
import type { BytePath } from '../model/paths.ts'
import type { EngineName, Preserved } from '../protocol/api.ts'
import type { Channel, Handlers } from '../protocol/channel.ts'
import type { HomeEntry } from '../protocol/home-directory.ts'
import type { Resources } from '../protocol/live.ts'
import type { SupervisorCalls, SupervisorEvents, Tag } from '../protocol/supervisor.ts'
import type { Layer, Store } from '../store/index.ts'
import type { Layout } from '../tree/layout.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { DiskRecord } from './disk-record.ts'
import type { MountLayout, MountOptions } from './mount-layout.ts'
import type { UpperReader } from './native/disk.ts'
import type { VmFiles } from './vm/files.ts'
import type { Image } from './vm/images/catalog.ts'
import type { Needs } from './vm/needs.ts'
import type { Numbering, Tags } from './vm/numbering.ts'

export const FILES_ONLY: Preserved = { files: true, processes: false, terminals: false, reboot: true }
export const IN_MEMORY: Preserved = { files: true, processes: true, terminals: true, reboot: false }
export const WHOLE_MACHINE: Preserved = { ...IN_MEMORY, reboot: true }

/** The limits on all of a tenant's workspaces together. `memory` is what its virtual machines leave. */
export interface TenantResources extends Resources {
  /** Tells the tenant apart from every other on this machine, also from those of another PAWL_HOME. */
  key: string
  processes?: number | undefined
}

/** What a workspace's processes use. */
export interface Reading {
  /** Names the counter that `cpuMs` was read from. Each counter starts at 0. */
  counter: string
  /** The CPU time so far, including that of processes that have ended. */
  cpuMs: number
  /** The bytes in use now, without the cache of files. For a virtual machine, all that it has. */
  memory: number
}

/** How often the kernel has held a workspace's processes to a limit since it started. */
export interface Strain {
  memoryKills: number
  refusedForks: number
  /** How many processes and threads the whole tenant has now. */
  tenantProcesses: number
}

/** What an engine knows of a workspace. */
export interface EngineContext {
  readonly store: Store
  /** The workspace's directory in PAWL_HOME. */
  readonly directory: BytePath
  readonly layout: Layout
  readonly image: Image | undefined
  readonly resources: Resources
  /** Undefined for the local tenant. */
  readonly tenantResources?: TenantResources | undefined
  readonly log: { readonly lastStep: number }
}

/** What an engine builds the working files from. */
export interface WorkingFilesPlan {
  world: MountLayout
  layer: Layer | undefined
  base: Tree
  head: Tree
  /** The keys that rules close. */
  closed: Key[]
  /** The workspace has neither a directory nor a Git URL. */
  isProjectless: boolean
}

export type SupervisorChannel = Pick<
  Channel<SupervisorCalls, SupervisorEvents>,
  'call' | 'tell' | 'isOpen' | 'closed' | 'close' | 'onFailure'
>

/** The memory of a running instance, which can be saved and later resumed, also by another workspace. */
export interface Memory {
  /** What a host needs to resume it. */
  readonly needs: Needs
  readonly files: VmFiles
  /** The tags by which the processes in it know their steps. */
  readonly tags: Tags
  /** Brings `files` up to date, and returns for how many milliseconds the processes were paused. */
  save(goOn: boolean): Promise<number>
}

/** Why resource limits are not enforced, and what would change that. */
export interface Unenforced {
  reason: string
  hint?: Hint
  /** The limits that hold instead. */
  instead?: Resources
}

/** A supervisor that the daemon is connected to. An optional member is absent if the engine has no such ability. */
export interface Instance {
  readonly channel: SupervisorChannel
  /** `pause` and `resume` are idempotent. Paused processes use no CPU, and files can still be read and edited. */
  pause(): Promise<void>
  resume(): Promise<void>
  /** Replaces the resource limits. If they cannot be enforced, returns the reason and does not throw. */
  limit(resources: Resources): Promise<Unenforced | undefined>
  measure(): Reading
  strain?(): Strain
  /** Ends the supervisor, with every process and mount. The working files need to stay usable only with `keep`. */
  end(keep: boolean): Promise<void>
  /** Why the instance stopped by itself, if that is known. */
  readonly failure?: Error | undefined
  readonly memory?: Memory
  /** The disk image that lies beneath the overlays outside the project, in place of the host's files. */
  readonly imageFile?: string
  readonly isHibernated?: boolean
  /** Saves the paused instance to disk, and frees its memory. */
  hibernate?(): Promise<void>
  /** Loads a hibernated instance again. Its processes stay paused. */
  wake?(): Promise<void>
  /** Sets the one listener that is called whenever the instance has woken. */
  listenForWake?(listener: () => void): void
  /** Maps a recorded tag to its step, where they can differ. Undefined if the processes came from saved memory. */
  ownStepOf?(tag: Tag): number | undefined
  /** Copies in a closed file of the host's for an approved read, where the supervisor cannot open it itself. */
  sendFile?(file: { path: BytePath; mode: number; bytes: Buffer }): Promise<void>
  /** Reads the overlays' upper directories without the supervisor's help. */
  readUppers?(windowBytes: number): UpperReader
}

/** Completes the connection to a supervisor, given the handlers for its events. */
export type Dial = (handlers: Handlers<SupervisorEvents>) => Instance

/** What differs between ways of running a supervisor. `test/support/conformance.ts` says how each must behave. */
export interface Engine {
  readonly name: EngineName
  readonly preserves: Record<'fork' | 'pause' | 'stop' | 'resize', Preserved>
  /** How long a supervisor may leave a call unanswered before a verb that must go through kills it. */
  readonly patienceMs: number
  /** Commands run on the host's own system, with its programs and `skip:` directories, and not on an image. */
  readonly usesHostSystem: boolean
  /** The working files are plain files, which the daemon can read and which outlast a supervisor that was killed. */
  readonly hasPlainFiles: boolean
  /** The snapshot's layer is mounted as it is, so an edit of a hard-linked file on the host shows in the workspace. */
  readonly mountsSnapshot: boolean
  /** Stopped working files are worth keeping when the head moves, and are brought up to date when they start. */
  readonly updatesOnStart: boolean
  /** Its instances can hibernate, so their processes can outlast the daemon. */
  readonly hibernates: boolean
  /** Present if an instance keeps the size that it started with, so that a resize is a restart. */
  readonly fixedSize?: {
    /** The size that an instance gets for these limits. */
    sizeFor(resources: Resources): Resources
    /** Makes sure that an instance with these limits can start. */
    prepare(context: EngineContext, resources: Resources): Promise<void>
  }
  /** Returns the numbering for a new supervisor, if the engine's tags can differ from step numbers. */
  startNumbering?(context: EngineContext): Numbering
  describe(context: EngineContext, mountOptions: MountOptions): MountLayout
  /** Makes the working files afresh. The trees whose ids it returns are saved in the store. */
  build(context: EngineContext, plan: WorkingFilesPlan): Promise<Pick<DiskRecord, 'layer' | 'floor' | 'shows'>>
  /** Whether the working files can be used: by a supervisor that still has them, or else by a new one. */
  isWhole(context: EngineContext, disk: DiskRecord): boolean
  /** What to tell the user of working files that are not whole, if more is known than that. */
  explainLoss?(context: EngineContext): Error | undefined
  drop(context: EngineContext): Promise<void>
  /** Starts a supervisor. `home` has the first entries of the home directory, if the mount layout builds one. */
  start(context: EngineContext, disk: DiskRecord, home?: HomeEntry[]): Promise<Dial>
  isRunning(context: EngineContext): Promise<boolean>
  /** The supervisor that an earlier daemon started, if it is still there. */
  find(context: EngineContext, disk: DiskRecord): Promise<Dial | undefined>
  /** Ends a supervisor and its processes without its help. Does nothing if none runs. */
  abort(context: EngineContext): Promise<void>
  /** Frees the host's resources, such as control groups, that a supervisor used. Call it once that has ended. */
  release(context: EngineContext): Promise<void>
}

export type Engines = Readonly<Record<EngineName, Engine>>
