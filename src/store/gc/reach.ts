import { CHUNK_BYTES, type Content, type ContentId, ZERO_CHUNK } from '../../tree/content.ts'
import { Tree } from '../../tree/tree.ts'
import { unlessDamaged } from '../packs.ts'
import { openLayer } from '../snapshot/layers.ts'
import { addsUp, type Store } from '../store.ts'
import type { Roots } from './pins.ts'

/** The set of all that can be reached in the store from some trees and contents. */
export class Reach {
  readonly objects = new Set<string>()
  readonly contents = new Map<ContentId, number>()
  readonly layers = new Set<number>()
  /** The size of the objects, without contents that are only in external files. */
  bytes = 0
  /** The damaged trees and chunk lists that could not be walked. Anything in the store may lie below them. */
  readonly unwalked = new Set<string>()
  /** The trees already walked. This is separate from `objects`, since a file may have the same bytes as a tree. */
  private readonly trees = new Set<string>()
  private readonly store: Store
  private readonly beyond: Reach | undefined

  /** What `beyond` already reaches is left out. */
  constructor(store: Store, beyond?: Reach) {
    this.store = store
    this.beyond = beyond
  }

  addRoots({ trees = [], contents = [], layers = [] }: Roots): void {
    for (const id of layers) {
      const layer = openLayer(this.store, id)
      if (!layer) continue
      this.layers.add(id)
      for (const tree of [layer.source, layer.tree]) this.addTree(tree.id)
    }
    for (const id of trees) this.addTree(id)
    for (const file of contents) this.addContent(file)
  }

  addTree(id: string): void {
    if (id === Tree.empty.id || this.trees.has(id) || this.beyond?.trees.has(id)) return
    this.trees.add(id)
    this.addObject(id)
    const entries = unlessDamaged(() => this.store.tree(id).entries)
    if (!entries) this.unwalked.add(id)
    for (const entry of entries?.values() ?? []) {
      if (entry.type === 'dir') this.addTree(entry.tree.id)
      else if (entry.type === 'file') this.addContent(entry)
    }
  }

  addContent({ content, size }: Content): void {
    if (size === 0 || this.contents.has(content) || this.beyond?.contents.has(content)) return
    this.contents.set(content, size)
    const ids = this.store.storedChunks({ content, size }) ?? []
    if (ids.length > 0 && !addsUp({ content, size }, ids)) this.unwalked.add(content)
    // All chunks but the last have one length, which saves a query for each page of a guest's memory.
    const usual = ids.length > 1 && size <= (ids.length - 1) * CHUNK_BYTES ? size / ids.length : CHUNK_BYTES
    for (const [at, id] of ids.entries()) if (id !== ZERO_CHUNK) this.addObject(id, Math.min(usual, size - at * usual))
  }

  absorb(other: Reach): void {
    for (const id of other.objects) this.objects.add(id)
    for (const id of other.trees) this.trees.add(id)
    for (const [content, size] of other.contents) this.contents.set(content, size)
    for (const id of other.unwalked) this.unwalked.add(id)
    this.bytes += other.bytes
  }

  private addObject(id: string, length?: number): void {
    if (this.objects.has(id) || this.beyond?.objects.has(id)) return
    this.objects.add(id)
    this.bytes += length ?? this.store.packs.lengthOf(id) ?? 0
  }
}
