import { NO_USER } from '../git/index.ts'
import { Graph } from '../graph/index.ts'
import { Mutex, SharedLock } from '../model/locks.ts'
import { type BytePath, toText } from '../model/paths.ts'
import type { Policy } from '../policy/policy.ts'
import type { Notice } from '../protocol/api.ts'
import type { Layer, Roots, Store } from '../store/index.ts'
import type { Layout } from '../tree/layout.ts'
import type { Key, Tree } from '../tree/tree.ts'
import { emptySource, isDirectoryRoot } from './empty.ts'
import { originOfRoot } from './git/origin.ts'
import { gitSource } from './git/source.ts'
import { localSource } from './local/source.ts'
import { Resolver } from './rules/resolver.ts'
import { Rulebook } from './rules/rulebook.ts'
import { type ProjectRow, type ProjectSource, rootsOfSnapshot, type Snapshot } from './source.ts'

/** What the workspaces of one source have in common: its snapshot, its policy, its history and its locks. */
export class Project {
  readonly id: number
  readonly globalId: string
  readonly tenant: string
  readonly root: BytePath
  /** Every verb in the project holds this shared. Pruning the history and `relink` hold it exclusively. */
  readonly lock = new SharedLock()
  /** How many imports are under way. They hold no lock, and the project must stay known until they have ended. */
  imports = 0
  /** The project was dropped or moved, so this object must no longer be used. */
  isStale = false
  /** Held while the host's files are being replaced. */
  readonly writing = new Mutex()
  readonly source: ProjectSource
  /** Undefined if the source has no files of its own to follow. */
  readonly snapshot: Snapshot | undefined
  readonly rulebook: Rulebook
  readonly resolver: Resolver
  readonly graph: Graph
  private readonly store: Store
  private readonly setups = new Map<string, Mutex>()
  /** The layout and the files of a project that has no snapshot. */
  private readonly initial: { layout: Layout; tree: Tree }

  constructor(store: Store, row: ProjectRow) {
    this.store = store
    this.id = row.id
    this.globalId = row.global_id
    this.tenant = row.tenant
    this.source = sourceOf(store, row)
    this.root = this.source.places.project
    this.graph = new Graph(store, row.id)
    this.rulebook = new Rulebook(store.catalog, this.source)
    this.resolver = new Resolver(this.rulebook, store, row.tenant)
    this.snapshot = this.source.openSnapshot?.(row, this.rulebook, this.resolver)
    this.initial = { layout: JSON.parse(row.layout) as Layout, tree: this.source.initialTree() }
  }

  get layout(): Layout {
    return (this.snapshot ?? this.initial).layout
  }

  /** The source's files as they were last seen. */
  get host(): Tree {
    return (this.snapshot ?? this.initial).tree
  }

  get layer(): Layer | undefined {
    return this.snapshot?.layer
  }

  /** Returns a workspace's layout with the paths at which this machine has the project's repository. */
  locate(layout: Layout): Layout {
    return this.source.repository?.locate(layout) ?? layout
  }

  /** The variables with which the daemon runs Git by itself. Only a local project gets the daemon's own, and no limits. */
  get gitEnvironment(): NodeJS.ProcessEnv {
    return this.source.repository?.environment(process.env) ?? NO_USER
  }

  /** The directory in which the policy's commands run on the host. */
  get hostDirectory(): string {
    return toText(this.source.directory ?? '/')
  }

  get home(): string {
    return this.store.home
  }

  get policy(): Policy {
    return this.rulebook.policy
  }

  /** What garbage collection must keep of the snapshot. */
  get roots(): Roots {
    return this.snapshot ? rootsOfSnapshot(this.snapshot) : {}
  }

  get directories(): number {
    return this.snapshot?.directories ?? 0
  }

  /** Returns the lock that is held while a `setup:` with this recipe runs. */
  settingUp(recipe: string): Mutex {
    const lock = this.setups.get(recipe) ?? new Mutex()
    this.setups.set(recipe, lock)
    return lock
  }

  /** Marks the policy and the layout as out of date. Call when a verb begins, so that each verb reads them once. */
  expire(): void {
    this.snapshot?.expire()
    this.resolver.expire()
  }

  reload(): void {
    this.snapshot?.reload()
  }

  /** Returns the source's current files. See `Snapshot.refresh`. */
  refresh(suspect: Key[] = []): Promise<Tree> {
    return this.snapshot?.refresh(suspect) ?? Promise.resolve(this.source.initialTree())
  }

  takeNotices(): Notice[] {
    return this.snapshot?.takeNotices() ?? []
  }

  /** Releases the project's inotify watches. Its next use sets them up again. */
  close(): void {
    this.snapshot?.close()
    this.resolver.close()
  }
}

function sourceOf(store: Store, row: ProjectRow): ProjectSource {
  if (isDirectoryRoot(row.root)) return localSource(store, row.root)
  const origin = originOfRoot(row.root)
  return origin ? gitSource(store, row, origin) : emptySource(row.root)
}
