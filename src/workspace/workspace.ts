import type { TenantLimits, Vault } from '../control/index.ts'
import { Forwards, Secrets } from '../egress/index.ts'
import {
  type Engine,
  type EngineContext,
  type Engines,
  type Image,
  type TenantResources,
  withinLimits,
} from '../engines/index.ts'
import { type History, Log, Redactor } from '../evidence/index.ts'
import { Positions, type State, type Tips } from '../graph/index.ts'
import type { KnownAgent } from '../model/agents.ts'
import { PawlError } from '../model/errors.ts'
import type { Subject } from '../model/hints.ts'
import { Mutex } from '../model/locks.ts'
import { DEFAULT_WORKSPACE, isCustomer, LOCAL_TENANT } from '../model/names.ts'
import { type BytePath, readable } from '../model/paths.ts'
import type { Env } from '../model/programs.ts'
import type { Role } from '../model/roles.ts'
import type { Notice, WorkspaceInfo, WorkspaceState } from '../protocol/api.ts'
import type { EventBody, Limits, Resources } from '../protocol/live.ts'
import type { ReviewSummary } from '../protocol/record.ts'
import type { PolicyInForce, Project } from '../sources/index.ts'
import type { Store } from '../store/index.ts'
import type { Layout } from '../tree/layout.ts'
import type { Tree } from '../tree/tree.ts'
import type { EventBus } from './event-bus.ts'
import { earliest } from './limits/admission.ts'
import type { AwakeWorkspaces } from './limits/awake.ts'
import type { Meter } from './limits/meter.ts'
import type { Questions } from './questions.ts'
import { Scratch } from './scratch.ts'
import { secretSourceOf } from './secret-source.ts'
import type { AgentState } from './settings/agent-state.ts'
import type { Config } from './settings/config.ts'
import type { Ownership } from './settings/ownership.ts'
import { decodeSettings, type Settings } from './settings/settings.ts'
import type { WorkingState } from './settings/working-state.ts'
import type { WorkspaceRow } from './tables/workspaces.ts'
import type { Starter } from './working-copy/origin.ts'
import type { SupervisorRequests, WorkingCopy } from './working-copy/working-copy.ts'

/** Who asked for a step, and through what. */
export interface Caller {
  actor: string
  trigger: string
  triggerId?: number | undefined
  role: Role
  /** The caller can access only some workspaces, so nothing that it does may affect the others. */
  isScoped?: boolean | undefined
  /**
   * The caller came through `serve --engine vm`, so each workspace with no project that it makes is a virtual machine.
   */
  needsVm?: boolean | undefined
  /** For an agent, the step that it runs in. */
  inside?: { workspace: number; step: number } | undefined
  session?: string | undefined
  /** The built-in agent of that session. */
  profile?: KnownAgent | undefined
  unattended?: boolean | undefined
  /** Where the caller has fetched outside text from, such as a web page, if it has. */
  fetched?: string | undefined
  /**
   * The environment to use as the host's, for a caller whose own environment cannot serve, such as one with a token.
   */
  host?: Env | undefined
  /** The caller's own variables, if it sent them. They are used to decide whether a check is fresh. */
  variables?: Record<string, string> | undefined
  /** For a caller inside a workspace, the variables that its outermost enclosing command was started with. */
  starter?: Starter | undefined
}

/** Builds the handlers for the requests that a workspace's supervisor sends to the daemon. */
export type Services = (workspace: Workspace, workingCopy: WorkingCopy) => SupervisorRequests

/** What every workspace of one PAWL_HOME needs from the registry. */
export interface WorkspaceDependencies {
  store: Store
  engines: Engines
  vault: Vault
  /** Runs a verb of this project. See `Registry.inProject`. */
  inProject<T>(project: Project, verb: () => Promise<T> | T): Promise<T>
  services: Services
  questions: Questions
  eventBus: EventBus
  limits: TenantLimits
  awake: AwakeWorkspaces
  meter: Meter
  /** Builds the review summary. It is injected, because it needs the session layer. */
  summarize(workspace: Locked, caller: Caller, start?: Tree): Promise<ReviewSummary>
  /** Brings the head up to date with what processes wrote. It is injected, because it needs the runtime layer. */
  captureChanges(workspace: Locked, options?: { full: boolean }): Promise<void>
  resourcesOf(tenant: string): TenantResources
}

declare const IS_LOCKED: unique symbol
declare const IS_CAPTURED: unique symbol
declare const IS_FULLY_CAPTURED: unique symbol

/**
 * A workspace whose lock the caller holds. `withLock`, `withOwnLock` and the registry's exclusive locks hand one to their
 * callback, which must not use it as such afterwards. The lock is not re-entrant, so a function that takes a `Locked`
 * must not wait for `withLock` on the same workspace.
 */
export type Locked = Workspace & { readonly [IS_LOCKED]: true }
/** A locked workspace whose changes were captured when its lock was taken. */
export type Captured = Locked & { readonly [IS_CAPTURED]: true }
/** As `Captured`, for a full capture. */
export type FullyCaptured = Captured & { readonly [IS_FULLY_CAPTURED]: true }

/** What a verb gets with the lock, for each kind of capture. */
export interface LockedAfter {
  /** Nothing is captured. The verb does not read the head, or must do something else before it captures. */
  none: Locked
  /** The head gets what processes are known to have written. */
  changes: Captured
  /** All the working files are scanned, which also finds writes that were not traced. */
  full: FullyCaptured
}
export type CaptureMode = keyof LockedAfter

/** A workspace as the catalog has it. Only a `Transaction` changes it; the verbs are functions over it. */
export class Workspace implements History, EngineContext, Settings {
  readonly id: number
  readonly name: string
  readonly tenant: string
  readonly store: Store
  readonly project: Project
  readonly log: Log
  readonly positions: Positions
  readonly directory: BytePath
  readonly services: Services
  readonly questions: Questions
  readonly redactor = new Redactor()
  readonly secrets: Secrets
  readonly eventBus: EventBus
  /** Notices to send with the next response. */
  readonly pendingNotices: Notice[] = []
  readonly forwards = new Forwards(async (port) => this.workingCopy?.reach(port))
  /** Held while `setup:` runs and services start, which takes the workspace's lock many times. */
  readonly provisioning = new Mutex()
  /** Held from choosing a terminal's name until it is in use. */
  readonly naming = new Mutex()
  /** Callbacks that run after each committed transaction, which may have moved the head. */
  readonly headWatchers = new Set<() => void>()
  /** The host's environment as the last command from outside gave it. It may hold secrets, so it is not stored. */
  callerEnv: Env | undefined
  state: State
  config: Config
  ownership: Ownership
  workingState: WorkingState
  agentState: AgentState
  workingCopy: WorkingCopy | undefined
  removed = false
  /** The value of `Graph.applies` when `refreshBase` last compared the base with the graph. */
  appliesSeen: number | undefined
  private lastEmittedState: WorkspaceState = 'stopped'
  private readonly createdAt: string
  private readonly mutex = new Mutex()
  private readonly registry: WorkspaceDependencies

  constructor(registry: WorkspaceDependencies, project: Project, row: WorkspaceRow) {
    const { store, services, questions, eventBus } = registry
    this.registry = registry
    this.secrets = new Secrets(secretSourceOf(this, registry.vault))
    this.eventBus = eventBus
    this.services = services
    this.questions = questions
    this.id = row.id
    this.name = row.name
    this.tenant = row.tenant
    this.createdAt = row.created_at
    this.store = store
    this.project = project
    this.log = new Log(store, row.id, row.global_id)
    this.positions = new Positions(store.catalog, row.id)
    this.directory = store.path('workspaces', row.id)
    this.state = { base: store.tree(row.base), head: store.tree(row.head) }
    const decoded = decodeSettings(row)
    this.config = decoded.config
    this.ownership = decoded.ownership
    this.workingState = decoded.workingState
    this.agentState = decoded.agentState
  }

  /** The workspace's latest nodes in the project's history graph. */
  get tips(): Tips {
    return this.positions.tips()
  }

  get layout(): Layout {
    return this.workingState.layout
  }

  get engine(): Engine {
    return this.registry.engines[this.config.engine ?? 'native'] ?? this.registry.engines.native
  }

  /** The image that a virtual machine boots from. Undefined for a native workspace. */
  get image(): Image | undefined {
    return this.config.image
  }

  /** Whether the workspace sees the host's files outside the project. */
  get seesHost(): boolean {
    return this.project.source.hostAccess !== undefined && this.engine.usesHostSystem
  }

  get resources(): Resources {
    return this.resourcesWith(this.config.resources)
  }

  /** The limits of the workspace's tenant, as they were last read. */
  get limits(): Limits {
    return this.registry.limits.known(this.tenant)
  }

  get tenantResources(): TenantResources | undefined {
    return this.tenant === LOCAL_TENANT ? undefined : this.registry.resourcesOf(this.tenant)
  }

  get meter(): Meter {
    return this.registry.meter
  }

  /** An id that a workspace shares with all its forks. */
  get family(): number {
    return this.ownership.family ?? this.id
  }

  get info(): WorkspaceInfo {
    const { follow, labels = {} } = this.config
    const { forkedFrom, expiresAt, endsAt } = this.ownership
    const { origin } = this.project.source.remote ?? {}
    const directory = readable(this.project.root)
    const project = this.project.source.directory ? directory : null
    const { id, name, createdAt } = this
    const [engine, image, accelerator] = [
      this.engine.name,
      this.image?.name,
      this.workingCopy?.instance.memory?.needs.accelerator,
    ]
    return {
      id,
      name,
      project,
      directory,
      git: origin && { url: origin.url, ref: origin.ref, secret: origin.secret },
      engine,
      image,
      accelerator,
      follow,
      labels,
      forkedFrom,
      createdAt,
      expiresAt: earliest(expiresAt, endsAt),
    }
  }

  get condition(): WorkspaceState {
    return !this.workingCopy?.channel.isOpen ? 'stopped' : this.workingCopy.paused ? 'paused' : 'running'
  }

  /**
   * Builds the review summary. It lists the changes since `start`, by default since before the workspace's own work.
   */
  reviewSummary(this: Locked, caller: Caller, start?: Tree): Promise<ReviewSummary> {
    return this.registry.summarize(this, caller, start)
  }

  /** The workspace's resources if `resize` sets `own`. They stay within its tenant's limits. */
  resourcesWith(own: Resources | undefined): Resources {
    return withinLimits(this.limits, { ...this.policy.resources, ...own }, this.engine.fixedSize?.sizeFor({}))
  }

  /** Brings `limits` up to date. */
  readLimits(): Promise<Limits> {
    return this.registry.limits.of(this.tenant)
  }

  /** Calls `wake` to start or resume the workspace, unless its tenant has too much awake already. */
  withRoomToWake<T>(wake: () => Promise<T>): Promise<T> {
    return this.registry.awake.admit(this, wake)
  }

  emit(eventBody: EventBody): void {
    this.eventBus.add(this, eventBody)
  }

  /** Emits a `state` event if `condition` has changed. Call whenever it may have. */
  emitStateChange(): void {
    this.registry.awake.note(this)
    this.meter.sample(this)
    if (this.condition === this.lastEmittedState || this.removed) return
    this.lastEmittedState = this.condition
    this.emit({ type: 'state', state: this.lastEmittedState })
  }

  get policy(): PolicyInForce {
    return this.project.rulebook.policyFor(this.id)
  }

  get scratch(): Scratch {
    return new Scratch(this)
  }

  /** What a command in a hint must name to act on this workspace. Only a client knows whether it needs `--project`. */
  get subject(): Subject {
    return {
      // A customer has no projects, and so needs no `--no-project`.
      project: this.project.source.directory || isCustomer(this.tenant) ? undefined : null,
      workspace: this.name === DEFAULT_WORKSPACE ? undefined : this.name,
    }
  }

  /**
   * Takes the workspace's lock, captures its changes as `capture` says, and runs `verb`. One verb runs at a time. A
   * command that is merely running does not hold the lock.
   */
  withLock<Mode extends CaptureMode, T>(
    capture: Mode,
    verb: (locked: this & LockedAfter[Mode]) => Promise<T> | T,
  ): Promise<T> {
    return this.registry.inProject(this.project, () => this.withOwnLock(capture, verb))
  }

  /** As `withLock`, for a caller that is already inside `Registry.inProject`. */
  withOwnLock<Mode extends CaptureMode, T>(
    capture: Mode,
    verb: (locked: this & LockedAfter[Mode]) => Promise<T> | T,
  ): Promise<T> {
    return this.mutex.run(() => {
      if (this.removed) throw new PawlError('not-found', `the workspace ${this.name} was removed`)
      this.project.expire()
      const locked = this as this & LockedAfter[Mode]
      if (capture === 'none') return verb(locked)
      return this.registry
        .captureChanges(locked, capture === 'full' ? { full: true } : undefined)
        .then(() => verb(locked))
    })
  }

  /** Takes the lock only to capture changes. */
  lockAndCapture(): Promise<void> {
    return this.withLock('changes', () => undefined)
  }
}
