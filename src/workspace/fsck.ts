import { recordsOf, treesOf } from '../evidence/events.ts'
import { only } from '../evidence/log.ts'
import { PawlError } from '../model/errors.ts'
import { child, readable } from '../model/paths.ts'
import type { Checked } from '../protocol/api.ts'
import { isUnread } from '../store/loans.ts'
import { type Advance, withProgress } from '../store/progress.ts'
import { hashChunks } from '../store/reading.ts'
import type { Store } from '../store/store.ts'
import type { Content } from '../tree/content.ts'
import type { Project } from './host/project.ts'
import type { Registry } from './registry.ts'
import type { Evidence } from './removed.ts'
import type { State } from './workspace.ts'

/** Reads back all that the workspaces keep, against its hashes, and follows each log's chain. It changes nothing. */
export function fsck(registry: Registry): Promise<Checked> {
  const { store } = registry
  return registry.lock.shared(() =>
    withProgress('checking', undefined, async (advance) => {
      const verdicts = store.catalog.all<{ quick_check: string }>('PRAGMA quick_check').map((row) => row.quick_check)
      const report: Checked = {
        objects: 0,
        events: 0,
        problems: verdicts.filter((verdict) => verdict !== 'ok').map((verdict) => `catalog: ${verdict}`),
        notices: [],
      }
      const checker = new Checker(store, report, advance)
      for (const workspace of registry.all()) await checker.workspace(workspace)
      for (const remains of registry.removed.all()) await checker.workspace(remains)
      for (const project of registry.projects.all()) await checker.history(project)
      const orphans =
        'SELECT DISTINCT workspace FROM events EXCEPT SELECT id FROM workspaces EXCEPT SELECT id FROM removed'
      for (const { workspace } of store.catalog.all<{ workspace: number }>(orphans))
        report.problems.push(`the log of workspace ${workspace} belongs to none`)
      return report
    }),
  )
}

class Checker {
  private readonly store: Store
  private readonly report: Checked
  private readonly advance: Advance
  private readonly seen = new Set<string>()

  constructor(store: Store, report: Checked, advance: Advance) {
    this.store = store
    this.report = report
    this.advance = advance
  }

  /** Of one that was removed, only the log and its records are kept. */
  async workspace({ name, info, log, state }: Evidence & { state?: State }): Promise<void> {
    const label = `${state ? name : `${name}@${info.id} (removed)`} of ${info.project ?? 'no project'}`
    const { events, problem } = log.chain.verify()
    this.report.events += events
    if (problem) this.report.problems.push(`${label}: ${problem}`)
    for (const tree of state ? [state.head, state.base] : []) await this.tree(tree.id, `${label}, now`, '')
    const all = this.attempt(label, () => log.all()) ?? []
    const expired = new Set(only(all, 'expired').map(({ step }) => step))
    for (const event of all) {
      const where = `${label}, step ${event.step}`
      for (const record of recordsOf(event)) await this.content(record, `${where}, its record`)
      if (!state) continue
      for (const id of expired.has(event.step) ? [] : treesOf(event)) await this.tree(id, where, '')
    }
  }

  /** The trees that later merges may need. */
  async history({ graph, root }: Project): Promise<void> {
    for (const id of graph.trees()) await this.tree(id, `the history of ${readable(root)}`, '')
  }

  private async tree(id: string, where: string, at: string): Promise<void> {
    if (!this.isNew(`tree ${id}`)) return
    for (const [name, entry] of this.attempt(`${where}, ${readable(at)}/`, () => this.store.tree(id).entries) ?? []) {
      if (entry.type === 'dir') await this.tree(entry.tree.id, where, child(at, name))
      else if (entry.type === 'file') await this.content(entry, `${where}, ${readable(child(at, name))}`)
    }
  }

  private async content(file: Content, where: string): Promise<void> {
    if (!this.isNew(file.content)) return
    this.attempt(where, () => {
      const found = hashChunks(this.store.chunks(file))
      if (!isUnread(file.content) && found.content !== file.content)
        throw new PawlError('damaged', 'its chunks do not add up to it')
    })
    await this.advance()
  }

  private isNew(id: string): boolean {
    if (this.seen.has(id)) return false
    this.report.objects = this.seen.add(id).size
    return true
  }

  private attempt<T>(where: string, read: () => T): T | undefined {
    try {
      return read()
    } catch (error) {
      if (!(error instanceof PawlError)) throw error
      // A linked file that the host rewrote in place is a known limit, and no damage.
      if (error.code === 'expired') this.report.notices.push({ message: `${where}: ${error.message}` })
      else this.report.problems.push(`${where}: ${error.message.replace(/^the store is damaged: |\. Your own.*/g, '')}`)
      return undefined
    }
  }
}
