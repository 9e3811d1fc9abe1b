// External contents: file contents that are not in a pack, and are read from a snapshot's layer or from the host. The
// catalog lists them in the table `loans`.
import { closeSync, fstatSync } from 'node:fs'
import { Beneath } from '../linux/beneath.ts'
import { openFile } from '../linux/editor.ts'
import { PawlError, tolerate, VANISHED } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import type { FileMetadata } from '../model/metadata.ts'
import { type BytePath, below, child, readable } from '../model/paths.ts'
import { eachOf, type Sliced } from '../model/slices.ts'
import { MiB } from '../model/units.ts'
import { type Content, type ContentId, sha256 } from '../tree/content.ts'
import { walk } from '../tree/diff.ts'
import type { Tree } from '../tree/tree.ts'
import type { Catalog } from './catalog.ts'
import type { Pins } from './gc/pins.ts'
import { Hasher, hashChunks, readChunks } from './reading.ts'

/** The layer id that means the file is on the host itself. */
export const HOST = 0

const BATCH_ROWS = 5000
const COPIES = `SELECT layer, path, mtime FROM loans WHERE content = ?
  AND NOT EXISTS (SELECT 1 FROM layers WHERE id = layer AND tree IS NULL) ORDER BY layer DESC`

export type LayerFile = [ContentId, path: BytePath, mtime: string]

export interface ExternalContent {
  layer: number
  path: BytePath
  mtime: string
}

/** Makes a content id for a host file that was too costly to read. It is valid while the file stays unchanged. */
export function unreadContent(path: BytePath, { mtime, size }: FileMetadata): Content {
  return { content: `~${sha256(`${path}\0${mtime} ${size}`)}`, size }
}

/** Makes a content id for a large Git pack from its name. That is already a checksum, so it need not be hashed. */
export function packContent(path: BytePath, size: number): Content | undefined {
  const name = size > MiB ? /(?:^|\/)objects\/pack\/(pack-[0-9a-f]{40,64}\.pack)$/.exec(path)?.[1] : undefined
  return name ? { content: `~${sha256(`${name} ${size}`)}`, size } : undefined
}

export function isUnread(content: ContentId): boolean {
  return content.startsWith('~')
}

export class ExternalContents {
  private readonly catalog: Catalog
  private readonly pins: Pins
  private readonly layers: BytePath
  private readonly tree: (id: string) => Tree

  constructor(catalog: Catalog, pins: Pins, layers: BytePath, tree: (id: string) => Tree) {
    this.pins = pins
    this.tree = tree
    this.catalog = catalog
    this.layers = layers
  }

  add(content: ContentId, { layer, path, mtime }: ExternalContent): void {
    this.pins.add(content)
    this.catalog.run('INSERT OR IGNORE INTO loans VALUES (?, ?, ?, ?)', content, layer, path, mtime)
  }

  delete(content: ContentId, layer: number): void {
    this.catalog.run('DELETE FROM loans WHERE content = ? AND layer = ?', content, layer)
  }

  /**
   * Adds the files of a layer that is not complete yet, and so hides them from `copiesOf`. A snapshot has a row for each
   * file, so for speed they go in by the thousand and in key order.
   */
  *addingAll(layer: number, rows: LayerFile[]): Sliced<void> {
    const buckets = new Map<string, LayerFile[]>()
    yield* eachOf(rows, (row) => {
      const prefix = row[0].slice(0, 2)
      if (!buckets.get(prefix)?.push(row)) buckets.set(prefix, [row])
    })
    const sorted = [...buckets.keys()].sort().flatMap((prefix) => buckets.get(prefix) ?? [])
    const insert =
      'INSERT OR IGNORE INTO loans SELECT value ->> 0, ?, value ->> 1, value ->> 2 FROM json_each(?) ORDER BY 1'
    for (let at = 0; at < sorted.length; at += BATCH_ROWS) {
      const batch = JSON.stringify(sorted.slice(at, at + BATCH_ROWS))
      this.catalog.transaction(() => this.catalog.run(insert, layer, batch), false)
      yield
    }
  }

  /** Lists a content's external copies, and pins it, since the caller may now refer to it without storing it. */
  of(content: ContentId): ExternalContent[] {
    this.pins.add(content)
    return this.copiesOf(content)
  }

  /** As `of`, for a caller that only reads. */
  copiesOf(content: ContentId): ExternalContent[] {
    return this.catalog.all(COPIES, content)
  }

  /** Reads an external content. The chunks can be trusted only once the last has come without an error. */
  *chunks(file: Content, externalContents: ExternalContent[]): Generator<Buffer> {
    const intactCopy = this.intactCopy(file, externalContents)
    const external = intactCopy ?? externalContents.at(-1)
    const fd = intactCopy && this.open(file, intactCopy)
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
        hint: prose`take the present version with ${cli`sync`}`,
        paths: [readable(path)],
      },
    )
  }

  /** The copy to read a file from. Undefined if every copy has changed. */
  intactCopy(file: Content, externalContents: ExternalContent[]): ExternalContent | undefined {
    // Do not hash the last copy while it looks untouched, since reading it checks the hash anyway.
    const isGood = (external: ExternalContent): boolean =>
      (external === externalContents.at(-1) && this.isUntouched(file, external)) || this.holds(file, external)
    return (
      externalContents.find(isGood) ?? externalContents.flatMap((external) => this.twinsOf(file, external)).find(isGood)
    )
  }

  /** The other files of a layer that have this content. The catalog lists only one for each layer. */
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

  /** Whether this copy exists and has the content. This reads all of it. */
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
    // In a layer only the size is compared, because Git updates the time of a pack that it finds in use.
    if ((layer !== HOST || String(stats.mtimeNs) === mtime) && Number(stats.size) === file.size) return fd
    closeSync(fd)
    return undefined
  }
}
