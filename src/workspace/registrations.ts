// Keeps the control plane's list of workspaces in step with this host's store. A workspace is registered before it is
// stored, and released after it is removed, so a crash can only leave a registration too many. `reconcile` deletes that.
import { randomUUID } from 'node:crypto'
import type { NewRegistration, Registration, TenantLimits, WorkspaceStore } from '../control/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, cliIn, prose } from '../model/hints.ts'
import { beyondLimit, WORKSPACES_IN_PROJECT } from '../model/limits.ts'
import { Mutex } from '../model/locks.ts'
import { count } from '../model/units.ts'
import type { Limits } from '../protocol/live.ts'
import { isDirectoryRoot, type Project, type ProjectRow, ProjectTable } from '../sources/index.ts'
import type { Catalog } from '../store/index.ts'
import { logged } from '../store/index.ts'
import { tenantIsFull } from './limits/admission.ts'
import type { Removed } from './removed.ts'
import { decodeSettings } from './settings/settings.ts'
import { type WorkspaceRow, WorkspaceTable } from './tables/workspaces.ts'

/** A workspace that the control plane has admitted, with its tenant's limits at that time. */
export type Registered = Registration & { name: string; limits: Limits }
type Wanted = Pick<NewRegistration, 'name'> & Partial<NewRegistration>

export class Registrations {
  private readonly control: WorkspaceStore
  private readonly limits: TenantLimits
  private readonly catalog: Catalog
  private readonly table: WorkspaceTable
  private readonly removed: Removed
  private readonly host: string
  /** The creations that are under way on this host, by project and name. */
  private readonly creating = new Map<string, Promise<unknown>>()
  /** The workspaces that have left this host's table, and that the control plane has not been told of. */
  private readonly unreleased = new Set<number>()
  private readonly releasing = new Mutex()

  constructor(control: WorkspaceStore, limits: TenantLimits, catalog: Catalog, removed: Removed) {
    this.control = control
    this.limits = limits
    this.catalog = catalog
    this.table = new WorkspaceTable(catalog)
    this.removed = removed
    this.host = catalog.fact<string>('host id') ?? ''
  }

  /** Tells the control plane which workspaces this host has. Call when the daemon starts, before any verb runs. */
  async reconcile(): Promise<void> {
    // A crash leaves only too many, so the lists are the same if their lengths are.
    const { all, removed } = await this.control.count(this.host)
    if (removed === this.removed.countWithFiles() && all === removed + this.table.count()) return
    const projects = new ProjectTable(this.catalog)
    const describe = (row: WorkspaceRow, name: string | null): Registration => ({
      id: row.id,
      globalId: row.global_id,
      tenant: row.tenant,
      project: namespaceOfRow(projects.get(row.project)),
      name,
      family: decodeSettings(row).ownership.family ?? row.id,
      host: this.host,
    })
    const rows = this.table.ids().flatMap((id) => this.table.get(id) ?? [])
    return this.control.reconcile(this.host, [
      ...rows.map((row) => describe(row, row.name)),
      ...this.removed.withFiles().map(({ files }) => describe(files.workspace, null)),
    ])
  }

  /**
   * Registers workspaces, and calls `store` to put them in this host's table. Those that it leaves out are released
   * again. It first waits for other creations of the same names, and then returns what `instead` finds, if anything.
   */
  async create<T>(
    project: Project,
    wanted: Wanted[],
    store: (registered: Registered[]) => Promise<T> | T,
    instead?: () => T | undefined,
  ): Promise<T> {
    const keys = wanted.map(({ name }) => `${namespaceOf(project)} ${name}`)
    // Each of these creations reports its failure to its own caller.
    while (keys.some((key) => this.creating.has(key)))
      await Promise.allSettled(keys.map((key) => this.creating.get(key)))
    const existing = instead?.()
    if (existing) return existing
    const creation = this.register(project, wanted, store).finally(() => {
      for (const key of keys) this.creating.delete(key)
    })
    for (const key of keys) this.creating.set(key, creation)
    return creation
  }

  /** Notes that a workspace was removed, or can no longer come back. The next `release` tells the control plane. */
  noteRemoval(id: number): void {
    this.unreleased.add(id)
  }

  /** Releases the workspaces that were removed. After a failure the next call tries again, so this does not throw. */
  release(): Promise<void> {
    const releaseAll = async (): Promise<void> => {
      for (const id of this.unreleased) {
        const canComeBack = (): boolean => this.removed.get(id)?.files !== undefined
        const told = canComeBack()
        if (!this.table.has(id)) await this.control.release(id, told)
        // Its files may have been freed meanwhile, and the control plane must then hear that too.
        if (told === canComeBack()) this.unreleased.delete(id)
      }
    }
    return this.releasing.run(releaseAll).catch(logged('could not release the names of removed workspaces'))
  }

  private async register<T>(
    project: Project,
    wanted: Wanted[],
    store: (registered: Registered[]) => Promise<T> | T,
  ): Promise<T> {
    await this.release()
    const place = { tenant: project.tenant, project: namespaceOf(project), host: this.host }
    const applicants = wanted.map((each) => ({ globalId: randomUUID(), ...each }))
    const limits = await this.limits.of(project.tenant)
    const admission = await this.control.create(place, applicants, WORKSPACES_IN_PROJECT, limits.workspaces)
    if ('isClosed' in admission) throw new PawlError('not-found', `the tenant ${project.tenant} is being removed`)
    if ('taken' in admission) throw nameIsTaken(project, admission.taken)
    if ('isFull' in admission)
      throw admission.isFull === 'tenant' ? tenantIsFull(limits.workspaces ?? 0) : projectIsFull()
    try {
      return await store(admission.created.map((each) => ({ ...each, limits })))
    } finally {
      for (const { id } of admission.created) if (!this.table.has(id)) this.noteRemoval(id)
      if (this.unreleased.size > 0) await this.release()
    }
  }
}

/** Names are unique in a directory's project, and over all of a tenant's other projects together. */
function namespaceOf({ source, globalId, tenant }: Project): string {
  return source.directory ? globalId : `tenant:${tenant}`
}

function namespaceOfRow(row: ProjectRow | undefined): string {
  return !row ? '' : isDirectoryRoot(row.root) ? row.global_id : `tenant:${row.tenant}`
}

export function nameIsTaken({ source }: Project, name: string): PawlError {
  return new PawlError(
    'conflict',
    `${source.sharedKey ? 'this project already has' : 'there already is'} a workspace named ${name}. Nothing was made.`,
    { hint: prose`use it, as in ${cliIn({ workspace: name })`status`}, or delete it with ${cli`rm ${name}`}` },
  )
}

export function projectIsFull(): PawlError {
  return beyondLimit(
    `a project can have ${count(WORKSPACES_IN_PROJECT, 'workspace')}`,
    prose`delete some with ${cli`rm NAME`}`,
  )
}
