// What is kept of a workspace after `rm`: its log with the records in it, and for a week everything that is needed to
// undo the removal.

import { deleteLog, type History, Log } from '../evidence/index.ts'
import { cliIn, prose } from '../model/hints.ts'
import { LOCAL_TENANT, OWN_TENANT_PREFIX } from '../model/names.ts'
import type { BytePath } from '../model/paths.ts'
import { count, DAY_MS } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import type { RemovedWorkspace } from '../protocol/record.ts'
import { bareRoot, type OwnRules, type Rulebook } from '../sources/index.ts'
import { type Catalog, INDEXED, type Store } from '../store/index.ts'
import type { Layout } from '../tree/layout.ts'
import type { About } from './event-bus.ts'
import {
  copySettings,
  damageInSettings,
  decodeSettings,
  encodeSettings,
  type Settings,
  type SettingsChanges,
} from './settings/settings.ts'
import { PreviewTable } from './tables/previews.ts'
import { TriggerTable } from './tables/triggers.ts'
import { type WorkspaceRow, WorkspaceTable } from './tables/workspaces.ts'
import type { Workspace } from './workspace.ts'

const UNDOABLE_DAYS = 7

/** What a removal leaves. With `files` it can be undone; with `evidence` only the log and its records stay. */
export type KeptOnRemoval = 'files' | 'evidence' | 'nothing'

/** The log and identity of a workspace, which may have been removed. */
export type Evidence = History & About & Pick<Workspace, 'info'>

/** The rows and rules that a removal took out of the catalog. The workspace's row leads to its files. */
export interface KeptFiles {
  workspace: WorkspaceRow
  /** The id of the workspace's family of forks. The control plane keeps the family's claims under this id. */
  family: number
  rules: OwnRules
  triggers: { id: number; body: string }[]
  previews: { host: string; body: string }[]
}

export interface RemovedRecord extends Omit<Evidence, 'scratch'> {
  info: RemovedWorkspace
  /** What is needed to undo the removal. Absent if the files were never kept, or have been freed. */
  files?: KeptFiles
}

interface Body extends Pick<RemovedRecord, 'info' | 'files'> {
  settings: About['ownership']
  layout: Layout
}

/** Whether a removed workspace goes by `name`. The form `NAME@ID` tells apart workspaces that had the same name. */
export function isCalled(removedRecord: RemovedRecord, name: string): boolean {
  return name === removedRecord.name || name === `${removedRecord.name}@${removedRecord.id}`
}

/** Returns the most recently removed of the workspaces that are called `name`. */
export function lastCalled(among: RemovedRecord[], name: string): RemovedRecord | undefined {
  return among
    .filter((each) => isCalled(each, name))
    .sort((a, b) => Date.parse(a.info.removedAt) - Date.parse(b.info.removedAt))
    .at(-1)
}

/** Undefined if the removal can be undone. */
export function whyNotUndoable({ files, info }: RemovedRecord): string | undefined {
  if (!files) return 'its files were deleted'
  return Date.parse(info.undoableUntil ?? '') > Date.now()
    ? undefined
    : `it was removed more than ${UNDOABLE_DAYS} days ago`
}

/** Lists the removed workspaces whose row is not JSON, or whose settings are invalid, and says what is wrong. */
export function damagedRemovals(
  catalog: Catalog,
  tenant?: string,
): { id: number; name: string; root: BytePath; damage: string }[] {
  const rows = catalog.all<{ id: number; name: string; root: BytePath; text: string | null }>(
    `SELECT id, name, root, iif(json_valid(body), body ->> '$.files.workspace.settings', body) AS text FROM removed
    ${tenant === undefined ? '' : 'WHERE tenant = ?'}`,
    ...(tenant === undefined ? [] : [tenant]),
  )
  return rows.flatMap(({ text, ...row }) => {
    const damage = text === null ? undefined : damageInSettings(text)
    return damage ? { ...row, damage } : []
  })
}

export class Removed {
  private readonly store: Store
  private readonly workspaces: WorkspaceTable
  private readonly triggers: TriggerTable
  private readonly previews: PreviewTable
  private readonly onRemoval: (id: number) => void

  /** `onRemoval` is called when a workspace is removed, and again when it can no longer come back. */
  constructor(store: Store, onRemoval: (id: number) => void) {
    this.onRemoval = onRemoval
    this.store = store
    this.workspaces = new WorkspaceTable(store.catalog)
    this.triggers = new TriggerTable(store.catalog)
    this.previews = new PreviewTable(store.catalog)
  }

  /** Takes the workspace's rows out of the catalog. Call inside the transaction that removes it. */
  add(workspace: Workspace, keep: KeptOnRemoval): void {
    const { catalog } = this.store
    const { id, name, project, info, layout, log, ownership } = workspace
    const files = keep === 'files' ? this.filesOf(workspace) : undefined
    catalog.run('DELETE FROM questions WHERE workspace = ?', id)
    this.previews.delete(this.previews.of(id))
    for (const trigger of this.triggers.of(id)) this.triggers.delete(trigger.id)
    this.workspaces.delete(id)
    if (keep === 'nothing') {
      this.forget(id)
      return
    }
    const now = Date.now()
    const undoableUntil = files && new Date(now + UNDOABLE_DAYS * DAY_MS).toISOString()
    const body: Body = {
      info: { ...info, removedAt: new Date(now).toISOString(), undoableUntil, step: log.lastStep },
      layout,
      settings: { owners: ownership.owners },
      files,
    }
    const root = project.source.directory ?? bareRoot(project.tenant)
    catalog.run('INSERT INTO removed VALUES (?, ?, ?, ?, ?)', id, root, name, JSON.stringify(body), workspace.tenant)
    this.onRemoval(id)
  }

  /** Reverses `add`. Returns notices about the workspace's triggers and previews, which are active again. */
  putBack({ workspace, rules, triggers, previews }: KeptFiles, rulebook: Rulebook): Notice[] {
    const { catalog } = this.store
    const { id } = workspace
    // A scheduled trigger must not catch up on the runs that it missed while the workspace was removed.
    const since = new Date().toISOString()
    // A certificate without a wildcard allows a single host name, which another workspace may have taken meanwhile.
    const isFree = (host: string | undefined): boolean =>
      host === undefined || !(this.previews.at(host) ?? this.triggers.at(host))
    const freeTriggers = triggers.filter(({ body }) => isFree((JSON.parse(body) as { host?: string }).host))
    const freePreviews = previews.filter(({ host }) => isFree(host))
    catalog.transaction(() => {
      this.workspaces.insert(workspace)
      for (const trigger of freeTriggers)
        this.triggers.insert(workspace, JSON.stringify({ ...JSON.parse(trigger.body), since }), trigger.id)
      for (const preview of freePreviews) this.previews.insert({ ...preview, workspace: id })
      catalog.run('DELETE FROM removed WHERE id = ?', id)
      rulebook.putBack(id, rules)
    })
    const lost = triggers.length + previews.length - freeTriggers.length - freePreviews.length
    const notices: Notice[] = []
    if (freeTriggers.length > 0)
      notices.push(
        worded({
          code: 'exposure-restored',
          message: `${count(freeTriggers.length, 'trigger')} came back with it`,
          hint: prose`see ${cliIn({ workspace: workspace.name })`trigger ls`}`,
        }),
      )
    if (freePreviews.length > 0)
      notices.push(
        worded({
          code: 'exposure-restored',
          message: `${count(freePreviews.length, 'preview')} came back with it`,
          hint: prose`see ${cliIn({ workspace: workspace.name })`preview`}`,
        }),
      )
    if (lost > 0)
      notices.push({
        code: 'left-out',
        message: `left out ${count(lost, 'preview or webhook', 'previews or webhooks')} whose address is in use`,
      })
    return notices
  }

  get(id: number): RemovedRecord | undefined {
    return this.select('WHERE id = ?', id)[0]
  }

  /** Lists the removed workspaces of the project at `root`, or of every project, oldest first. */
  all(root?: BytePath): RemovedRecord[] {
    return root === undefined ? this.select('') : this.select('WHERE root = ?', root)
  }

  /** Lists the removed workspaces of the projects that `Projects.reachedBy` gives, oldest first. */
  reachedBy(tenant: string): RemovedRecord[] {
    return tenant === LOCAL_TENANT
      ? this.select('WHERE tenant = ? OR tenant GLOB ?', tenant, `${OWN_TENANT_PREFIX}*`)
      : this.select('WHERE tenant = ?', tenant)
  }

  /** Lists the removed workspaces whose files are still in the store, for one project or for all. */
  withFiles(project?: number): Required<RemovedRecord>[] {
    const found =
      project === undefined
        ? this.select(`WHERE ${INDEXED.removedProject} > 0`)
        : this.select(`WHERE ${INDEXED.removedProject} = ?`, project)
    return found as Required<RemovedRecord>[]
  }

  withFilesInFamily(family: number): Required<RemovedRecord>[] {
    return this.select(`WHERE ${INDEXED.removedFamily} = ?`, family) as Required<RemovedRecord>[]
  }

  countWithFiles(): number {
    const sql = `SELECT count(*) AS count FROM removed WHERE ${INDEXED.removedProject} > 0`
    return this.store.catalog.get<{ count: number }>(sql)?.count ?? 0
  }

  has(root: BytePath): boolean {
    return this.store.catalog.get('SELECT id FROM removed WHERE root = ?', root) !== undefined
  }

  /** Gives the removed workspaces of a project that has moved to its new root. */
  move(from: BytePath, to: BytePath): void {
    this.store.catalog.run('UPDATE removed SET root = ? WHERE root = ?', to, from)
  }

  /** Changes the settings with which the removed workspaces of a project come back. */
  updateSettings(project: number, change: (settings: Settings) => SettingsChanges): void {
    for (const { id, files } of this.withFiles(project)) {
      const before = decodeSettings(files.workspace)
      const settings = encodeSettings(copySettings(before, change(before)))
      const sql = "UPDATE removed SET body = json_set(body, '$.files.workspace.settings', ?) WHERE id = ?"
      this.store.catalog.run(sql, settings, id)
    }
  }

  /** Makes these removals final. The next garbage collection deletes the workspaces' files, but not their logs. */
  freeFiles(chosen: RemovedRecord[]): void {
    const { catalog } = this.store
    if (chosen.length === 0) return
    catalog.transaction(() => {
      for (const { id } of chosen)
        catalog.run("UPDATE removed SET body = json_remove(body, '$.files', '$.info.undoableUntil') WHERE id = ?", id)
    })
    for (const { id } of chosen) this.onRemoval(id)
  }

  /** Deletes a removed workspace's log. The next garbage collection deletes its files and records. */
  forget(id: number): void {
    const { catalog } = this.store
    catalog.transaction(() => {
      deleteLog(catalog, id)
      catalog.run('DELETE FROM removed WHERE id = ?', id)
    })
    this.onRemoval(id)
  }

  private filesOf(workspace: Workspace): KeptFiles | undefined {
    const { id, family, project } = workspace
    const row = this.workspaces.get(id)
    return (
      row && {
        // The removal deletes the working files, so leave out their record. They can be rebuilt from the store.
        workspace: { ...row, settings: encodeSettings(copySettings(workspace, { workingState: { disk: undefined } })) },
        family,
        rules: project.rulebook.ownedBy(id),
        triggers: this.triggers.of(id),
        previews: this.previews.of(id),
      }
    )
  }

  private select(rest: string, ...values: (string | number)[]): RemovedRecord[] {
    const { store } = this
    return store.catalog
      .all<{ id: number; name: string; tenant: string; body: string }>(
        `SELECT * FROM removed ${rest} ORDER BY id`,
        ...values,
      )
      .map(({ id, name, tenant, body }) => {
        const { settings: ownership, ...kept } = JSON.parse(body) as Body
        return { ...kept, ownership, id, name, tenant, store, log: new Log(store, id) }
      })
  }
}
