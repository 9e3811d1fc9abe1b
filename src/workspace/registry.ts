import { type ControlPlane, TenantLimits, Vault, workspaceIsGone } from '../control/index.ts'
import { type Engines, resourcesIn, type TenantResources } from '../engines/index.ts'
import { LEAST_MEMORY } from '../model/limits.ts'
import { Mutex, SharedLock } from '../model/locks.ts'
import { type Project, secretsKeyOf } from '../sources/index.ts'
import { isDamage, logError, type Store } from '../store/index.ts'
import { EventBus } from './event-bus.ts'
import { AwakeWorkspaces } from './limits/awake.ts'
import { machineShare } from './limits/machine-share.ts'
import { Meter } from './limits/meter.ts'
import { TenantGit } from './limits/tenant-git.ts'
import { type Place, Projects } from './projects.ts'
import { Questions } from './questions.ts'
import { Registrations } from './registrations.ts'
import { type Evidence, Removed } from './removed.ts'
import { NO_REPLICATION, type Replication } from './replication.ts'
import { PreviewTable } from './tables/previews.ts'
import { TriggerTable } from './tables/triggers.ts'
import { type WorkspaceRow, WorkspaceTable } from './tables/workspaces.ts'
import type { TemplateHomes } from './template-homes.ts'
import { type Locked, type Services, Workspace, type WorkspaceDependencies } from './workspace.ts'

/** The registry while no verb can run in the projects concerned, which is as good as holding their workspaces' locks. */
export type ExclusiveRegistry = {
  all(project?: Project): Locked[]
  inUse(): Locked[]
  withFiles(project: Project): Locked[]
} & Registry

/** Every workspace of one PAWL_HOME. */
export class Registry implements WorkspaceDependencies {
  readonly store: Store
  readonly engines: Engines
  /** Every verb holds this shared. Only a repair and the daemon's shutdown hold it exclusively. */
  readonly lock = new SharedLock()
  /** Held by garbage collection and by `fsck`, which would take a collection's work for damage. No verb waits for it. */
  readonly upkeep = new Mutex()
  readonly questions: Questions
  readonly eventBus = new EventBus()
  readonly services: Services
  readonly summarize: WorkspaceDependencies['summarize']
  readonly captureChanges: WorkspaceDependencies['captureChanges']
  readonly control: ControlPlane
  readonly replication: Replication
  readonly vault: Vault
  readonly limits: TenantLimits
  readonly awake: AwakeWorkspaces
  readonly meter: Meter
  readonly git = new TenantGit(this)
  /** Called with a workspace's id when it is removed, and again when its files are freed. */
  readonly removalWatchers = new Set<(id: number) => void>()
  /** Called with a tenant's name when its templates have changed. */
  readonly templateWatchers = new Set<(tenant: string) => Promise<void>>()
  /** A cluster's worker sets this before any verb runs. */
  templateHomes: TemplateHomes | undefined
  readonly registrations: Registrations
  readonly removed: Removed
  readonly projects: Projects
  readonly table: WorkspaceTable
  readonly triggerTable: TriggerTable
  readonly previewTable: PreviewTable
  private readonly workspaces = new Map<number, Workspace>()

  constructor(
    store: Store,
    services: Services,
    summarize: WorkspaceDependencies['summarize'],
    captureChanges: WorkspaceDependencies['captureChanges'],
    engines: Engines,
    control: ControlPlane,
    replication: Replication = NO_REPLICATION,
  ) {
    this.replication = replication
    this.control = control
    this.vault = new Vault(control.secrets, secretsKeyOf(store))
    this.engines = engines
    this.summarize = summarize
    this.captureChanges = captureChanges
    this.table = new WorkspaceTable(store.catalog)
    this.triggerTable = new TriggerTable(store.catalog)
    this.previewTable = new PreviewTable(store.catalog)
    this.removed = new Removed(store, (id) => {
      this.registrations.noteRemoval(id)
      for (const watcher of this.removalWatchers) watcher(id)
    })
    this.limits = new TenantLimits(control.tenants, machineShare)
    this.awake = new AwakeWorkspaces(this.limits, control.otherHosts)
    this.meter = new Meter(control.usage, store.catalog.fact<string>('host id') ?? '', (id) => this.has(id))
    this.registrations = new Registrations(control.workspaces, this.limits, store.catalog, this.removed)
    this.projects = new Projects(store, this.removed)
    this.questions = new Questions(store.catalog)
    this.services = services
    this.store = store
  }

  get(id: number): Workspace {
    const row = this.workspaces.has(id) ? undefined : this.table.get(id)
    if (row) this.workspaces.set(id, new Workspace(this, this.projects.get(row.project), row))
    const workspace = this.workspaces.get(id)
    if (!workspace) throw workspaceIsGone()
    return workspace
  }

  has(id: number): boolean {
    return this.workspaces.has(id) || this.table.has(id)
  }

  /** Returns a workspace for reading its log, or what is left of it if it was removed. */
  evidence(id: number): Evidence | undefined {
    return this.has(id) ? this.get(id) : this.removed.get(id)
  }

  all(project?: Project): Workspace[] {
    return this.table.ids(project?.id).map((id) => this.get(id))
  }

  /** The workspaces that have an open step, a session that is not wrapped up, or writes that may not be stored yet. */
  unfinished(): Workspace[] {
    return this.legible(this.table.unfinishedIds())
  }

  /** The workspaces that may have processes or lent secrets. It reads no native one that has slept all along. */
  inUse(): Workspace[] {
    const loaded = [...this.workspaces.values()].filter(({ workingCopy, secrets }) => workingCopy || secrets.hasLeases)
    return [...new Set([...loaded, ...this.legible(this.table.idsThatMayRun())])]
  }

  /** A workspace and its forks, followed by the removed ones among them that can still be brought back. */
  familyWithFiles(family: number): Workspace[] {
    const removed = this.removed.withFilesInFamily(family).map(({ files }) => this.asBroughtBack(files.workspace))
    return [...this.table.idsOfFamily(family).map((id) => this.get(id)), ...removed]
  }

  ofTenant(tenant: string): Workspace[] {
    return this.table.idsOfTenant(tenant).map((id) => this.get(id))
  }

  /** The limits of a tenant's control groups. They get the memory that its virtual machines leave, or else `least`. */
  resourcesOf(tenant: string, least = LEAST_MEMORY): TenantResources {
    const { memory, ...others } = resourcesIn(this.limits.known(tenant))
    const left = memory && Math.max(least, memory - this.awake.reservedBy(tenant))
    return { key: `${this.store.home} ${tenant}`, ...others, memory: left }
  }

  named(project: Project, name: string): Workspace | undefined {
    const id = this.table.idOf(project.id, name)
    return id === undefined ? undefined : this.get(id)
  }

  /** The workspace that has taken a name. All a tenant's workspaces with no directory share their names. */
  holderOf(project: Project, name: string): Workspace | undefined {
    return project.source.directory ? this.named(project, name) : this.namedAt({ tenant: project.tenant }, name)
  }

  /** As `holderOf`, for a place that may have no project yet. */
  namedAt(place: Place, name: string): Workspace | undefined {
    const projects =
      typeof place === 'string'
        ? [this.projects.find(place) ?? []].flat()
        : this.projects.ofTenant(place.tenant).filter(({ source }) => !source.directory)
    return projects.flatMap((project) => this.named(project, name) ?? [])[0]
  }

  /**
   * Drops the workspace from the cache, and makes any further verb on this object fail. The next `get` reads the
   * workspace from the catalog, if it is still there.
   */
  evict(workspace: Workspace): void {
    workspace.removed = true
    this.workspaces.delete(workspace.id)
  }

  /** The project's removed workspaces that still have files, as they would come back. No verb can run in them. */
  recoverable(project: Project): Workspace[] {
    return this.removed.withFiles(project.id).map(({ files }) => this.asBroughtBack(files.workspace))
  }

  /** The project's workspaces, followed by the removed ones that can still be brought back. */
  withFiles(project: Project): Workspace[] {
    return [...this.all(project), ...this.recoverable(project)]
  }

  /**
   * Runs a verb of `project`, beside its other verbs. Meanwhile the project's history is not pruned, and garbage
   * collection leaves alone whatever the verb writes or reads.
   */
  inProject<T>(project: Project, verb: () => Promise<T> | T): Promise<T> {
    const pinned = (): Promise<T> => this.git.during(project.tenant, () => this.store.pins.during(verb))
    return this.lock.shared(() => project.lock.shared(pinned))
  }

  /** As `inProject`, for the project at a place, which is registered if need be. */
  async inProjectAt<T>(place: Place, verb: (project: Project) => Promise<T> | T): Promise<T> {
    for (;;) {
      const project = this.projects.open(place)
      // A project with no workspaces may be dropped while its lock is awaited.
      const done = await this.inProject(project, async () => !project.isStale && { result: await verb(project) })
      if (done) return done.result
    }
  }

  /** Waits until no verb runs in these projects, and lets none start there until `work` has ended. */
  withProjectsLocked<T>(projects: Project[], work: (registry: ExclusiveRegistry) => Promise<T>): Promise<T> {
    const lockAll = ([first, ...rest]: Project[]): Promise<T> =>
      first
        ? first.lock.exclusive(() => lockAll(rest))
        : this.store.pins.during(() => work(this as Registry as ExclusiveRegistry))
    // Taking the locks in one order keeps two callers from waiting for each other.
    return this.lock.shared(() => lockAll([...new Set(projects)].sort((a, b) => a.id - b.id)))
  }

  /** Waits until no verb runs in any workspace, and lets none start until `work` has ended. */
  withExclusiveLock<T>(work: (registry: ExclusiveRegistry) => Promise<T>): Promise<T> {
    return this.lock.exclusive(() => work(this as Registry as ExclusiveRegistry))
  }

  /** Leaves out a workspace whose row is damaged, so that it holds up no other. Its own next use reports the damage. */
  private legible(ids: number[]): Workspace[] {
    return ids.flatMap((id) => {
      try {
        return this.get(id)
      } catch (error) {
        if (!isDamage(error)) throw error
        logError('could not read a workspace', error, { id })
        return []
      }
    })
  }

  private asBroughtBack(row: WorkspaceRow): Workspace {
    const workspace = new Workspace(this, this.projects.get(row.project), row)
    workspace.removed = true
    return workspace
  }
}
