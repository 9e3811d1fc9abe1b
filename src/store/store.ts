import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { type BytePath, child, toBytes } from '../model/paths.ts'
import { type Blobs, type Content, type ContentId, chunksOf, contentId, ZERO_CHUNK, ZEROS } from '../tree/content.ts'
import { Tree } from '../tree/tree.ts'
import { Catalog } from './catalog.ts'
import { deflate, inflate } from './deflate.ts'
import { SigningKey } from './key.ts'
import { Loans } from './loans.ts'
import { damaged, Packs } from './packs.ts'
import { Hasher } from './reading.ts'

const DIRECTORIES = ['packs', 'layers', 'deltas', 'workspaces', 'tmp'] as const

/** Takes a file's chunks in order. Every chunk but the last is a whole one. */
export interface ContentWriter {
  add(chunk: Buffer): void
  /** `alias` stores it under a name that it was given before it was read. */
  finish(alias?: ContentId): Content
}

/** Contents and trees by hash. What is written can be read at once, and is stored by the next `commit`. */
export class Store implements Blobs {
  readonly home: string
  readonly catalog: Catalog
  readonly packs: Packs
  readonly loans: Loans
  readonly key: SigningKey
  private readonly newLists = new Map<ContentId, string[]>()
  private saved = new WeakSet<Tree>()

  constructor(home: string) {
    this.home = home
    this.catalog = new Catalog(join(home, 'catalog.db'))
    for (const name of DIRECTORIES) mkdirSync(join(home, name), { recursive: true, mode: 0o700 })
    this.key = new SigningKey(home)
    this.packs = new Packs(this.catalog, join(home, 'packs'))
    this.loans = new Loans(this.catalog, this.path('layers'), (id) => this.tree(id))
  }

  path(directory: (typeof DIRECTORIES)[number], name: string | number = ''): BytePath {
    return child(toBytes(join(this.home, directory)), String(name))
  }

  writer(): ContentWriter {
    const hasher = new Hasher()
    return {
      add: (chunk) => {
        const id = hasher.add(chunk)
        if (id !== ZERO_CHUNK) this.packs.put(chunk, id)
      },
      finish: (alias) => {
        const file = hasher.finish()
        if (alias || hasher.chunks.length > 1) this.newLists.set(alias ?? file.content, hasher.chunks)
        return file
      },
    }
  }

  writeChunks(chunks: Iterable<Buffer>, alias?: ContentId): Content {
    const writer = this.writer()
    for (const chunk of chunks) writer.add(chunk)
    return writer.finish(alias)
  }

  write(bytes: Buffer): Content {
    return this.writeChunks(chunksOf(bytes))
  }

  /** Makes a content of chunks that are in the store already. */
  join(chunks: string[]): ContentId {
    const content = contentId(chunks)
    if (chunks.length > 1) this.newLists.set(content, chunks)
    return content
  }

  /** The ids of a file's chunks, if it is in the packs and not merely lent. */
  chunkIds({ content, size }: Content): string[] | undefined {
    if (size === 0) return []
    if (!/^[+~]/.test(content)) return content === ZERO_CHUNK || this.packs.has(content) ? [content] : undefined
    const listed = this.catalog.get<{ chunks: string }>('SELECT chunks FROM lists WHERE content = ?', content)
    return this.newLists.get(content) ?? listed?.chunks.split(' ')
  }

  *chunks(file: Content): Generator<Buffer> {
    const ids = this.chunkIds(file)
    if (ids) {
      for (const id of ids) yield id === ZERO_CHUNK ? ZEROS : this.object(id)
      return
    }
    const loans = this.loans.of(file.content)
    if (loans.length === 0) throw damaged(`content ${file.content} is missing`)
    yield* this.loans.chunks(file, loans)
  }

  read(file: Content): Buffer {
    return Buffer.concat([...this.chunks(file)])
  }

  /** Copies a lent file into the packs. */
  secure(file: Content): void {
    if (!this.chunkIds(file))
      this.writeChunks(this.chunks(file), file.content.startsWith('~') ? file.content : undefined)
  }

  /** Effects, output and lists of changes, which are many and compress well. */
  writeRecord(data: Buffer | string): Content {
    return this.write(deflate(data))
  }

  readRecord(record: Content): Buffer {
    return inflate(this.read(record))
  }

  tree(id: string, digest?: string): Tree {
    return id === Tree.empty.id ? Tree.empty : Tree.stored((each) => this.object(each), id, digest)
  }

  /** Children go first, so a tree that is there has everything below it. */
  saveTree(tree: Tree): string {
    if (!this.saved.has(tree) && !this.packs.has(tree.id)) {
      for (const entry of tree.entries.values()) if (entry.type === 'dir') this.saveTree(entry.tree)
      this.packs.put(Buffer.from(tree.encode()), tree.id)
    }
    this.saved.add(tree)
    return tree.id
  }

  /** Stores all that was written, together with the rows that `action` writes. `action` must not add objects. */
  commit<T>(action: () => T, { durable = true } = {}): T {
    const result = this.packs.commit(() => {
      for (const [content, chunks] of this.newLists) {
        this.catalog.run('INSERT OR IGNORE INTO lists VALUES (?, ?)', content, chunks.join(' '))
      }
      return action()
    }, durable)
    this.newLists.clear()
    return result
  }

  /** Drops what was written and never committed. Only for when no other work is under way. */
  abandon(): void {
    this.packs.forget()
    this.newLists.clear()
    this.saved = new WeakSet()
  }

  close(): void {
    this.packs.seal()
    this.catalog.close()
  }

  object(id: string): Buffer {
    const bytes = this.packs.get(id)
    if (!bytes) throw damaged(`object ${id} is missing`)
    return bytes
  }
}
