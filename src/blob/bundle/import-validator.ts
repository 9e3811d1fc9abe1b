// Admits an export's trees and contents into the store. It checks every size, name and digest, and trusts none.
import { z } from 'zod'
import { STORED_FILE_BYTES } from '../../model/limits.ts'
import { CLOSED, UNREADABLE } from '../../model/metadata.ts'
import { readable } from '../../model/paths.ts'
import { count, formatBytes } from '../../model/units.ts'
import * as vetted from '../../protocol/vetted.ts'
import { type Advance, HOST, type Store, snapshotLimits } from '../../store/index.ts'
import { CHUNK_BYTES, type Content, NO_CONTENT, ZERO_CHUNK } from '../../tree/content.ts'
import { type Entry, Tree } from '../../tree/tree.ts'
import { content, objectId, unusable, vet } from './manifest.ts'

const DEEPEST = 1000
/**
 * The limit on a checkpoint, as a multiple of the snapshot limits. A tree can name another many times over, so a few
 * objects could stand for more than any disk holds.
 */
const TIMES_A_SNAPSHOT = 4

const { mode, mtime, owner } = vetted.metadata
const common = [z.string(), mode, mtime, owner.unwrap().or(z.literal(''))] as const
const rowsShape = z.array(
  z.union([
    z.tuple([z.literal('file'), ...common, content.shape.content, z.int().min(0).max(STORED_FILE_BYTES), z.string()]),
    z.tuple([z.literal('link'), ...common, vetted.linkTarget]),
    z.tuple([z.literal('dir'), ...common, objectId, z.string()]),
  ]),
)

/** Brings objects into the store, or fails. */
export type FetchObjects = (ids: string[]) => Promise<void>

interface Admitted {
  tree: Tree
  files: number
  bytes: number
  depth: number
}

export class ImportValidator {
  private readonly store: Store
  private readonly supply: FetchObjects
  private readonly advance: Advance
  private readonly keepsOwners: boolean
  /** For each admitted content, its size and how many of its bytes are not in holes. */
  private readonly contents = new Map([[NO_CONTENT.content, { size: 0, allocated: 0 }]])
  private readonly admitted = new Map<string, Admitted>()

  constructor(store: Store, supply: FetchObjects, advance: Advance, keepsOwners: boolean) {
    this.store = store
    this.supply = supply
    this.advance = advance
    this.keepsOwners = keepsOwners
  }

  async objects(ids: Iterable<string>): Promise<void> {
    const lacking = [...new Set(ids)].filter((id) => id !== ZERO_CHUNK && !this.store.packs.has(id))
    if (lacking.length > 0) await this.supply(lacking)
  }

  /** Fetches contents, and checks that each is complete and has the size that it claims. */
  async admitContents(files: Content[]): Promise<void> {
    const { store, contents } = this
    const fresh = [...new Map(files.map((file) => [file.content, file])).values()].filter(
      (file) => !contents.has(file.content) && !this.borrow(file),
    )
    await this.objects(fresh.flatMap((file) => (file.content.startsWith('+') ? file.content.slice(1) : [])))
    const lists = fresh.map((file) =>
      file.content.startsWith('+') ? store.object(file.content.slice(1)).toString('latin1').split(' ') : [file.content],
    )
    await this.objects(lists.flat())
    store.commit(() => undefined, { durable: false })
    for (const chunks of lists) {
      const lengths = chunks.map((id) => (id === ZERO_CHUNK ? CHUNK_BYTES : (store.packs.lengthOf(id) ?? 0)))
      if (lengths.some((length) => length === 0 || length > CHUNK_BYTES)) throw unusable('a chunk has no usual length')
      const size = lengths.reduce((sum, length) => sum + length, 0)
      const holes = chunks.filter((id) => id === ZERO_CHUNK).length
      contents.set(store.join(chunks), { size, allocated: size - holes * CHUNK_BYTES })
      await this.advance()
    }
    if (files.some((file) => contents.get(file.content)?.size !== file.size))
      throw unusable('a file is not as long as it says')
  }

  /** Fetches and validates trees, and returns each rebuilt in this store, with its digests computed anew. */
  async admitTrees(roots: string[]): Promise<Map<string, Tree>> {
    const seen = new Set([Tree.empty.id])
    const files = new Map<string, Content>()
    for (let level = roots, depth = 0; level.length > 0; depth++) {
      if (depth > DEEPEST) throw unusable(`a path has more than ${count(DEEPEST, 'level')}`)
      const fresh = level.filter((id) => !seen.has(id) && seen.add(id))
      await this.objects(fresh)
      level = []
      for (const id of fresh) {
        for (const row of this.rowsOf(id)) {
          if (row[0] === 'dir') level.push(row[5])
          if (row[0] === 'file') files.set(`${row[5]} ${row[6]}`, { content: row[5], size: row[6] })
        }
        await this.advance(0)
      }
    }
    await this.admitContents([...files.values()])
    const trees = new Map<string, Tree>()
    for (const id of roots) trees.set(id, (await this.admit(id, 0)).tree)
    return trees
  }

  /** Admits a content that a snapshot's layer already has, so that it need not be fetched. False if none has it. */
  private borrow(file: Content): boolean {
    const { store } = this
    if (store.chunkIds(file) || !store.externalContents.of(file.content).some(({ layer }) => layer !== HOST))
      return false
    try {
      let size = 0
      for (const { length } of store.chunks(file)) size += length
      this.contents.set(file.content, { size, allocated: size })
      return true
    } catch {
      // The layer's copy is damaged, so the content is fetched after all.
      return false
    }
  }

  private rowsOf(id: string): z.output<typeof rowsShape> {
    const rows = vet(rowsShape, this.store.object(id), 'a directory')
    const names = new Set<string>()
    for (const [, name] of rows) {
      const shown = JSON.stringify(readable(name).slice(0, 100))
      if (!vetted.isFileName(name))
        throw unusable(`${shown} cannot be the name of a file, and could lead out of the workspace`)
      if (names.has(name)) throw unusable(`a directory has ${shown} twice, which could lead a path through a symlink`)
      names.add(name)
    }
    return rows
  }

  private async admit(id: string, depth: number): Promise<Admitted> {
    const known = this.admitted.get(id)
    if (depth + (known?.depth ?? 0) > DEEPEST) throw unusable(`a path has more than ${count(DEEPEST, 'level')}`)
    if (known) return known
    const entries = new Map<string, Entry>()
    const total = { files: 0, bytes: 0, depth: 0 }
    for (const [name, given] of this.store.tree(id).entries) {
      const entry = { ...given, owner: this.keepsOwners ? given.owner : undefined }
      total.files++
      if (entry.type === 'dir') {
        const inner = await this.admit(entry.tree.id, depth + 1)
        entry.tree = inner.tree
        total.files += inner.files
        total.bytes += inner.bytes
        total.depth = Math.max(total.depth, inner.depth + 1)
      } else if (entry.type === 'file') {
        // Clear all stamps but a placeholder's, or pawl would take a file that it never read here to be unchanged.
        if (entry.size > 0 || ![CLOSED, UNREADABLE].includes(entry.stamp)) entry.stamp = ''
        total.bytes += this.contents.get(entry.content)?.allocated ?? 0
      }
      entries.set(name, entry)
    }
    const { files, bytes } = snapshotLimits()
    if (total.files > TIMES_A_SNAPSHOT * files || total.bytes > TIMES_A_SNAPSHOT * bytes)
      throw unusable(
        `a checkpoint is beyond ${count(TIMES_A_SNAPSHOT * files, 'file')} or ${formatBytes(TIMES_A_SNAPSHOT * bytes)}`,
      )
    const made = new Tree(entries)
    const admitted = { ...total, tree: this.store.tree(this.store.saveTree(made), made.digest) }
    this.admitted.set(id, admitted)
    await this.advance(0)
    return admitted
  }
}
