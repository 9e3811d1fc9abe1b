// Brings the files that a workspace wrote into the store.

import type { UnstoredReason, UpperReader } from '../../engines/index.ts'
import { freeBytes } from '../../linux/space.ts'
import { errnoOf } from '../../model/errors.ts'
import { STORED_FILE_BYTES } from '../../model/limits.ts'
import { isUntouched } from '../../model/metadata.ts'
import { below } from '../../model/paths.ts'
import { MiB } from '../../model/units.ts'
import type { FileRange } from '../../protocol/supervisor.ts'
import {
  type Advance,
  type ContentWriter,
  growCatalogSoon,
  Hasher,
  type Store,
  withProgress,
} from '../../store/index.ts'
import type { Unread } from '../../tree/absorb.ts'
import { CHUNK_BYTES, type Content, chunksOf, ZEROS } from '../../tree/content.ts'
import type { FileEntry, Key } from '../../tree/tree.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'
import { ENTRY_BYTES, Estimate, mostNeeded, Room } from './room.ts'

const WINDOW_BYTES = 1 * MiB
/** With less free space than this, nothing is stored ahead of its checkpoint. */
const AHEAD_FREE_BYTES = 256 * MiB

export interface Written extends Unread {
  overlay: number
}

/**
 * The files that were stored, and the reasons why others were not. A file that vanished meanwhile is in neither map.
 */
export interface Ingested {
  read: Map<Key, FileEntry>
  refused: Map<Key, UnstoredReason>
}

/**
 * Stores files ahead of their checkpoint, while their command runs. The command may go on to fill the disk, and
 * uncommitted content could then never be committed. So this commits at once, and stops well before the disk is full.
 */
export async function ingest(workspace: Workspace, workingCopy: WorkingCopy, written: Written[]): Promise<Ingested> {
  const { store, state } = workspace
  const isFillingUp = (): boolean => freeBytes(store.home) < AHEAD_FREE_BYTES
  const ingested = await ingestWithin(workspace, workingCopy, written, new Room(store, state.head), isFillingUp)
  if (written.length === 0) return ingested
  store.commit(() => undefined, { durable: false })
  growCatalogSoon(store)
  return ingested
}

/** Stores each file that can be stored, until `mustStop` says so. When `room` is short, the smallest come first. */
export async function ingestWithin(
  { store }: Workspace,
  workingCopy: WorkingCopy,
  written: Written[],
  room: Room,
  mustStop?: () => boolean,
): Promise<Ingested> {
  const read = new Map<Key, FileEntry>()
  const refused = new Map<Key, UnstoredReason>()
  const files: Written[] = []
  for (const file of written) {
    const ahead = storedAhead(workingCopy, file)
    if (ahead && !room.isShort) read.set(file.key, ahead)
    else if (file.metadata.size > STORED_FILE_BYTES) refused.set(file.key, 'size')
    else files.push(file)
  }
  if (room.isShort) files.sort((a, b) => mostNeeded(a.metadata) - mostNeeded(b.metadata))

  const storeAll = async (advance: Advance): Promise<void> => {
    const reader = new Reader(workingCopy, advance)
    try {
      for (const file of files) {
        const { key, metadata, known } = file
        if (room.isShort && !room.take(key, await bytesNeeded(store, reader, file, room.left))) {
          refused.set(key, 'room')
          continue
        }
        // Opening a file for writing makes the overlay copy it up. If its content is unchanged, the snapshot's copy
        // still serves and nothing needs storing.
        const mayBeExternal = known?.size === metadata.size && !store.chunkIds(known)
        const hashed = mayBeExternal ? await reader.pour(file, new Hasher()) : undefined
        const isSame = hashed && hashed.content === known?.content
        const content = isSame ? hashed : await reader.pour(file, store.writer(), mustStop)
        if (content) read.set(key, Object.assign({}, metadata, content))
        else if (reader.failed.has(key)) refused.set(key, 'io')
        await advance()
      }
    } finally {
      reader.close()
    }
  }
  if (files.length > 0) await withProgress('storing changes', files.length, storeAll)
  return { read, refused }
}

/** An upper bound on the bytes of disk space that `ingestWithin` needs for these files. */
export function mostIngested(workingCopy: WorkingCopy, written: Written[]): number {
  const needed = (file: Written): number => {
    if (file.metadata.size > STORED_FILE_BYTES) return 0
    return storedAhead(workingCopy, file) ? ENTRY_BYTES : mostNeeded(file.metadata)
  }
  return written.reduce((sum, file) => sum + needed(file), 0)
}

function storedAhead(workingCopy: WorkingCopy, { key, metadata }: Written): FileEntry | undefined {
  const ahead = workingCopy.captures.storedAhead.get(key)
  return ahead && isUntouched(ahead, metadata) ? ahead : undefined
}

/** Estimates the bytes needed to store a file. It stops counting once the estimate exceeds `room`. */
async function bytesNeeded(store: Store, reader: Reader, file: Written, room: number): Promise<number> {
  const { metadata, known } = file
  const estimate = new Estimate(store)
  const mayBeSame = known?.size === metadata.size
  const content = await reader.pour(file, estimate, () => !mayBeSame && estimate.bytes + ENTRY_BYTES > room)
  if (content && content.content === known?.content) return 0
  return mostNeeded({ ...metadata, allocated: estimate.bytes })
}

/**
 * Reads files in the overlays' upper directories: directly where the daemon can, and otherwise through the supervisor.
 */
class Reader {
  /** The files for which the disk gave an I/O error. */
  readonly failed = new Set<Key>()
  private readonly workingCopy: WorkingCopy
  private readonly direct: UpperReader | undefined
  private readonly advance: Advance

  constructor(workingCopy: WorkingCopy, advance: Advance) {
    this.workingCopy = workingCopy
    this.direct = workingCopy.instance.readUppers?.(WINDOW_BYTES)
    this.advance = advance
  }

  /**
   * Feeds a file's chunks to `writer`. Returns undefined if the file is gone or unreadable, or once `isEnough` is true.
   */
  async pour(file: Written, writer: ContentWriter, isEnough?: () => boolean): Promise<Content | undefined> {
    const { overlay, key, metadata } = file
    const path = below(key, this.workingCopy.roots[overlay]?.key ?? '')
    for (let offset = 0; !isEnough?.(); await this.advance(0)) {
      const length = Math.min(WINDOW_BYTES, metadata.size - offset)
      const range = { overlay, path, offset, length, align: CHUNK_BYTES }
      const { skipped, bytes } = this.readDirectly(key, range) ?? (await this.workingCopy.channel.call('read', range))
      if (skipped === null) return undefined
      // The file may have grown since it was scanned.
      if (offset + skipped > metadata.size) return writer.finish()
      for (let hole = 0; hole < skipped; hole += CHUNK_BYTES) writer.add(ZEROS)
      for (const chunk of chunksOf(bytes)) writer.add(chunk)
      offset += skipped + bytes.length
      if (offset >= metadata.size || bytes.length < WINDOW_BYTES) return writer.finish()
    }
    return undefined
  }

  close(): void {
    this.direct?.close()
  }

  private readDirectly(key: Key, range: FileRange): ReturnType<UpperReader['read']> {
    try {
      return this.direct?.read(range)
    } catch (error) {
      if (errnoOf(error) !== 'EIO') throw error
      this.failed.add(key)
      return { skipped: null, bytes: Buffer.alloc(0) }
    }
  }
}
