import { mkdirSync } from 'node:fs'
import { removeTree } from '../linux/directories.ts'
import { PawlError } from '../model/errors.ts'
import { SharedLock } from '../model/locks.ts'
import { DEFAULT_WORKSPACE } from '../model/names.ts'
import { below, child, native, readable, toBytes } from '../model/paths.ts'
import { abridge } from '../model/units.ts'
import type { Store } from '../store/store.ts'
import type { Layout } from '../tree/layout.ts'
import { createWorkspace } from './create.ts'
import { Happenings } from './happenings.ts'
import { discoverLayout } from './host/locate.ts'
import type { Project } from './host/project.ts'
import { dismantle, fold, stop } from './lifecycle.ts'
import { Projects } from './projects.ts'
import { type Evidence, type Keeping, lastCalled, type Remains, Removed, whyNotUndoable } from './removed.ts'
import { rescan } from './repair/rescan.ts'
import { salvage } from './repair/working-files.ts'
import { Questions } from './rules/questions.ts'
import { type AgentServer, services } from './rules/services.ts'
import type { WorkspaceRow } from './settings.ts'
import { updateSettings } from './transaction.ts'
import { type Commons, type Services, Workspace } from './workspace.ts'

export function noSuchWorkspace(name: string, others: Workspace[]): PawlError {
  const names = others.map((workspace) => workspace.name)
  return new PawlError('not-found', `this project has no workspace named ${JSON.stringify(name)}`, {
    hint: `${names.length > 0 ? `it has ${abridge(names)}; ` : ''}make one with \`pawl create NAME\``,
  })
}

function wasRemoved(remains: Remains, name: string): PawlError {
  const isGone = whyNotUndoable(remains) !== undefined
  const message = `there is no workspace named ${JSON.stringify(name)}: it was removed${isGone ? ', with its files' : ''}`
  // The next command makes a new `default`, and the name alone would then undo a step of that one.
  const exact = name === DEFAULT_WORKSPACE ? `${name}@${remains.id}` : name
  const evidence = `\`pawl report -w ${name}\` and \`pawl log -w ${name}\` have its evidence`
  return new PawlError('not-found', message, {
    hint: isGone ? evidence : `\`pawl undo -w ${exact}\` brings it back; ${evidence}`,
  })
}

/** Stores again what only the working files have a good copy of. Even an erased workspace may share that with a fork. */
async function rescue(workspace: Workspace, keep: Keeping): Promise<void> {
  if (!(await salvage(workspace)) && keep === 'files') await rescan(workspace)
}

/** Every workspace of one PAWL_HOME. */
export class Registry implements Commons {
  readonly store: Store
  readonly lock = new SharedLock()
  readonly questions: Questions
  readonly happenings = new Happenings()
  readonly services: Services
  readonly survey: Commons['survey']
  readonly removed: Removed
  readonly projects: Projects
  /** How many exports and imports are under way. They hold no lock, and no collection starts meanwhile. */
  transfers = 0
  private readonly workspaces = new Map<number, Workspace>()

  constructor(store: Store, serveAgent: AgentServer, survey: Commons['survey']) {
    this.survey = survey
    this.removed = new Removed(store)
    this.projects = new Projects(store, this.removed)
    this.questions = new Questions(store.catalog)
    this.services = services(this.questions, serveAgent)
    this.store = store
  }

  get(id: number): Workspace {
    const row = this.workspaces.has(id)
      ? undefined
      : this.store.catalog.get<WorkspaceRow>('SELECT * FROM workspaces WHERE id = ?', id)
    if (row) this.workspaces.set(id, new Workspace(this, this.projects.get(row.project), row))
    const workspace = this.workspaces.get(id)
    if (!workspace)
      throw new PawlError('not-found', 'the workspace was removed', { hint: 'list the workspaces with `pawl ls`' })
    return workspace
  }

  has(id: number): boolean {
    return this.workspaces.has(id) || this.store.catalog.get('SELECT id FROM workspaces WHERE id = ?', id) !== undefined
  }

  /** Whether or not it was removed. */
  evidence(id: number): Evidence | undefined {
    return this.has(id) ? this.get(id) : this.removed.get(id)
  }

  all(project?: Project): Workspace[] {
    const { catalog } = this.store
    const rows = project
      ? catalog.all<WorkspaceRow>('SELECT id FROM workspaces WHERE project = ? ORDER BY id', project.id)
      : catalog.all<WorkspaceRow>('SELECT id FROM workspaces ORDER BY project, id')
    return rows.map((row) => this.get(row.id))
  }

  named(project: Project, name: string): Workspace | undefined {
    const sql = 'SELECT id FROM workspaces WHERE project = ? AND name = ?'
    const row = this.store.catalog.get<WorkspaceRow>(sql, project.id, name)
    return row && this.get(row.id)
  }

  /** `default` is made on first use, unless `existing`. */
  async open(directory: string | null, name: string, existing = false): Promise<Workspace> {
    const project = this.projects.find(directory)
    const found = project && this.named(project, name)
    if (found) return found
    if (name === DEFAULT_WORKSPACE && !existing) return createWorkspace(this, directory, { name, mayExist: true })
    if (!project && directory !== null) this.projects.checkNotMoved(this.projects.rootOf(directory))
    const remains = lastCalled(this.removed.all(this.projects.rootFor(directory)), name)
    if (remains) throw wasRemoved(remains, name)
    throw noSuchWorkspace(name, project ? this.all(project) : [])
  }

  /** Call in the workspace's turn. What `keep` does not cover leaves the store at the next collection. */
  async remove(workspace: Workspace, keep: Keeping): Promise<void> {
    // Removal is the way out of a full disk, so a failure to store does not hold it up.
    await rescue(workspace, keep).catch(console.error)
    await dismantle(workspace)
    workspace.forwards.remove()
    await workspace.secrets.endAll()
    // Once the removal is stored it can be undone, and then the directory must be free.
    await removeTree(workspace.directory)
    try {
      this.store.catalog.transaction(() => this.removed.add(workspace, keep))
    } catch (error) {
      mkdirSync(native(workspace.directory), { recursive: true })
      throw error
    }
    workspace.removed = true
    this.workspaces.delete(workspace.id)
    workspace.announce({ type: 'removed' })
    workspace.project.rulebook.forget(workspace.id)
  }

  /** The project's removed workspaces that still have files, as they would come back. No verb can run in them. */
  recoverable(project: Project): Workspace[] {
    return this.removed.withFiles(project.id).map(({ files }) => {
      const workspace = new Workspace(this, project, files.workspace)
      workspace.removed = true
      return workspace
    })
  }

  /** The project's workspaces, followed by the removed ones that can still be brought back. */
  withFiles(project: Project): Workspace[] {
    return [...this.all(project), ...this.recoverable(project)]
  }

  async transferring<T>(work: () => Promise<T>): Promise<T> {
    await this.lock.shared(() => this.transfers++)
    return work().finally(() => this.transfers--)
  }

  /** Tells pawl that the project at `directory` used to be at `from`, by default where its directory was last seen. */
  relink(directory: string, from: string | undefined): Promise<{ from: string; to: string }> {
    return this.lock.exclusive(async () => {
      const root = this.projects.rootOf(directory)
      const row = from === undefined ? this.projects.movedTo(root) : this.projects.rowAt(toBytes(from))
      if (!row || row.root === root) {
        throw new PawlError('not-found', `no project is known to have moved to ${readable(root)}`, {
          hint: 'name its old place: `pawl relink DIR`; `pawl ls --all` lists them',
        })
      }
      const occupant = this.projects.find(directory)
      const names = occupant
        ? [
            ...this.all(occupant).map(({ name }) => name),
            ...this.recoverable(occupant).map(({ name, id }) => `${name}@${id}`),
          ]
        : []
      if (names.length > 0) {
        throw new PawlError('conflict', `${readable(root)} has workspaces of its own`, {
          hint: `erase them first with \`pawl rm --forget ${names.join(' ')}\``,
        })
      }
      if (occupant) this.projects.drop(occupant)
      const project = this.projects.get(row.id)
      const layout = discoverLayout(root, [], toBytes(this.store.home))
      const moved = ({ skipped }: Layout): Layout => ({
        ...layout,
        skipped: skipped.map((path) => child(root, below(path, row.root))),
      })
      this.removed.updateSettings(project.id, (settings) => ({ ...settings, layout: moved(settings.layout) }))
      for (const workspace of this.all(project)) {
        await stop(workspace)
        await fold(workspace)
        updateSettings(workspace, { layout: moved(workspace.layout) })
        workspace.removed = true
        this.workspaces.delete(workspace.id)
      }
      this.projects.move(project, layout, root)
      return { from: readable(row.root), to: readable(root) }
    })
  }
}
