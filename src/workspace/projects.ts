import { randomUUID } from 'node:crypto'
import { Sources } from '../evidence/index.ts'
import { deleteNodes } from '../graph/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { LOCAL_TENANT, OWN_TENANT_PREFIX } from '../model/names.ts'
import { type BytePath, isWithin, readable, toBytes } from '../model/paths.ts'
import {
  BARE_LAYOUT,
  bareRoot,
  discoverLayout,
  findProject,
  GIT_LAYOUT,
  type GitOrigin,
  gitRoot,
  identityOf,
  isDirectoryRoot,
  moveRulebook,
  originOfRoot,
  Project,
  type ProjectRow,
  ProjectTable,
} from '../sources/index.ts'
import { damaged, type Store } from '../store/index.ts'
import type { Layout } from '../tree/layout.ts'
import type { Removed } from './removed.ts'
import { WorkspaceTable } from './tables/workspaces.ts'

/** Any directory in a project, or a tenant, which stands for its workspaces with no project, or those from a Git URL. */
export type Place = string | { tenant: string; git?: GitOrigin | undefined }

function rootOfTenants({ tenant, git }: Exclude<Place, string>): BytePath {
  return git ? gitRoot(tenant, git) : bareRoot(tenant)
}

/** Every project of one PAWL_HOME, and which of them a directory belongs to. */
export class Projects {
  private readonly store: Store
  private readonly removed: Removed
  private readonly table: ProjectTable
  private readonly workspaces: WorkspaceTable
  private readonly loaded = new Map<number, Project>()

  constructor(store: Store, removed: Removed) {
    this.store = store
    this.removed = removed
    this.table = new ProjectTable(store.catalog)
    this.workspaces = new WorkspaceTable(store.catalog)
  }

  all(): Project[] {
    return this.table.ids().map((id) => this.get(id))
  }

  ofTenant(tenant: string): Project[] {
    return this.table.idsOfTenants(tenant).map((id) => this.get(id))
  }

  /** A tenant's projects. The local tenant also reaches those of the tenants that `token create --own` made. */
  reachedBy(tenant: string): Project[] {
    const others = tenant === LOCAL_TENANT ? this.table.idsOfTenants(`${OWN_TENANT_PREFIX}*`) : []
    return [...this.table.idsOfTenants(tenant), ...others].sort((a, b) => a - b).map((id) => this.get(id))
  }

  /** The project that a directory belongs to, if pawl knows it. One that is gone is found by its exact path. */
  find(place: Place): Project | undefined {
    const row =
      typeof place === 'string'
        ? (this.rowAt(toBytes(place), true) ?? this.rowAt(this.rootOf(place)))
        : this.rowAt(rootOfTenants(place))
    return row && this.get(row.id)
  }

  /**
   * Returns the root path that identifies a directory's project in records that outlast its workspaces, such as the
   * ledger. A project whose directory is gone is found by its exact path.
   */
  rootFor(place: Place): BytePath {
    if (typeof place !== 'string') return bareRoot(place.tenant)
    const path = toBytes(place)
    const isKnown = (each: BytePath): boolean => this.rowAt(each, true) !== undefined
    return isKnown(path) || (this.removed.has(path) && !identityOf(path)) ? path : this.rootOf(place)
  }

  /**
   * Finds or registers a project. It takes no snapshot, so that rules can be set
   * before any file is copied.
   */
  open(place: Place): Project {
    const project = this.find(place) ?? this.add(place)
    project.expire()
    return project
  }

  /** Call before a side effect of the project is stored in the ledger. */
  noteEffects(project: Project): void {
    if (project.source.sharedKey) this.table.noteEffects(project.id)
  }

  /** As `drop`, but a project with side effects stays known, so that pawl notices if it moves away from its ledger. */
  retire(project: Project): void {
    const { catalog } = this.store
    const row = this.rowAt(project.source.key)
    catalog.transaction(() => {
      this.drop(project)
      if (!row?.has_effects) return
      this.table.insert(row)
    })
  }

  /** Deletes a project and its history graph from the catalog. Call while holding its lock exclusively. */
  drop(project: Project): void {
    this.unload(project)
    Sources.deleteAll(this.store.catalog, project.id)
    deleteNodes(this.store.catalog, project.id)
    if (project.source.remote) project.rulebook.delete()
    project.source.remote?.deleteClone()
    this.table.delete(project.id)
  }

  /**
   * Points a project and its records at a new root. Call while holding its lock exclusively, with none of the
   * project's workspaces loaded.
   */
  move(project: Project, layout: Layout, root: BytePath): void {
    const { catalog } = this.store
    this.unload(project)
    this.table.move(project.id, root, layout)
    moveRulebook(catalog, project.root, root)
    this.removed.move(project.root, root)
  }

  get(id: number): Project {
    const row = this.loaded.has(id) ? undefined : this.table.get(id)
    if (row) this.loaded.set(id, new Project(this.store, row))
    const project = this.loaded.get(id)
    if (!project) throw damaged(`project ${id} is missing`)
    return project
  }

  private unload(project: Project): void {
    project.close()
    project.isStale = true
    this.loaded.delete(project.id)
  }

  private add(place: Place): Project {
    const [root, tenant] =
      typeof place === 'string' ? [this.rootOf(place), LOCAL_TENANT] : [rootOfTenants(place), place.tenant]
    const home = toBytes(this.store.home)
    if (isWithin(root, home))
      throw new PawlError('invalid', `${readable(root)} is inside PAWL_HOME, so it cannot be a project`)
    this.checkNotMoved(root)
    const layout = JSON.stringify(
      isDirectoryRoot(root) ? discoverLayout(root, [], home) : originOfRoot(root) ? GIT_LAYOUT : BARE_LAYOUT,
    )
    return this.get(
      this.table.insert({
        global_id: randomUUID(),
        tenant,
        root,
        identity: (isDirectoryRoot(root) && identityOf(root)) || '',
        layout,
        has_effects: 0,
      }),
    )
  }

  /**
   * Throws if `root` is a known project that was moved here. Treating it as a new project would create an empty
   * `default` workspace, and the user's work would seem lost.
   */
  checkNotMoved(root: BytePath): void {
    const row = isDirectoryRoot(root) ? this.movedTo(root) : undefined
    if (!row) return
    throw new PawlError(
      'project-missing',
      `this project was moved from ${readable(row.root)}, and its workspaces and side effects are still tied to that place`,
      {
        hint: prose`bring them along with ${cli`relink`}`,
      },
    )
  }

  /** Finds the project with workspaces or side effects whose directory was renamed to `root`, if there is one. */
  movedTo(root: BytePath): ProjectRow | undefined {
    return this.table
      .withIdentity(identityOf(root) ?? '')
      .filter((row) => this.workspaces.hasAnyIn(row.id) || row.has_effects)
      .find((row) => isDirectoryRoot(row.root) && identityOf(row.root) !== row.identity)
  }

  rootOf(directory: string): BytePath {
    return findProject(toBytes(directory), (path) => this.rowAt(path, true) !== undefined)
  }

  rowAt(root: BytePath, inUse = false): ProjectRow | undefined {
    const row = this.table.at(root)
    return row && (!inUse || this.workspaces.hasAnyIn(row.id)) ? row : undefined
  }
}
