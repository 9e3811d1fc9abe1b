// Goes through the projects and workspaces, and gathers what is damaged: in words for the user, and by id for a repair.

import type { TemplateRow } from '../../control/index.ts'
import { shown } from '../../evidence/index.ts'
import { PRESENT } from '../../graph/index.ts'
import { readable } from '../../model/paths.ts'
import type { Remote } from '../../model/threads.ts'
import { abridge } from '../../model/units.ts'
import type { Checked } from '../../protocol/upkeep.ts'
import { strayChanges } from '../../runtime/index.ts'
import type { Project } from '../../sources/index.ts'
import type { LowerFile, Store } from '../../store/index.ts'
import type { Content, ContentId } from '../../tree/content.ts'
import type { Key } from '../../tree/tree.ts'
import type { Evidence, Workspace } from '../../workspace/index.ts'
import { checkHistory, treesInHistory } from './history.ts'
import { deltaFiles, layersInUse } from './lower.ts'
import type { Findings, Verifier } from './verifier.ts'

const FILES_AT_ONCE = 500

export interface Damage {
  /** The damaged file contents, each with a key at which it was seen and a description of that place. */
  contents: Map<ContentId, { file: Content; key: Key; where: string }>
  trees: Map<string, string>
  lowerFiles: LowerFile[]
  /** The keys at which the working files of a stopped workspace differ from its head. */
  workingFiles: Map<Workspace, Key[]>
  /** The projects whose history graph is broken. */
  histories: Project[]
  /** The workspaces with damaged data or an altered log. Damage to shared data counts only for the first workspace. */
  workspaces: Checkable[]
  /** The templates with damaged data that no workspace or earlier template has. */
  templates: TemplateRow[]
  /** Whether a log was sealed with another key than the store has now. */
  hasOtherKey: boolean
}

/** A workspace, or what is left of a removed one. It has a state as long as it has files. */
export type Checkable = Evidence & Partial<Pick<Workspace, 'state' | 'removed'>>

/** Names a workspace among those of all projects. */
export function labelOf({ name, info, state, removed }: Checkable): string {
  return `${state && !removed ? name : `${name}@${info.id} (removed)`} of ${info.project ?? 'no project'}`
}

export function labelOfTemplate({ name, tenant }: TemplateRow): string {
  return `the template ${name} of the tenant ${tenant}`
}

export class Checker {
  readonly report: Checked = { objects: 0, events: 0, problems: [], repaired: [], notices: [] }
  readonly damage: Damage = {
    contents: new Map(),
    trees: new Map(),
    lowerFiles: [],
    workingFiles: new Map(),
    histories: [],
    workspaces: [],
    templates: [],
    hasOtherKey: false,
  }
  private readonly store: Store
  private readonly verifier: Remote<Verifier>

  constructor(store: Store, verifier: Remote<Verifier>) {
    this.store = store
    this.verifier = verifier
  }

  async catalog(): Promise<void> {
    this.note(await this.verifier.catalog())
  }

  /**
   * Checks the files on disk that the workspaces mount. Call this first, so that content which the store keeps only in
   * a layer is hashed just once.
   */
  async mounted(project: Project, workspaces: Workspace[]): Promise<void> {
    const { store, verifier } = this
    for (const { id } of layersInUse(store, project, workspaces)) this.note(await verifier.layer(id))
    const batch: LowerFile[] = []
    for (const file of deltaFiles(store, workspaces))
      if (batch.push(file) === FILES_AT_ONCE) this.note(await verifier.lowerFiles(batch.splice(0)))
    this.note(await verifier.lowerFiles(batch))
  }

  /**
   * Checks a workspace's log, records and checkpoints. If its files were freed, checks only the log and the records.
   */
  async workspace(workspace: Checkable): Promise<void> {
    const { id, state } = workspace
    const found = await this.verifier.workspace(id, labelOf(workspace), state && [state.head.id, state.base.id])
    this.note(found)
    if (found.problems.length > (found.hasOtherKey ? 1 : 0)) this.damage.workspaces.push(workspace)
  }

  /** Checks that the working files of a cleanly stopped workspace still match its head. */
  async workingFiles(workspace: Workspace): Promise<void> {
    const keys = await strayChanges(workspace, { readsAll: true })
    if (keys.length > 0) this.damage.workingFiles.set(workspace, keys)
    for (const key of keys)
      this.report.problems.push(
        `${labelOf(workspace)}: the working file ${shown(workspace.layout, key)} changed while the workspace was stopped`,
      )
  }

  /** Checks the edges of a project's history graph, and the place that each workspace has in it. */
  history(project: Project, workspaces: Workspace[]): void {
    const { brokenNodes, unplaced } = checkHistory(this.store, project, workspaces)
    if (brokenNodes.length + unplaced.size > 0) this.damage.histories.push(project)
    for (const { id } of brokenNodes)
      this.report.problems.push(`the history of ${readable(project.root)}: node ${id} has lost a parent`)
    for (const [workspace, steps] of unplaced) {
      const places = steps.map((step) => (step === PRESENT ? 'its present state' : `step ${step}`))
      this.report.problems.push(`${labelOf(workspace)}: the history has no place for ${abridge(places)}`)
    }
  }

  /** Checks the trees that later merges and new workspaces need: those of the history graph and of the snapshot. */
  async project(project: Project, workspaces: Workspace[]): Promise<void> {
    const name = readable(project.root)
    this.note(await this.verifier.trees(treesInHistory(project), `the history of ${name}`))
    const layers = layersInUse(this.store, project, workspaces).flatMap(({ source, tree }) => [source.id, tree.id])
    this.note(await this.verifier.trees([...(project.roots.trees ?? []), ...layers], `the snapshot of ${name}`))
  }

  /** Checks a template's files and settings. */
  async template(template: TemplateRow): Promise<void> {
    const { trees, settings } = template
    const found = await this.verifier.template([trees.head, trees.base], settings, labelOfTemplate(template))
    this.note(found)
    if (found.problems.length > 0) this.damage.templates.push(template)
  }

  private note(found: Findings): void {
    const { report, damage } = this
    report.objects = found.objects
    report.events += found.events
    report.problems = report.problems.concat(found.problems)
    report.notices = report.notices.concat(found.notices)
    for (const each of found.contents) damage.contents.set(each.file.content, each)
    for (const [id, where] of found.trees) damage.trees.set(id, where)
    damage.lowerFiles = damage.lowerFiles.concat(found.lowerFiles)
    damage.hasOtherKey ||= found.hasOtherKey === true
  }
}
