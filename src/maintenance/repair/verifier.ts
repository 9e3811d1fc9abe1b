// Reads back stored data against its hashes. It only reads, so it can run on another thread.

import { Log, only, recordsOf, treesOf } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { below, child, readable, segments } from '../../model/paths.ts'
import type { Notice } from '../../protocol/api.ts'
import {
  isIntact,
  isSharedWithHost,
  type LowerFile,
  nameOfLower,
  openLayer,
  readableEntries,
  type Store,
  StoreDamage,
} from '../../store/index.ts'
import type { Content } from '../../tree/content.ts'
import { type Key, Tree } from '../../tree/tree.ts'

/** What one call has found: in words for the user, and by id for a repair. */
export interface Findings {
  /** How many objects all the calls so far have checked. */
  objects: number
  events: number
  problems: string[]
  notices: Notice[]
  /** The damaged file contents, each with a key at which it was seen and a description of that place. */
  contents: { file: Content; key: Key; where: string }[]
  trees: [id: string, where: string][]
  lowerFiles: LowerFile[]
  /** The log was sealed with another key than the store has now, which is the first of the problems. */
  hasOtherKey?: boolean | undefined
}

/** Checks each object once, however many calls lead to it. */
export class Verifier {
  static readonly job = 'fsck'
  private readonly store: Store
  private readonly advance: () => void
  private readonly seen = new Set<string>()
  private found = noFindings()

  constructor(store: Store, advance: () => void) {
    this.store = store
    this.advance = advance
  }

  catalog(): Findings {
    this.found.problems.push(...this.store.catalog.problems())
    return this.take()
  }

  /** Checks a layer's files on disk. Call this first, so that content which is only in a layer is hashed just once. */
  layer(id: number): Findings {
    const { store } = this
    for (const [key, entry] of readableEntries(openLayer(store, id)?.tree ?? Tree.empty, Tree.empty)) {
      if (entry.type === 'dir') continue
      const [zone = ''] = segments(key)
      const isSound = this.lowerFile({
        root: child(store.path('layers', id), zone),
        path: below(key, zone),
        key,
        entry,
      })
      const isOnlyHere = isSound && entry.type === 'file' && !store.storedChunks(entry)
      if (isOnlyHere && store.externalContents.copiesOf(entry.content).length > 0) this.isNew(entry.content)
    }
    return this.take()
  }

  lowerFiles(files: LowerFile[]): Findings {
    for (const file of files) this.lowerFile(file)
    return this.take()
  }

  /** Checks a workspace's log and records. With `present`, the ids of its head and base, also its checkpoints. */
  workspace(id: number, label: string, present: string[] | undefined): Findings {
    const log = new Log(this.store, id)
    const { events, problem, hasOtherKey } = log.chain.verify()
    Object.assign(this.found, { events, hasOtherKey })
    if (problem) this.found.problems.push(`${label}: ${problem}`)
    for (const tree of present ?? []) this.tree(tree, `${label}, now`)
    const all = this.attempt(label, () => log.all()) ?? []
    const expired = new Set(only(all, 'expired').map(({ step }) => step))
    for (const event of all) {
      const where = `${label}, step ${event.step}`
      for (const record of recordsOf(event)) this.content(record, '', `${where}, its record`)
      for (const tree of !present || expired.has(event.step) ? [] : treesOf(event)) this.tree(tree, where)
    }
    return this.take()
  }

  trees(ids: string[], where: string): Findings {
    for (const id of ids) this.tree(id, where)
    return this.take()
  }

  template(trees: string[], settings: Content, label: string): Findings {
    this.content(settings, '', `${label}, its settings`)
    return this.trees(trees, label)
  }

  private lowerFile(file: LowerFile): boolean {
    const isSound = isIntact(file)
    if (!isSound && !isSharedWithHost(file)) {
      this.found.lowerFiles.push(file)
      this.found.problems.push(`${nameOfLower(file)} is missing, or is not as it was stored`)
    }
    this.advance()
    return isSound
  }

  private tree(id: string, where: string, at: Key = ''): void {
    if (!this.isNew(`tree ${id}`)) return
    const place = `${where}, ${readable(at)}/`
    const entries = this.attempt(
      place,
      () => this.store.tree(id).entries,
      () => this.found.trees.push([id, place]),
    )
    for (const [name, entry] of entries ?? []) {
      const key = child(at, name)
      if (entry.type === 'dir') this.tree(entry.tree.id, where, key)
      else if (entry.type === 'file') this.content(entry, key, `${where}, ${readable(key)}`)
    }
  }

  private content(file: Content, key: Key, where: string): void {
    if (!this.isNew(file.content)) return
    const read = (): void => {
      for (const _ of this.store.chunks(file));
    }
    this.attempt(where, read, () => this.found.contents.push({ file, key, where }))
    this.advance()
  }

  private isNew(id: string): boolean {
    return !this.seen.has(id) && this.seen.add(id).size > 0
  }

  private attempt<T>(where: string, read: () => T, onDamage?: () => void): T | undefined {
    try {
      return read()
    } catch (error) {
      if (!(error instanceof PawlError)) throw error
      // A linked file that the host rewrote in place is a known limit, and no damage.
      if (error.code === 'expired') this.found.notices.push({ code: 'expired', message: `${where}: ${error.message}` })
      else {
        this.found.problems.push(`${where}: ${error instanceof StoreDamage ? error.problem : error.message}`)
        onDamage?.()
      }
      return undefined
    }
  }

  private take(): Findings {
    const { found } = this
    this.found = noFindings()
    return { ...found, objects: this.seen.size }
  }
}

function noFindings(): Findings {
  return { objects: 0, events: 0, problems: [], notices: [], contents: [], trees: [], lowerFiles: [] }
}
