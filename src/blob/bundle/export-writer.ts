// Collects the objects of an export. A content of several chunks also gets their list, whose hash is its id.
import { openSync, statSync } from 'node:fs'
import { PawlError } from '../../model/errors.ts'
import { CLOSED, UNREADABLE } from '../../model/metadata.ts'
import { child } from '../../model/paths.ts'
import { type Advance, Hasher, type Needs, readChunks, type Store } from '../../store/index.ts'
import { type Content, contentId, NO_CONTENT, ZERO_CHUNK } from '../../tree/content.ts'
import { type Entry, type Key, Tree } from '../../tree/tree.ts'
import type { ExportObject } from './frames.ts'

/**
 * Says which files to leave out of an export. A `closed` file keeps its placeholder in the tree, and a `hidden` one
 * leaves nothing. Both are listed in `ExportWriter.closed`. An agent's `chat` leaves nothing either, and is not listed.
 */
export type Closure = (key: Key) => 'closed' | 'hidden' | 'chat' | undefined

interface Item {
  chunks: string[]
  read(): Iterable<Buffer>
  isOfImage?: boolean
}

export class ExportWriter {
  readonly closed = new Set<Key>()
  readonly lost = new Set<Key>()
  /** Whether some tree had the content of a file that is left out. */
  hasLeftContent = false
  private readonly store: Store
  private readonly advance: Advance
  /** Trees and lists go first, so that an import finds them side by side. */
  private readonly structure = new Set<string>()
  private readonly items = new Map<string, Item>()
  private readonly names = new Map<string, Content | undefined>()
  /** The contents in the store from which the items are read. */
  private readonly sources: Content[] = []
  private readonly copies = new Map<string, Tree>()

  constructor(store: Store, advance: Advance) {
    this.store = store
    this.advance = advance
  }

  addObject(bytes: Buffer): string {
    const id = this.store.packs.put(bytes)
    this.structure.add(id)
    return id
  }

  /**
   * Adds a file's content, and returns its id as hashed from its bytes. Undefined if it was an external content that is
   * gone.
   */
  async addContent(file: Content): Promise<Content | undefined> {
    if (file.size === 0) return NO_CONTENT
    if (this.names.has(file.content)) return this.names.get(file.content)
    const read = (): Iterable<Buffer> => this.store.chunks(file)
    try {
      const chunks = this.store.chunkIds(file) ?? (await this.hash(read()))
      this.sources.push({ content: file.content, size: file.size })
      this.names.set(file.content, this.add({ chunks, read }, file.size))
    } catch (error) {
      if (!(error instanceof PawlError && error.code === 'expired')) throw error
      this.names.set(file.content, undefined)
    }
    return this.names.get(file.content)
  }

  /** Adds a guest image's file. Call it after all else has been added. */
  async addImage(path: string): Promise<Content> {
    const { size } = statSync(path)
    const read = (): Iterable<Buffer> => readChunks(openSync(path, 'r'), size)
    return this.add({ chunks: await this.hash(read()), read, isOfImage: true }, size)
  }

  /** Adds a tree, and returns the copy that is exported: without closed files, and without this machine's inodes. */
  async addTree(tree: Tree, closure?: Closure, at: Key = ''): Promise<Tree> {
    const memo = `${tree.id} ${closure ? at : '/'}`
    const known = this.copies.get(memo)
    if (known) return known
    const entries = new Map<string, Entry>()
    for (const [name, entry] of tree.entries) {
      const copy = await this.copyOf(entry, child(at, name), closure)
      if (copy) entries.set(name, copy)
    }
    const made = new Tree(entries)
    const copy = this.store.tree(this.addObject(Buffer.from(made.encode())), made.digest)
    this.copies.set(memo, copy)
    return copy
  }

  /** What must stay in the store until the objects have been sent. */
  needs(): Needs {
    const chunks = [...this.items.values()].flatMap((item) => item.chunks)
    return { contents: this.sources, objects: new Set([...this.structure, ...chunks]) }
  }

  /** Yields each object once, except those that the receiver already `has`. */
  async *exportObjects(has: (id: string) => boolean): AsyncGenerator<ExportObject> {
    const given = new Set([ZERO_CHUNK])
    const isWanted = (id: string): boolean => !given.has(id) && !has(id)
    const structure = [...this.structure].map((id): Item => ({ chunks: [id], read: () => [this.store.object(id)] }))
    for (const { chunks, read, isOfImage } of [...structure, ...this.items.values()]) {
      let at = 0
      for (const bytes of chunks.some(isWanted) ? read() : []) {
        const id = chunks[at++] ?? ''
        if (isWanted(id) && given.add(id)) yield { id, bytes, isOfImage }
        await this.advance(0)
      }
    }
  }

  private async copyOf(entry: Entry, key: Key, closure: Closure | undefined): Promise<Entry | undefined> {
    const rule = closure?.(key)
    if (entry.type === 'dir') {
      const tree = await this.addTree(entry.tree, closure, key)
      return rule && rule !== 'closed' && tree.entries.size === 0 ? undefined : { ...entry, tree }
    }
    if (rule === 'chat') {
      this.hasLeftContent = true
      return undefined
    }
    const isPlaceholder = entry.type === 'file' && (entry.stamp === CLOSED || entry.stamp === UNREADABLE)
    if (rule || (isPlaceholder && entry.stamp === CLOSED)) this.closed.add(key)
    if (rule && entry.type === 'file' && entry.size > 0) this.hasLeftContent = true
    if (rule && (rule === 'hidden' || !isPlaceholder)) return undefined
    if (isPlaceholder || entry.type === 'link') return entry
    const file = await this.addContent(entry)
    if (!file) this.lost.add(key)
    await this.advance()
    return file && { ...entry, ...file, stamp: '' }
  }

  private add(item: Item, size: number): Content {
    const content = contentId(item.chunks)
    if (item.chunks.length > 1) this.addObject(Buffer.from(item.chunks.join(' ')))
    if (!this.items.has(content)) this.items.set(content, item)
    return { content, size }
  }

  private async hash(chunks: Iterable<Buffer>): Promise<string[]> {
    const hasher = new Hasher()
    for (const chunk of chunks) {
      hasher.add(chunk)
      await this.advance(0)
    }
    return hasher.chunks
  }
}
