// Contents that lie in a snapshot, or still on the host, and have not been copied into a pack.
import { closeSync, fstatSync } from 'node:fs'
import { Beneath } from '../linux/beneath.ts'
import { openFile } from '../linux/editor.ts'
import { PawlError, tolerate, VANISHED } from '../model/errors.ts'
import type { FileMetadata } from '../model/metadata.ts'
import { type BytePath, below, child, readable } from '../model/paths.ts'
import { MiB } from '../model/units.ts'
import { type Content, type ContentId, sha256 } from '../tree/content.ts'
import { walk } from '../tree/diff.ts'
import type { Tree } from '../tree/tree.ts'
import type { Catalog } from './catalog.ts'
import { Hasher, hashChunks, readChunks } from './reading.ts'

/** Stands for the layer where the file is the host's own. */
export const HOST = 0

export interface ExternalContent {
  layer: number
  path: BytePath
  mtime: string
}

/** Names a host file that was too costly to read, for as long as it stays as it is. */
export function unreadContent(path: BytePath, { mtime, size }: FileMetadata): Content {
  return { content: `~${sha256(`${path}\0${mtime} ${size}`)}`, size }
}

/** A large Git pack is named after its own checksum, so hashing it again would say nothing new. */
export function packContent(path: BytePath, size: number): Content | undefined {
  const name = size > MiB ? /(?:^|\/)objects\/pack\/(pack-[0-9a-f]{40,64}\.pack)$/.exec(path)?.[1] : undefined
  return name ? { content: `~${sha256(`${name} ${size}`)}`, size } : undefined
}

export function isUnread(content: ContentId): boolean {
  return content.startsWith('~')
}

export class ExternalContents {
  private readonly catalog: Catalog
  private readonly layers: BytePath
  private readonly tree: (id: string) => Tree

  constructor(catalog: Catalog, layers: BytePath, tree: (id: string) => Tree) {
    this.tree = tree
    this.catalog = catalog
    this.layers = layers
  }

  add(content: ContentId, { layer, path, mtime }: ExternalContent): void {
    this.catalog.run('INSERT OR IGNORE INTO loans VALUES (?, ?, ?, ?)', content, layer, path, mtime)
  }

  /** In one statement and in key order, because a snapshot has a row for each file. */
  addAll(layer: number, rows: [ContentId, path: BytePath, mtime: string][]): void {
    const select = 'SELECT value ->> 0, ?, value ->> 1, value ->> 2 FROM json_each(?) ORDER BY 1'
    this.catalog.run(`INSERT OR IGNORE INTO loans ${select}`, layer, JSON.stringify(rows))
  }

  of(content: ContentId): ExternalContent[] {
    return this.catalog.all('SELECT layer, path, mtime FROM loans WHERE content = ? ORDER BY layer DESC', content)
  }

  /** The chunks of a content that is outside the packs. They can be trusted only once the last has come without an error. */
  *chunks(file: Content, externalContents: ExternalContent[]): Generator<Buffer> {
    const lender = this.lender(file, externalContents)
    const external = lender ?? externalContents.at(-1)
    const fd = lender && this.open(file, lender)
    const hasher = new Hasher()
    for (const chunk of fd === undefined ? [] : readChunks(fd, file.size)) {
      hasher.add(chunk)
      yield chunk
    }
    if (isUnread(file.content) ? hasher.size === file.size : hasher.finish().content === file.content) return
    const path = external?.layer === HOST ? external.path : (external?.path.replace(/^\w+\//, '') ?? '')
    throw new PawlError(
      'expired',
      `an earlier version of ${readable(path)} is gone: its only copy was changed in place`,
      {
        hint: 'take the present version with `pawl sync`',
        paths: [readable(path)],
      },
    )
  }

  /** The copy to read a file from. Undefined if every copy has changed. */
  lender(file: Content, externalContents: ExternalContent[]): ExternalContent | undefined {
    // The last one is spared hashing while it looks untouched, since whoever reads it hashes it anyway.
    const isGood = (external: ExternalContent): boolean =>
      (external === externalContents.at(-1) && this.isUntouched(file, external)) || this.holds(file, external)
    return (
      externalContents.find(isGood) ?? externalContents.flatMap((external) => this.twinsOf(file, external)).find(isGood)
    )
  }

  /** A layer has one row for a content, although several of its files may hold that content. */
  private twinsOf({ content }: Content, { layer, path }: ExternalContent): ExternalContent[] {
    const id = this.catalog.get<{ tree: string | null }>('SELECT tree FROM layers WHERE id = ?', layer)?.tree
    const twins: ExternalContent[] = []
    for (const [key, entry] of id ? walk(this.tree(id)) : []) {
      if (entry.type === 'file' && entry.content === content && key !== path)
        twins.push({ layer, path: key, mtime: entry.mtime })
    }
    return twins
  }

  private isUntouched(file: Content, external: ExternalContent): boolean {
    const fd = this.open(file, external)
    if (fd === undefined) return false
    const { mtimeNs, size } = fstatSync(fd, { bigint: true })
    closeSync(fd)
    return String(mtimeNs) === external.mtime && Number(size) === file.size
  }

  /** Whether this copy is there and has the content. It reads all of it. */
  holds(file: Content, external: ExternalContent): boolean {
    const fd = this.open(file, external)
    if (fd === undefined) return false
    if (!isUnread(file.content)) return hashChunks(readChunks(fd, file.size)).content === file.content
    closeSync(fd)
    return true
  }

  private open(file: Content, { layer, path, mtime }: ExternalContent): number | undefined {
    const [root, relative] = layer === HOST ? ['/', below(path, '/')] : [child(this.layers, String(layer)), path]
    const fd = tolerate([...VANISHED, 'EACCES'], () => Beneath.with(root, (beneath) => openFile(beneath, relative)))
    if (fd === undefined || !isUnread(file.content)) return fd
    const stats = fstatSync(fd, { bigint: true })
    // Git touches a pack that it finds in use.
    if ((layer !== HOST || String(stats.mtimeNs) === mtime) && Number(stats.size) === file.size) return fd
    closeSync(fd)
    return undefined
  }
}
