import type { KeyObject } from 'node:crypto'
import { chmodSync, mkdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { errnoOf, PawlError } from '../model/errors.ts'
import { type BytePath, child, readable, toBytes } from '../model/paths.ts'
import { atOnce, type Sliced } from '../model/slices.ts'
import { type Blobs, type Content, type ContentId, chunksOf, contentId, ZERO_CHUNK, ZEROS } from '../tree/content.ts'
import { Tree } from '../tree/tree.ts'
import { Catalog } from './catalog.ts'
import { PackChecksum } from './damage/git-pack.ts'
import { Suspects } from './damage/suspects.ts'
import { deflate, inflate } from './deflate.ts'
import { ExternalContents, HOST, isUnread } from './external-contents.ts'
import { Pins } from './gc/pins.ts'
import { SigningKey } from './key.ts'
import { damaged, isDamage, Packs, unlessDamaged } from './packs.ts'
import { Hasher, hashChunks } from './reading.ts'
import { isExposedToEdits } from './snapshot/linking.ts'

const SETGID = 0o2000
const DIRECTORIES = ['packs', 'layers', 'deltas', 'workspaces', 'clones', 'tmp'] as const

/** Stores a content's list of chunks. It writes nothing if the list is there already, unless that copy is damaged. */
const KEEP_LIST =
  'INSERT INTO lists VALUES (?, ?) ON CONFLICT DO UPDATE SET chunks = excluded.chunks WHERE chunks != excluded.chunks'

/** Takes a file's chunks in order. Every chunk but the last is a whole one. */
export interface ContentWriter {
  add(chunk: Buffer): void
  /** `alias` stores the content under the id that it was given before it was read. */
  finish(alias?: ContentId): Content
}

/** Contents and trees by hash. What is written can be read at once, and is stored by the next `commit`. */
export class Store implements Blobs {
  readonly home: string
  readonly catalog: Catalog
  readonly packs: Packs
  readonly externalContents: ExternalContents
  readonly key: SigningKey
  readonly suspects: Suspects
  readonly pins = new Pins()
  /** The damaged file behind a suspect content that was just read. */
  private readingSuspect: BytePath | undefined
  private readonly newLists = new Map<ContentId, string[]>()
  /** The trees that are known to be stored, or to be waiting for the next commit. */
  private saved = new WeakSet<Tree>()
  private readonly everSaved = new WeakSet<Tree>()

  /** With `readerKey`, the main thread's signing key, this is a read-only view of the store for another thread. */
  constructor(home: string, readerKey?: KeyObject) {
    this.home = home
    this.catalog = new Catalog(join(home, 'catalog.db'), readerKey !== undefined)
    for (const name of readerKey ? [] : DIRECTORIES) {
      mkdirSync(join(home, name), { recursive: true, mode: 0o700 })
      // Clear an inherited setgid bit. It would give every file a group that a workspace's namespace does not map.
      if (statSync(join(home, name)).mode & SETGID) chmodSync(join(home, name), 0o700)
    }
    this.suspects = new Suspects(this.catalog)
    this.key = readerKey ? new SigningKey(readerKey) : SigningKey.open(home)
    this.packs = new Packs(this.catalog, join(home, 'packs'), this.pins)
    this.externalContents = new ExternalContents(this.catalog, this.pins, this.path('layers'), (id) => this.tree(id))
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
        if (alias || hasher.chunks.length > 1) this.addList(alias ?? file.content, hasher.chunks)
        return file
      },
    }
  }

  writeChunks(chunks: Iterable<Buffer>, alias?: ContentId): Content {
    const writer = this.writer()
    for (const chunk of chunks) writer.add(chunk)
    return writer.finish(alias)
  }

  /**
   * Stores bytes. If a suspect content was just read, new bytes are marked suspect too, because a merge reads the
   * versions of a file and at once writes the result.
   */
  write(bytes: Buffer): Content {
    const cause = this.readingSuspect
    this.readingSuspect = undefined
    const isDerived = cause !== undefined && !this.has(hashChunks(chunksOf(bytes)))
    const file = this.writeChunks(chunksOf(bytes))
    if (isDerived) this.suspects.add(file.content, cause)
    return file
  }

  /** Makes a content of chunks that are in the store already. */
  join(chunks: string[]): ContentId {
    const content = contentId(chunks)
    if (chunks.length > 1) this.addList(content, chunks)
    return content
  }

  /**
   * The ids of a file's chunks, if it is in the packs and not only in an external file. They are pinned, since the
   * caller may now refer to the file without writing it.
   */
  chunkIds(file: Content): string[] | undefined {
    const ids = this.storedChunks(file)
    for (const id of ids ? [file.content, ...ids] : []) this.pins.add(id)
    return ids
  }

  /** As `chunkIds`, for a caller that only reads. */
  storedChunks({ content, size }: Content): string[] | undefined {
    if (size === 0) return []
    if (!/^[+~]/.test(content)) return content === ZERO_CHUNK || this.packs.contains(content) ? [content] : undefined
    const listed = this.catalog.get<{ chunks: string }>('SELECT chunks FROM lists WHERE content = ?', content)
    return this.newLists.get(content) ?? listed?.chunks.split(' ')
  }

  *chunks(file: Content): Generator<Buffer> {
    const ids = this.storedChunks(file)
    if (ids) {
      if (!addsUp(file, ids)) throw damaged(`the list of the chunks of ${file.content} does not match its hash`)
      for (const id of ids) yield id === ZERO_CHUNK ? ZEROS : this.object(id)
      return
    }
    yield* this.externalChunks(file)
  }

  /** Whether a content should be there and cannot be read back. It reads all of it. */
  isDamaged(file: Content): boolean {
    try {
      for (const _ of this.chunks(file));
      return false
    } catch (error) {
      if (isDamage(error)) return true
      if (error instanceof PawlError && error.code === 'expired') return false
      throw error
    }
  }

  read(file: Content): Buffer {
    const cause = this.suspects.causeOf(file.content)
    if (cause) {
      this.readingSuspect = cause
      queueMicrotask(() => (this.readingSuspect = undefined))
    }
    return Buffer.concat([...this.chunks(file)])
  }

  /** Copies an external file into the packs, unless they have a good copy. */
  secure(file: Content): void {
    for (const _ of this.securing(file));
  }

  /** Does the work of `secure`, and yields after each chunk. */
  *securing(file: Content): Generator<void> {
    if (this.chunkIds(file) && !this.isDamaged(file)) return
    const writer = this.writer()
    for (const chunk of this.externalChunks(file)) yield writer.add(chunk)
    writer.finish(isUnread(file.content) ? file.content : undefined)
  }

  /** Stores data compressed. It is for effects, output and lists of changes, which are many and compress well. */
  writeRecord(data: Buffer | string): Content {
    return this.writeChunks(chunksOf(deflate(data)))
  }

  readRecord(record: Content): Buffer {
    return inflate(this.read(record))
  }

  tree(id: string, digest?: string): Tree {
    return id === Tree.empty.id ? Tree.empty : Tree.stored((each) => this.object(each), id, digest)
  }

  /**
   * Saves a tree for the next commit, children first. A tree that was built in memory is written even if the store has
   * one like it, because that one may be garbage whose children are being deleted.
   */
  saveTree(tree: Tree): string {
    return atOnce(this.savingTree(tree))
  }

  /** Does the work of `saveTree`, and yields after each directory. */
  *savingTree(tree: Tree): Sliced<string> {
    if (this.saved.has(tree)) return tree.id
    if (!((tree.isFromStore || this.everSaved.has(tree)) && this.isStored(tree))) {
      for (const entry of tree.entries.values())
        if (entry.type === 'dir' && !this.saved.has(entry.tree)) yield* this.savingTree(entry.tree)
      this.packs.put(Buffer.from(tree.encode()), tree.id)
      this.everSaved.add(tree)
    }
    this.saved.add(tree)
    yield
    return tree.id
  }

  /** Stores all that was written, together with the rows that `action` writes. `action` must not add objects. */
  commit<T>(action: () => T, { durable = true } = {}): T {
    const result = this.packs.commit(() => {
      for (const [content, chunks] of this.newLists) {
        this.catalog.run(KEEP_LIST, content, chunks.join(' '))
      }
      this.suspects.save()
      return action()
    }, durable)
    this.newLists.clear()
    this.suspects.saved()
    return result
  }

  /** Drops what was written and never committed. Only for when no other work is under way. */
  abandon(): void {
    this.packs.forget()
    this.newLists.clear()
    this.saved = new WeakSet()
  }

  close(): void {
    try {
      this.packs.seal()
    } finally {
      this.catalog.close()
    }
  }

  object(id: string): Buffer {
    const bytes = this.packs.get(id)
    if (!bytes) throw damaged(`object ${id} is missing`)
    return bytes
  }

  private addList(content: ContentId, chunks: string[]): void {
    this.pins.add(content)
    this.newLists.set(content, chunks)
  }

  private has(file: Content): boolean {
    return this.chunkIds(file) !== undefined || this.externalContents.of(file.content).length > 0
  }

  /**
   * Reads an external content. A changed file counts as damage, unless the user can have edited it: on the host, or
   * through a hard link.
   */
  private *externalChunks(file: Content): Generator<Buffer> {
    const externalContents = this.externalContents.copiesOf(file.content)
    if (externalContents.length === 0) throw damaged(`content ${file.content} is missing`)
    const copy = externalContents.find(({ layer, path }) => layer !== HOST && !isExposedToEdits(path, file.size))
    const mismatch = (): PawlError =>
      damaged(`${readable(child(this.path('layers', copy?.layer), copy?.path ?? ''))} does not match its hash`)
    const checksum = copy && isUnread(file.content) ? new PackChecksum(copy.path, file.size) : undefined
    try {
      for (const chunk of this.externalContents.chunks(file, externalContents)) {
        checksum?.add(chunk)
        yield chunk
      }
    } catch (error) {
      const isChanged = error instanceof PawlError ? error.code === 'expired' : errnoOf(error) === 'EIO'
      throw copy && isChanged ? mismatch() : error
    }
    if (checksum?.holds() === false) throw mismatch()
  }

  /**
   * Whether the store has a tree. For a loaded tree the stored copy is verified, since a damaged one can be replaced.
   */
  private isStored(tree: Tree): boolean {
    return tree.isLoaded ? unlessDamaged(() => this.packs.get(tree.id)) !== undefined : this.packs.contains(tree.id)
  }
}

/** Whether these chunks hash to the content's id. Always true for an id that was given before the file was read. */
export function addsUp({ content, size }: Content, chunks: string[]): boolean {
  return size === 0 || isUnread(content) || contentId(chunks) === content
}
