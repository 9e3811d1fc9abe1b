import type { DirMetadata, FileMetadata, LinkMetadata } from '../model/metadata.ts'
import { type BytePath, byteOrder, segments } from '../model/paths.ts'
import { type Content, sha256 } from './content.ts'

export interface FileEntry extends FileMetadata, Content {}

export interface DirEntry extends DirMetadata {
  tree: Tree
}

export type Entry = FileEntry | LinkMetadata | DirEntry
export type Entries = ReadonlyMap<BytePath, Entry>

/** A path within a tree. */
export type Key = BytePath

type Common = [name: string, mode: number, mtime: string, owner: string]
type Row =
  | ['file', ...Common, content: string, size: number, stamp: string]
  | ['link', ...Common, target: string]
  | ['dir', ...Common, id: string, digest: string]

/** An immutable directory. A stored tree is loaded on first access, and a new one is hashed on first request. */
export class Tree {
  static readonly empty = new Tree(new Map())

  /** Whether the tree was read from a store, and not built in memory. */
  readonly isFromStore: boolean
  private source: Entries | (() => Entries)
  private knownId: string | undefined
  private knownDigest: string | undefined
  /** The encoding that computing the id produced. It is kept because storing the tree nearly always comes next. */
  private encoded: string | undefined

  constructor(source: Entries | (() => Entries), id?: string, digest?: string) {
    this.isFromStore = typeof source === 'function'
    this.source = source
    this.knownId = id
    this.knownDigest = digest
  }

  static stored(read: (id: string) => Buffer, id: string, digest?: string): Tree {
    const load = (): Entries => {
      const rows = JSON.parse(read(id).toString()) as Row[]
      return new Map(rows.map((row) => [row[1], fromRow(row, read)]))
    }
    return new Tree(load, id, digest)
  }

  get entries(): Entries {
    if (typeof this.source === 'function') this.source = this.source()
    return this.source
  }

  /** Whether its entries are in memory, so that asking for them reads nothing. */
  get isLoaded(): boolean {
    return typeof this.source !== 'function'
  }

  /** The hash of the stored form, times included. */
  get id(): string {
    if (this.knownId === undefined) {
      this.encoded = this.encode()
      this.knownId = sha256(this.encoded)
    }
    return this.knownId
  }

  /** The hash of the names, modes, owners and contents. Trees that differ only in times have the same digest. */
  get digest(): string {
    this.knownDigest ??= sha256(
      this.sorted()
        .map(([name, entry]) => `${name}\0${entry.type} ${entry.mode} ${entry.owner ?? ''} ${substance(entry)}\0`)
        .join(''),
    )
    return this.knownDigest
  }

  encode(): string {
    const { encoded } = this
    this.encoded = undefined
    return encoded ?? JSON.stringify(this.sorted().map(([name, entry]) => toRow(name, entry)))
  }

  sorted(): [BytePath, Entry][] {
    return [...this.entries].sort((a, b) => byteOrder(a[0], b[0]))
  }

  at(key: Key): Entry | undefined {
    let entry: Entry | undefined = directory(this)
    for (const name of segments(key)) entry = treeOf(entry).entries.get(name)
    return entry
  }

  /** The directory at `key`, or the empty tree if there is none. */
  subtree(key: Key): Tree {
    return treeOf(this.at(key))
  }
}

export function directory(tree: Tree, like?: DirMetadata): DirEntry {
  return { type: 'dir', mode: like?.mode ?? 0o755, mtime: like?.mtime ?? '0', owner: like?.owner, tree }
}

export function treeOf(entry: Entry | undefined): Tree {
  return entry?.type === 'dir' ? entry.tree : Tree.empty
}

/** What an entry holds, apart from its mode, owner and time. */
export function substance(entry: Entry): string {
  return entry.type === 'file' ? entry.content : entry.type === 'link' ? entry.target : entry.tree.digest
}

export function sameAccess(a: Entry, b: Entry): boolean {
  return a.mode === b.mode && a.owner === b.owner
}

/** Equal in everything but times. */
export function same(a: Entry | undefined, b: Entry | undefined): boolean {
  if (a === b) return true
  if (!a || !b || a.type !== b.type || !sameAccess(a, b)) return false
  return (a.type === 'dir' && a.tree === treeOf(b)) || substance(a) === substance(b)
}

export function namesIn(...trees: Tree[]): BytePath[] {
  return [...new Set(trees.flatMap((tree) => [...tree.entries.keys()]))].sort()
}

/**
 * The sorted names at which two directories do not share the same entry object. They are usually few, so this is
 * cheaper than sorting all names.
 */
export function namesApart(a: Tree, b: Tree): BytePath[] {
  const names: BytePath[] = []
  for (const [name, entry] of a.entries) if (b.entries.get(name) !== entry) names.push(name)
  for (const name of b.entries.keys()) if (!a.entries.has(name)) names.push(name)
  return names.sort()
}

function toRow(name: BytePath, entry: Entry): Row {
  const common: Common = [name, entry.mode, entry.mtime, entry.owner ?? '']
  if (entry.type === 'file') return ['file', ...common, entry.content, entry.size, entry.stamp]
  if (entry.type === 'link') return ['link', ...common, entry.target]
  return ['dir', ...common, entry.tree.id, entry.tree.digest]
}

function fromRow(row: Row, read: (id: string) => Buffer): Entry {
  const [, , mode, mtime] = row
  const owner = row[4] || undefined
  if (row[0] === 'file') return { type: 'file', mode, mtime, owner, content: row[5], size: row[6], stamp: row[7] }
  if (row[0] === 'link') return { type: 'link', mode, mtime, owner, target: row[5] }
  return { type: 'dir', mode, mtime, owner, tree: Tree.stored(read, row[5], row[6]) }
}
