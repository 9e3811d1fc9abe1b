import { mkdirSync } from 'node:fs'
import { Log } from '../evidence/log.ts'
import { removeTree } from '../linux/directories.ts'
import { PawlError } from '../model/errors.ts'
import { Mutex, SharedLock } from '../model/locks.ts'
import { checkName, DEFAULT_WORKSPACE } from '../model/names.ts'
import { type BytePath, below, child, isWithin, native, readable, toBytes } from '../model/paths.ts'
import { abridge } from '../model/units.ts'
import { damaged } from '../store/packs.ts'
import { withLayerIndex } from '../store/snapshot/layers.ts'
import type { Store } from '../store/store.ts'
import { discoverLayout, findProject, identityOf } from './host/locate.ts'
import { Project, type ProjectRow } from './host/project.ts'
import { dismantle, fold, stop } from './lifecycle.ts'
import { closedRoots } from './rules/enforce.ts'
import { Questions } from './rules/questions.ts'
import { type AgentServer, services } from './rules/services.ts'
import { updateSettings } from './transaction.ts'
import { type Services, type Settings, Workspace, type WorkspaceRow } from './workspace.ts'

/** Every project and workspace of one PAWL_HOME. */
export class Registry {
  readonly store: Store
  /** Shared by every verb, and taken whole by a collection. */
  readonly lock = new SharedLock()
  readonly questions: Questions
  private readonly services: Services
  private readonly projects = new Map<number, Project>()
  private readonly workspaces = new Map<number, Workspace>()
  private readonly creating = new Map<number, Mutex>()

  constructor(store: Store, serveAgent: AgentServer) {
    this.questions = new Questions(store.catalog)
    this.services = services(this.questions, serveAgent)
    this.store = store
  }

  get(id: number): Workspace {
    const row = this.workspaces.has(id)
      ? undefined
      : this.store.catalog.get<WorkspaceRow>('SELECT * FROM workspaces WHERE id = ?', id)
    if (row)
      this.workspaces.set(id, new Workspace(this.store, this.lock, this.project(row.project), row, this.services))
    const workspace = this.workspaces.get(id)
    if (!workspace)
      throw new PawlError('not-found', 'the workspace was removed', { hint: 'list the workspaces with `pawl ls`' })
    return workspace
  }

  all(project?: Project): Workspace[] {
    const rows = this.store.catalog.all<WorkspaceRow>('SELECT id, project FROM workspaces ORDER BY project, id')
    return rows.filter((row) => !project || row.project === project.id).map((row) => this.get(row.id))
  }

  allProjects(): Project[] {
    return this.store.catalog.all<ProjectRow>('SELECT id FROM projects').map((row) => this.project(row.id))
  }

  /** The project that a directory belongs to, if pawl knows it. One that is gone is found by its exact path. */
  findProject(directory: string): Project | undefined {
    const row = this.rowAt(toBytes(directory), true) ?? this.rowAt(this.rootOf(directory))
    return row && this.project(row.id)
  }

  /** It takes no snapshot, so that rules can come first. */
  openProject(directory: string): Project {
    const project = this.findProject(directory) ?? this.addProject(this.rootOf(directory))
    project.expire()
    return project
  }

  /** `default` is made on first use, unless `existing`. */
  async open(directory: string, name: string, existing = false): Promise<Workspace> {
    const project = this.findProject(directory)
    const row =
      project &&
      this.store.catalog.get<WorkspaceRow>('SELECT id FROM workspaces WHERE project = ? AND name = ?', project.id, name)
    if (row) return this.get(row.id)
    if (name === DEFAULT_WORKSPACE && !existing) return this.create(directory, name, true, true)
    if (!project) this.checkNotMoved(this.rootOf(directory))
    const names = project ? this.all(project).map((workspace) => workspace.name) : []
    throw new PawlError('not-found', `this project has no workspace named ${JSON.stringify(name)}`, {
      hint: `${names.length > 0 ? `it has ${abridge(names)}; ` : ''}make one with \`pawl create NAME\``,
    })
  }

  create(directory: string, name: string, follow: boolean, mayExist = false): Promise<Workspace> {
    checkName('workspace', name)
    return this.lock.shared(() => {
      const project = this.openProject(directory)
      const turn = this.creating.get(project.id) ?? new Mutex()
      this.creating.set(project.id, turn)
      return turn.run(() => {
        const existing = this.all(project).find((workspace) => workspace.name === name)
        if (!existing) return this.insert(project, name, follow || name === DEFAULT_WORKSPACE)
        if (mayExist) return existing
        throw new PawlError('conflict', `this project already has a workspace named ${name}`, {
          hint: `use it with \`-w ${name}\`, or delete it with \`pawl rm ${name}\``,
        })
      })
    })
  }

  /** Call in the workspace's turn. Its checkpoints stay in the store until the next collection. */
  async remove(workspace: Workspace): Promise<void> {
    const { catalog } = this.store
    await dismantle(workspace)
    workspace.forwards.remove()
    await workspace.secrets.endAll()
    catalog.transaction(() => {
      catalog.run('DELETE FROM questions WHERE workspace = ?', workspace.id)
      catalog.run('DELETE FROM events WHERE workspace = ?', workspace.id)
      catalog.run('DELETE FROM workspaces WHERE id = ?', workspace.id)
    })
    workspace.removed = true
    this.workspaces.delete(workspace.id)
    await removeTree(workspace.directory)
    const { rulebook } = workspace.project
    const rules = rulebook.rules.filter((rule) => rule.workspace !== workspace.id)
    if (rules.length < rulebook.rules.length) rulebook.update({ rules })
  }

  /** Call while holding the whole lock. */
  dropProject(project: Project): void {
    project.close()
    this.projects.delete(project.id)
    this.store.catalog.run('DELETE FROM projects WHERE id = ?', project.id)
  }

  /** Tells pawl that the project at `directory` used to be at `from`, by default where its directory was last seen. */
  relink(directory: string, from: string | undefined): Promise<{ from: string; to: string }> {
    return this.lock.exclusive(async () => {
      const root = this.rootOf(directory)
      const row = from === undefined ? this.movedTo(root) : this.rowAt(toBytes(from))
      if (!row || row.root === root) {
        throw new PawlError('not-found', `no project is known to have moved to ${readable(root)}`, {
          hint: 'name its old place: `pawl relink DIR`; `pawl ls --all` lists them',
        })
      }
      const occupant = this.findProject(directory)
      if (occupant && this.all(occupant).length > 0) {
        throw new PawlError('conflict', `${readable(root)} has workspaces of its own`, {
          hint: 'delete them first with `pawl rm NAME`',
        })
      }
      if (occupant) this.dropProject(occupant)
      const project = this.project(row.id)
      const layout = discoverLayout(root, [], toBytes(this.store.home))
      for (const workspace of this.all(project)) {
        await stop(workspace)
        await fold(workspace)
        const skipped = workspace.layout.skipped.map((path) => child(root, below(path, row.root)))
        updateSettings(workspace, { layout: { ...layout, skipped } })
        workspace.removed = true
        this.workspaces.delete(workspace.id)
      }
      project.close()
      this.projects.delete(project.id)
      this.store.catalog.run(
        'UPDATE projects SET root = ?, layout = ? WHERE id = ?',
        root,
        JSON.stringify(layout),
        row.id,
      )
      this.store.catalog.run('UPDATE OR REPLACE rulebooks SET root = ? WHERE root = ?', root, row.root)
      return { from: readable(row.root), to: readable(root) }
    })
  }

  private async insert(project: Project, name: string, follow: boolean): Promise<Workspace> {
    const { store } = this
    const host = await project.refresh()
    const { layer } = project
    const createdAt = new Date().toISOString()
    const [base, head] = [
      store.saveTree(host),
      store.saveTree(layer ? withLayerIndex(store, project.layout, layer, host) : host),
    ]
    const id = store.commit(() => {
      const insert =
        "INSERT INTO workspaces (project, name, created_at, base, head, settings) VALUES (?, ?, ?, ?, ?, '')"
      const inserted = store.catalog.run(insert, project.id, name, createdAt, base, head)
      const chain = new Log(store.catalog, inserted).append([[0, { type: 'ended', at: createdAt, base, head }]])
      const settings: Settings = { follow, layout: project.layout, layer: layer?.id, open: [], chain }
      store.catalog.run('UPDATE workspaces SET settings = ? WHERE id = ?', JSON.stringify(settings), inserted)
      return inserted
    })
    const workspace = this.get(id)
    mkdirSync(native(workspace.directory), { recursive: true })
    updateSettings(workspace, { closed: closedRoots(workspace) })
    return workspace
  }

  private project(id: number): Project {
    const row = this.projects.has(id)
      ? undefined
      : this.store.catalog.get<ProjectRow>('SELECT * FROM projects WHERE id = ?', id)
    if (row) this.projects.set(id, new Project(this.store, row))
    const project = this.projects.get(id)
    if (!project) throw damaged(`project ${id} is missing`)
    return project
  }

  private addProject(root: BytePath): Project {
    const home = toBytes(this.store.home)
    if (isWithin(root, home))
      throw new PawlError('invalid', `${readable(root)} is inside PAWL_HOME, so it cannot be a project`)
    this.checkNotMoved(root)
    const layout = JSON.stringify(discoverLayout(root, [], home))
    return this.project(
      this.store.catalog.run(
        'INSERT INTO projects (root, identity, layout) VALUES (?, ?, ?)',
        root,
        identityOf(root) ?? '',
        layout,
      ),
    )
  }

  /** A fresh `default` in its place would look as if the work were lost. */
  private checkNotMoved(root: BytePath): void {
    const row = this.movedTo(root)
    if (!row) return
    throw new PawlError(
      'project-missing',
      `this project was moved from ${readable(row.root)}, and its workspaces are still tied to that place`,
      {
        hint: 'bring them along with `pawl relink`',
      },
    )
  }

  private movedTo(root: BytePath): ProjectRow | undefined {
    const sql = 'SELECT * FROM projects WHERE identity = ? AND id IN (SELECT project FROM workspaces)'
    return this.store.catalog
      .all<ProjectRow>(sql, identityOf(root) ?? '')
      .find((row) => identityOf(row.root) !== row.identity)
  }

  private rootOf(directory: string): BytePath {
    return findProject(toBytes(directory), (path) => this.rowAt(path, true) !== undefined)
  }

  private rowAt(root: BytePath, inUse = false): ProjectRow | undefined {
    const used = inUse ? ' AND id IN (SELECT project FROM workspaces)' : ''
    return this.store.catalog.get<ProjectRow>(`SELECT * FROM projects WHERE root = ?${used}`, root)
  }
}
