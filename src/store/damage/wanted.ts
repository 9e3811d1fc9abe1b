// Finds good copies of damaged contents among ordinary files, and stores them again. A file is used only if it has the
// wanted hash, so it does not matter where it lies or who wrote it.
import { constants, lstatSync, openSync, readdirSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, nameOf, native } from '../../model/paths.ts'
import { type Content, type ContentId, sha256, ZERO_CHUNK } from '../../tree/content.ts'
import { isUnread, packContent } from '../external-contents.ts'
import { withProgress } from '../progress.ts'
import { hashChunks, readChunks } from '../reading.ts'
import type { Store } from '../store.ts'
import { PackChecksum } from './git-pack.ts'

const OUT_OF_REACH = [...VANISHED, 'EACCES', 'EPERM', 'ENAMETOOLONG', 'EIO']
const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = constants

export class Wanted {
  /** For each content that was mended, where its good copy lay. */
  readonly found = new Map<ContentId, BytePath>()
  private readonly store: Store
  private readonly bySize = new Map<number, Map<ContentId, Content>>()
  /** The wanted contents by file name. A later version of a file, such as a log, often has an earlier one's chunks. */
  private readonly byName = new Map<BytePath, Map<ContentId, Content>>()
  private readonly missing = new Set<ContentId>()

  constructor(store: Store) {
    this.store = store
  }

  get isEmpty(): boolean {
    return this.missing.size === 0
  }

  add({ content, size }: Content, path: BytePath): void {
    const file = { content, size }
    this.missing.add(content)
    this.bySize.set(size, (this.bySize.get(size) ?? new Map()).set(content, file))
    this.byName.set(nameOf(path), (this.byName.get(nameOf(path)) ?? new Map()).set(content, file))
  }

  wantsSize(size: number): boolean {
    return this.stillMissing(this.bySize.get(size)).length > 0
  }

  /** Searches every file below a directory, without following links, until nothing is missing. */
  searchBelow(top: BytePath): Promise<void> {
    return withProgress('looking for good copies', undefined, async (advance) => {
      const waiting = [top]
      for (let at = waiting.pop(); at !== undefined && !this.isEmpty; at = waiting.pop()) {
        const directory = at
        const stats = tolerate(OUT_OF_REACH, () => lstatSync(native(directory)))
        if (stats?.isFile()) this.consider(at, stats.size)
        const names = stats?.isDirectory() && tolerate(OUT_OF_REACH, () => readdirSync(native(directory), 'latin1'))
        for (const name of names || []) waiting.push(child(at, name))
        await advance()
      }
    })
  }

  /** Stores any wanted content or chunks that one file has. `origin` is the path to show the user. */
  consider(path: BytePath, size: number, origin = path): void {
    const read = (length: number): Iterable<Buffer> =>
      readChunks(openSync(native(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK), length)
    const take = (file: Content, write: () => unknown): void => {
      write()
      this.store.commit(() => undefined)
      if (this.store.isDamaged(file) || !this.store.chunkIds(file)) return
      this.missing.delete(file.content)
      this.found.set(file.content, origin)
    }
    tolerate(OUT_OF_REACH, () => {
      const content = this.wantsSize(size) ? this.identify(path, size, read) : undefined
      if (content && this.missing.has(content))
        take({ content, size }, () => this.store.writeChunks(read(size), isUnread(content) ? content : undefined))
      for (const file of this.stillMissing(this.byName.get(nameOf(path)))) {
        const ids = this.store.chunkIds(file)
        if (ids) take(file, () => this.takeChunks(read(file.size), new Set(ids)))
        else if (size > file.size && hashChunks(read(file.size)).content === file.content)
          take(file, () => this.store.writeChunks(read(file.size)))
      }
    })
  }

  private identify(path: BytePath, size: number, read: (length: number) => Iterable<Buffer>): ContentId | undefined {
    const pack = packContent(path, size)?.content
    if (!pack || !this.missing.has(pack)) return hashChunks(read(size)).content
    const checksum = new PackChecksum(path, size)
    for (const chunk of read(size)) checksum.add(chunk)
    return checksum.holds() ? pack : undefined
  }

  private takeChunks(chunks: Iterable<Buffer>, ids: Set<string>): void {
    for (const chunk of chunks) {
      const id = sha256(chunk)
      if (ids.has(id) && id !== ZERO_CHUNK) this.store.packs.put(chunk, id)
    }
  }

  private stillMissing(files: Map<ContentId, Content> | undefined): Content[] {
    return [...(files?.values() ?? [])].filter(({ content }) => this.missing.has(content))
  }
}
