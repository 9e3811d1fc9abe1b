import { Forwards } from '../egress/forwards.ts'
import { Secrets } from '../egress/secrets.ts'
import type { World } from '../engines/native/world.ts'
import { Log } from '../evidence/log.ts'
import type { History } from '../evidence/steps.ts'
import { PawlError } from '../model/errors.ts'
import { Mutex, type SharedLock } from '../model/locks.ts'
import { type BytePath, readable } from '../model/paths.ts'
import type { PathRule } from '../model/rules.ts'
import type { WorkspaceInfo } from '../protocol/api.ts'
import type { Store } from '../store/store.ts'
import type { Layout } from '../tree/layout.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Project } from './host/project.ts'
import type { Machine, MachineServices } from './machine.ts'
import type { PolicyInForce } from './rules/rulebook.ts'

/** A checkpoint. */
export interface State {
  base: Tree
  head: Tree
}

/** The working files on disk, which outlast the supervisor. */
export interface DiskRecord {
  /** They are never flushed, so they mean nothing after a reboot. */
  boot: string
  world: World
  /** The layout, record level and rules that `world` was made for. */
  purpose: string
  mountRules: { hidden: BytePath[]; writable: BytePath[] }
  layer: number | undefined
  /** What the lower layers show. */
  floor: string
  /** `stored`: the head has all that they hold. `ahead`: processes may have written more. `torn`: they are being rewritten. */
  condition: 'stored' | 'ahead' | 'torn'
}

export interface Settings {
  follow: boolean
  /** A sync was undone. */
  followSuspended?: boolean | undefined
  /** What the keys of its trees mean. It catches up with the project's in `adoptLayout`. */
  layout: Layout
  /** Files into which a sync wrote conflict markers. */
  marked?: Key[] | undefined
  /** The closed keys that its trees were last brought into line with. */
  closed?: Record<Key, PathRule> | undefined
  /** Git's index has, or in some checkpoint had, closed files marked. */
  indexMarked?: true | undefined
  /** The snapshot to mount next. */
  layer: number | undefined
  /** Steps that have started and not ended. */
  open: number[]
  /** The hash of the last event. */
  chain: string
  disk?: DiskRecord | undefined
}

export interface WorkspaceRow {
  id: number
  project: number
  name: string
  created_at: string
  base: string
  head: string
  settings: string
}

/** Who asked for a step, and through what. */
export interface Caller {
  actor: string
  trigger: string
  /** For an agent, the step that it runs in. */
  inside?: number | undefined
}

/** What answers a supervisor's questions. */
export type Services = (workspace: Workspace, machine: Machine) => MachineServices

/** A workspace as the catalog has it. Only a `Transaction` changes it; the verbs are functions over it. */
export class Workspace implements History {
  readonly id: number
  readonly name: string
  readonly store: Store
  readonly project: Project
  readonly log: Log
  readonly directory: BytePath
  readonly services: Services
  readonly secrets = new Secrets()
  readonly forwards = new Forwards((port) => this.machine?.reach(port))
  state: State
  settings: Settings
  machine: Machine | undefined
  removed = false
  private readonly createdAt: string
  private readonly turn = new Mutex()
  private readonly storeLock: SharedLock

  constructor(store: Store, storeLock: SharedLock, project: Project, row: WorkspaceRow, services: Services) {
    this.services = services
    this.id = row.id
    this.name = row.name
    this.createdAt = row.created_at
    this.store = store
    this.storeLock = storeLock
    this.project = project
    this.log = new Log(store.catalog, row.id)
    this.directory = store.path('workspaces', row.id)
    this.state = { base: store.tree(row.base), head: store.tree(row.head) }
    this.settings = JSON.parse(row.settings) as Settings
  }

  get layout(): Layout {
    return this.settings.layout
  }

  get info(): WorkspaceInfo {
    return {
      id: this.id,
      name: this.name,
      project: readable(this.project.root),
      follow: this.settings.follow,
      createdAt: this.createdAt,
    }
  }

  get policy(): PolicyInForce {
    return this.project.rulebook.policyFor(this.id)
  }

  /** What a hint must add to a verb for it to mean this workspace. */
  get flag(): string {
    return this.name === 'default' ? '' : ` -w ${this.name}`
  }

  /** Runs one verb at a time, and none during a collection. A command that is merely running holds no turn. */
  inTurn<T>(verb: () => Promise<T> | T): Promise<T> {
    return this.storeLock.shared(() =>
      this.turn.run(() => {
        if (this.removed) throw new PawlError('not-found', `the workspace ${this.name} was removed`)
        this.project.expire()
        return verb()
      }),
    )
  }
}
