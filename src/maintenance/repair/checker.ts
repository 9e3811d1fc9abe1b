// Reads back stored data against its hashes, and notes what is damaged: in words for the user, and by id for a repair.

import { only, recordsOf, shown, treesOf } from '../../evidence/index.ts'
import { PRESENT } from '../../graph/index.ts'
import { PawlError } from '../../model/errors.ts'
import { child, readable } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import type { Checked } from '../../protocol/upkeep.ts'
import { strayChanges } from '../../runtime/index.ts'
import type { Project } from '../../sources/index.ts'
import { type Advance, isIntact, isSharedWithHost, type LowerFile, type Store } from '../../store/index.ts'
import type { Content, ContentId } from '../../tree/content.ts'
import type { Key } from '../../tree/tree.ts'
import type { Evidence, Workspace } from '../../workspace/index.ts'
import { checkHistory, treesInHistory } from './history.ts'
import { layersInUse, lowerFiles, nameOfLower } from './lower.ts'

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
  /** Whether a log was sealed with another key than the store has now. */
  hasOtherKey: boolean
}

/** A workspace, or what is left of a removed one. It has a state as long as it has files. */
export type Checkable = Evidence & Partial<Pick<Workspace, 'state' | 'removed'>>

/** Names a workspace among those of all projects. */
export function labelOf({ name, info, state, removed }: Checkable): string {
  return `${state && !removed ? name : `${name}@${info.id} (removed)`} of ${info.project ?? 'no project'}`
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
    hasOtherKey: false,
  }
  private readonly store: Store
  private readonly advance: Advance
  private readonly seen = new Set<string>()

  constructor(store: Store, advance: Advance) {
    this.store = store
    this.advance = advance
  }

  /**
   * Checks the files on disk that the workspaces mount. Call this first, so that content which the store keeps only in
   * a layer is hashed just once.
   */
  async mounted(project: Project, workspaces: Workspace[]): Promise<void> {
    const { store } = this
    for (const file of lowerFiles(store, layersInUse(store, project, workspaces), workspaces)) {
      const { entry } = file
      if (isIntact(file)) {
        const isLender = entry.type === 'file' && file.root.startsWith(store.path('layers')) && !store.chunkIds(entry)
        if (isLender && store.externalContents.of(entry.content).length > 0) this.isNew(entry.content)
      } else if (!isSharedWithHost(file)) {
        this.damage.lowerFiles.push(file)
        this.report.problems.push(`${nameOfLower(file)} is missing, or is not as it was stored`)
      }
      await this.advance()
    }
  }

  /**
   * Checks a workspace's log, records and checkpoints. If its files were freed, checks only the log and the records.
   */
  async workspace(workspace: Checkable): Promise<void> {
    const { log, state } = workspace
    const label = labelOf(workspace)
    const { events, problem } = log.chain.verify()
    this.report.events += events
    if (problem) this.report.problems.push(`${label}: ${problem}`)
    const hasOtherKey = problem?.includes('sealed with another key') === true
    this.damage.hasOtherKey ||= hasOtherKey
    const known = this.report.problems.length
    for (const tree of state ? [state.head, state.base] : []) await this.tree(tree.id, `${label}, now`)
    const all = this.attempt(label, () => log.all()) ?? []
    const expired = new Set(only(all, 'expired').map(({ step }) => step))
    for (const event of all) {
      const where = `${label}, step ${event.step}`
      for (const record of recordsOf(event)) await this.content(record, '', `${where}, its record`)
      for (const id of !state || expired.has(event.step) ? [] : treesOf(event)) await this.tree(id, where)
    }
    if ((problem && !hasOtherKey) || this.report.problems.length > known) this.damage.workspaces.push(workspace)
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
    for (const id of treesInHistory(project)) await this.tree(id, `the history of ${name}`)
    const layers = layersInUse(this.store, project, workspaces).flatMap(({ source, tree }) => [source, tree])
    for (const { id } of project.isHosted ? [project.host, ...layers] : [])
      await this.tree(id, `the snapshot of ${name}`)
  }

  private async tree(id: string, where: string, at: Key = ''): Promise<void> {
    if (!this.isNew(`tree ${id}`)) return
    const place = `${where}, ${readable(at)}/`
    const entries = this.attempt(
      place,
      () => this.store.tree(id).entries,
      () => this.damage.trees.set(id, place),
    )
    for (const [name, entry] of entries ?? []) {
      const key = child(at, name)
      if (entry.type === 'dir') await this.tree(entry.tree.id, where, key)
      else if (entry.type === 'file') await this.content(entry, key, `${where}, ${readable(key)}`)
    }
  }

  private async content(file: Content, key: Key, where: string): Promise<void> {
    if (!this.isNew(file.content)) return
    const read = (): void => {
      for (const _ of this.store.chunks(file));
    }
    this.attempt(where, read, () => this.damage.contents.set(file.content, { file, key, where }))
    await this.advance()
  }

  private isNew(id: string): boolean {
    if (this.seen.has(id)) return false
    this.report.objects = this.seen.add(id).size
    return true
  }

  private attempt<T>(where: string, read: () => T, onDamage?: () => void): T | undefined {
    try {
      return read()
    } catch (error) {
      if (!(error instanceof PawlError)) throw error
      // A linked file that the host rewrote in place is a known limit, and no damage.
      if (error.code === 'expired') this.report.notices.push({ message: `${where}: ${error.message}` })
      else {
        this.report.problems.push(`${where}: ${error.message.replace(/^the store is damaged: |\. Your own.*/g, '')}`)
        onDamage?.()
      }
      return undefined
    }
  }
}
